"""Running trials, and writing each experiment's tables from their rows."""

import json
import platform
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd

import jaxbass
from experiments.pool import run_in_workers
from experiments.shared.scores import Tables
from experiments.shared.trials import Trial
from jaxbass import runtime
from jaxbass.io.destinations import Destination
from jaxbass.io.writing import write_table
from jaxbass.report import Provenance

GPU_TRIALS = 6


class Outcome(NamedTuple):
    rows: pd.DataFrame
    hardware: str
    seconds: float


def run_trials(trials: Sequence[Trial], workers: int, **where: Any) -> dict[str, Outcome]:
    """Each trial's outcome, by its `work_text`. A trial that fails is reported and left out.

    `where` holds the `device`, `slurm` and `checkpoint` of `jaxbass.evaluate`.
    """
    longest_first = {trial.work_text: trial for trial in sorted(trials, key=lambda trial: -trial.seconds)}
    outcomes = {}
    for count, (text, result) in enumerate(_results(longest_first, workers, where), 1):
        trial = longest_first[text]
        labels = {"method": trial.options["method"]} | trial.labels
        start = f"[{count}/{len(longest_first)}] " + ", ".join(f"{key} {labels[key]}" for key in labels)
        try:
            outcomes[text] = result()
            click.echo(f"{start}: {outcomes[text].seconds:.0f} s")
        except jaxbass.InputError as error:
            click.echo(f"{start}: {error}", err=True)
        except Exception:
            click.echo(f"{start}: {traceback.format_exc()}", err=True)
    return outcomes


def _results(
    trials: dict[str, Trial], workers: int, where: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], Outcome]]]:
    calls = {text: partial(_run, trial, **where) for text, trial in trials.items()}
    if workers == 1:
        runtime.enable_compilation_cache()
        yield from calls.items()
        return
    on_gpu = []
    if where["device"] == "gpu" and not where["slurm"]:
        heavy = [text for text, trial in trials.items() if trial.options["method"] in ("particle", "product")]
        on_gpu = heavy[:GPU_TRIALS]
        calls |= {text: partial(call, device="cpu") for text, call in calls.items() if text not in on_gpu}
    yield from ((text, future.result) for text, future in run_in_workers(calls, workers, on_gpu))


def _run(trial: Trial, device: str | None, slurm: dict[str, Any] | None, checkpoint: Path | None) -> Outcome:
    if callable(trial.options.get("forward")):
        checkpoint = None  # a checkpoint cannot tell when the code of a user's forward model changes
    start = time.perf_counter()
    rows = trial.work(
        trial.source.study(), **trial.options, device=device, slurm=slurm, checkpoint=checkpoint
    )
    seconds = time.perf_counter() - start
    return Outcome(rows, f"Slurm, {slurm}" if slurm else _hardware(device), seconds)


def _hardware(device: str | None) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    with runtime.using(device):
        return f"{runtime.describe_device()} on {model[1] if model else platform.machine()}"


def file_names(tables: Sequence[str]) -> list[str]:
    """A CSV file for each table, and last a JSON file that says what made them."""
    return [*(f"{name}.csv" for name in tables), f"{tables[0]}.json"]


def write_tables(
    done: Sequence[tuple[Trial, Outcome]],
    tabulate: Callable[[pd.DataFrame], Tables],
    destination: Destination,
    call: dict[str, Any],
) -> Path:
    """Write one experiment's files, and return the first. `call` describes the command, for the JSON file."""
    about = {
        "simulated": not any(trial.source.files for trial, _ in done),
        "trials": len(done),
        "seconds": round(sum(outcome.seconds for _, outcome in done)),
        **call,
        "hardware": sorted({outcome.hardware for _, outcome in done}),
        "versions": [", ".join(map(" ".join, Provenance.of().versions.items()))],
    }
    tables = tabulate(
        pd.concat([each.rows.assign(**trial.labels) for trial, each in done], ignore_index=True)
    )
    writers = [partial(write_table, _rounded(table)) for table in tables.values()]
    writers.append(partial(Path.write_text, data=json.dumps(about, indent=2) + "\n"))
    names = file_names(list(tables))
    destination.write(dict(zip(names, writers, strict=True)))
    return destination.folder / names[0]


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**table.select_dtypes(float).map(lambda value: float(f"{value:.6g}")))
