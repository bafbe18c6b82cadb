"""Sending folds to a Slurm cluster as a job array, through submitit."""

import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from jaxbass.data.names import match_name
from jaxbass.errors import InputError
from jaxbass.evaluation.checkpoint import Checkpoint, make_folder
from jaxbass.evaluation.plan import Plan, Task, check_count
from jaxbass.evaluation.running import Finished, run_tasks
from jaxbass.evaluation.tables import FoldResult

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Slurm:
    """What to ask of the cluster. `evaluate(slurm=...)` takes one, or a dict of the same.

    Attributes:
        partition: by default the cluster's own.
        gpus: for each job. With one or more, a job fails at once if JAX finds no GPU.
        time: each job's limit, in minutes or as Slurm writes it: "1:30:00", "2-00".
        jobs: how many jobs share the folds.
        cpus: cores for each job.
        memory: GB for each job; by default the cluster's own.
        account: the account to charge.
        folder: where job scripts and logs go. The nodes must see it. By default the checkpoint's
            folder, or else the working one.
        local: run the jobs as processes on this machine, to try things out.

    >>> Slurm(partition="gpu", gpus=1, time="1:30:00").minutes
    90
    """

    partition: str | None = None
    gpus: int = 0
    time: int | str = 60
    jobs: int = 8
    cpus: int = 4
    memory: float | None = None
    account: str | None = None
    folder: str | Path | None = None
    local: bool = False

    def __post_init__(self) -> None:
        for name, least in {"gpus": 0, "jobs": 1, "cpus": 1}.items():
            check_count(f"Slurm's {name}", getattr(self, name), least)
        if self.memory is not None and not (isinstance(self.memory, int | float) and self.memory > 0):
            raise InputError(f"Slurm's memory must be a number of GB, not {self.memory!r}.")
        if self.minutes < 1:
            raise InputError(f"Slurm's time must be minutes or such as '1:30:00', not {self.time!r}.")

    @classmethod
    def of(cls, settings: "Slurm | Mapping[str, Any]") -> "Slurm":
        if isinstance(settings, Slurm):
            return settings
        if not isinstance(settings, Mapping):
            raise InputError(f"slurm must be a dict such as {{'partition': 'gpu'}}, not {settings!r}.")
        names = [field.name for field in fields(cls)]
        given = {match_name(name, names, "Slurm setting"): value for name, value in settings.items()}
        return cls(**{name: value for name, value in given.items() if value is not None})

    @property
    def minutes(self) -> int:
        """`time` read as sbatch reads it, rounded up; 0 if it cannot be read."""
        if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", str(self.time)):
            return 0
        days, _, clock = str(self.time).rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        seconds = 86400 * int(days or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
        return -(-seconds // 60)


def run_on_cluster(
    slurm: Slurm, plan: Plan, tasks: Sequence[Task], device: str | None, checkpoint: Checkpoint
) -> Finished:
    """Yield the tasks' results as their jobs end. Logs stay only if something fails."""
    if not tasks:
        return
    submitit = _submitit(slurm)
    parent = Path(slurm.folder or checkpoint.folder or ".").expanduser().absolute()
    make_folder(parent)
    folder = tempfile.mkdtemp(prefix="jaxbass-jobs-", dir=parent)
    executor = submitit.AutoExecutor(folder, cluster="local" if slurm.local else "slurm")
    executor.update_parameters(
        name="jaxbass",
        timeout_min=slurm.minutes,
        cpus_per_task=slurm.cpus,
        gpus_per_node=slurm.gpus or None,
        mem_gb=slurm.memory,
        slurm_partition=slurm.partition,
        slurm_account=slurm.account,
    )
    # Dealt in turn, so that each job gets its share of the slow methods.
    shares = [tasks[start :: slurm.jobs] for start in range(min(slurm.jobs, len(tasks)))]
    job = partial(_job, plan, device=device or ("gpu" if slurm.gpus else None), checkpoint=checkpoint)
    try:
        jobs = executor.map_array(job, shares)
    except submitit.core.utils.FailedJobError as error:
        shutil.rmtree(folder)
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
    yield from _gather(jobs, folder)
    shutil.rmtree(folder, ignore_errors=True)


def _submitit(slurm: Slurm) -> Any:
    try:
        import submitit
    except ImportError as error:
        raise InputError("Sending folds to Slurm needs submitit: install jaxbass[slurm].") from error
    if not slurm.local and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "There is no sbatch here. Run this on a login node of the cluster, or without Slurm."
        )
    return submitit


def _job(
    plan: Plan, tasks: Sequence[Task], device: str | None, checkpoint: Checkpoint
) -> list[tuple[Task, FoldResult]] | InputError:
    """What runs on a node. Bad input is returned, since submitit turns what is raised into a traceback."""
    try:
        return list(checkpoint.saving(run_tasks(plan, tasks, device)))
    except InputError as error:
        return error


def _gather(jobs: list[Any], folder: str) -> Iterator[tuple[Task, FoldResult]]:
    """One job's failure lets the others finish and save their folds; an interruption cancels them."""
    waiting, failures = list(jobs), []
    try:
        while waiting:
            time.sleep(POLL_SECONDS)
            for job in [job for job in waiting if job.done()]:
                waiting.remove(job)
                if failure := job.exception():
                    failures.append(failure)
                elif isinstance(outcome := job.result(), InputError):
                    raise outcome
                else:
                    yield from outcome
    finally:
        for job in waiting:
            job.cancel(check=False)
    if failures:
        raise InputError(
            f"{len(failures)} of {len(jobs)} jobs failed or ran out of time; their logs are in {folder}. "
            "With a checkpoint, the same call runs only the folds that are left."
        ) from failures[0]
