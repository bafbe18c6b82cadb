"""Running the jobs that a folder lacks, and writing each experiment's tables from them."""

import json
import platform
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import jaxbass
from experiments.pool import run_in_workers
from experiments.shared.jobs import Job
from experiments.shared.scores import Tables
from jaxbass import runtime
from jaxbass.basics.files import replacing
from jaxbass.io.writing import write_table
from jaxbass.report import Provenance

GPU_JOBS = 6


def saved(out: Path, job: Job) -> Path:
    return out / "jobs" / f"{job.key}.parquet"


def run_missing(jobs: Sequence[Job], out: Path, command: str, workers: int, **where: Any) -> None:
    """Longest first. A job that fails is reported, and the rest go on. `where` is `device` and `slurm`."""
    distinct = {saved(out, job): job for job in sorted(jobs, key=lambda job: -job.seconds)}
    missing = {path: job for path, job in distinct.items() if not path.exists()}
    if done := len(distinct) - len(missing):
        click.echo(
            f"{done} of {len(distinct)} jobs are done already. Delete {out / 'jobs'} to run them afresh."
        )
    for count, (path, result) in enumerate(_results(missing, command, workers, where), 1):
        job = missing[path]
        labels = {"method": job.options["method"]} | job.labels
        start = f"[{count}/{len(missing)}] " + ", ".join(f"{name} {value}" for name, value in labels.items())
        try:
            click.echo(f"{start}: {result():.0f} s")
        except jaxbass.InputError as error:
            click.echo(f"{start}: {error}", err=True)
        except Exception:
            click.echo(f"{start}: {traceback.format_exc()}", err=True)


def _results(
    jobs: dict[Path, Job], command: str, workers: int, where: dict[str, Any]
) -> Iterator[tuple[Path, Callable[[], float]]]:
    calls = {path: partial(_run, job, path, command, **where) for path, job in jobs.items()}
    if workers == 1:
        runtime.enable_compilation_cache()
        yield from calls.items()
        return
    on_gpu = []
    if where["device"] == "gpu" and not where["slurm"]:
        on_gpu = [path for path, job in jobs.items() if job.options["method"] in ("particle", "product")]
        on_gpu = on_gpu[:GPU_JOBS]
        calls |= {path: partial(call, device="cpu") for path, call in calls.items() if path not in on_gpu}
    yield from ((path, future.result) for path, future in run_in_workers(calls, workers, on_gpu))


def _run(job: Job, path: Path, command: str, device: str | None, slurm: dict[str, Any] | None) -> float:
    """Save the job's rows with what made them, and return its seconds."""
    start = time.perf_counter()
    rows = job.work(job.source.study(), **job.options, device=device, slurm=slurm)
    seconds = time.perf_counter() - start
    hardware = f"Slurm, {slurm}" if slurm else _hardware(device)
    rows.attrs = {"command": command, "hardware": hardware, "seconds": seconds}
    rows.attrs["versions"] = ", ".join(map(" ".join, Provenance.of().versions.items()))
    with replacing(path) as scratch:
        rows.to_parquet(scratch)
    return seconds


def _hardware(device: str | None) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    with runtime.using(device):
        return f"{runtime.describe_device()} on {model[1] if model else platform.machine()}"


def write_tables(jobs: Sequence[Job], tabulate: Callable[[pd.DataFrame], Tables], out: Path) -> Path:
    """Write NAME.csv for each table, and for the first NAME.json, which says what made them."""
    parts = [pd.read_parquet(saved(out, job)) for job in jobs]
    made = pd.DataFrame([part.attrs for part in parts])
    record = {name: sorted(set(made[name])) for name in ("command", "hardware", "versions")}
    about = {
        "simulated": not jobs[0].source.files,
        "jobs": len(jobs),
        "seconds": round(made["seconds"].sum()),
    }
    labelled = [part.assign(**job.labels) for part, job in zip(parts, jobs, strict=True)]
    tables = tabulate(pd.concat(labelled, ignore_index=True))
    for name, table in tables.items():
        rounded = table.select_dtypes(float).map(lambda value: float(f"{value:.6g}"))
        write_table(table.assign(**rounded), out / f"{name}.csv")
    first = out / f"{next(iter(tables))}.csv"
    with replacing(first.with_suffix(".json")) as scratch:
        scratch.write_text(json.dumps(about | record, indent=2) + "\n")
    return first
