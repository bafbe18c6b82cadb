"""Sending folds to Slurm as a job array, through submitit, and gathering their results."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jaxbass.basics.errors import InputError
from jaxbass.evaluation.checkpoint import Checkpoint, make_folder
from jaxbass.evaluation.plan import Plan, Task
from jaxbass.evaluation.running import Finished, run_tasks
from jaxbass.evaluation.slurm import Slurm
from jaxbass.evaluation.tables import FoldResult

JOB_NAME = "jaxbass"
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30
# How long a file that a node wrote may take to show on a shared file system.
FILE_LAG_SECONDS = 15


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
        name=JOB_NAME,
        timeout_min=slurm.minutes,
        cpus_per_task=slurm.cpus,
        gpus_per_node=slurm.gpus or None,
        mem_gb=slurm.memory,
        slurm_partition=slurm.partition,
        slurm_account=slurm.account,
        slurm_signal_delay_s=5,  # folds are saved as they finish, so a job needs no notice of its end
    )
    # Dealt in turn, so that each job gets its share of the slow methods.
    shares = [tasks[start :: slurm.jobs] for start in range(min(slurm.jobs, len(tasks)))]
    job = partial(_job, plan, device=device or ("gpu" if slurm.gpus else None), checkpoint=checkpoint)
    try:
        jobs = executor.map_array(job, shares)
    except submitit.core.utils.FailedJobError as error:
        shutil.rmtree(folder)
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
    yield from _gather(jobs, _running_here if slurm.local else _in_queue, folder)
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
) -> dict[Task, FoldResult] | InputError:
    """What runs on a node. Bad input is returned, since submitit turns what is raised into a traceback."""
    saved = checkpoint.load(tasks)  # a job that was preempted starts again from here
    left = [task for task in tasks if task not in saved]
    try:
        return saved | dict(checkpoint.saving(run_tasks(plan, left, device)))
    except InputError as error:
        return error


def _gather(jobs: list[Any], unfinished: Callable[[list[Any]], list[Any]], folder: str) -> Finished:
    """One job's failure lets the others finish and save their folds; an interruption cancels them."""
    waiting, failures, pause = jobs, 0, FIRST_PAUSE_SECONDS
    try:
        while waiting:
            time.sleep(pause)
            pause = min(1.1 * pause, LONGEST_PAUSE_SECONDS)
            before, waiting = waiting, unfinished(waiting)
            for job in (job for job in before if job not in waiting):
                if not _left_a_result(job) or job.exception():
                    failures += 1
                elif isinstance(outcome := job.result(), InputError):
                    raise outcome
                else:
                    yield from outcome.items()
    finally:
        for job in waiting:
            job.cancel(check=False)
    if failures:
        raise InputError(
            f"{failures} of {len(jobs)} jobs failed, or ran out of time or memory; their logs are in "
            f"{folder}. With a checkpoint, the same call runs only the folds that are left."
        )


def _in_queue(jobs: list[Any]) -> list[Any]:
    """submitit asks sacct, and so waits for ever for a killed job where a cluster keeps no accounts."""
    command = ["squeue", "--all", "--array", "--noheader", "--format=%i", f"--name={JOB_NAME}"]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    queue = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
    return [job for job in jobs if queue.returncode or job.job_id in queue.stdout.split()]


def _running_here(jobs: list[Any]) -> list[Any]:
    return [job for job in jobs if not job.done()]


def _left_a_result(job: Any) -> bool:
    result, deadline = job.paths.result_pickle, time.monotonic() + FILE_LAG_SECONDS
    # Listing the folder refreshes what a network file system remembers of it.
    while not (found := result in result.parent.iterdir()) and time.monotonic() < deadline:
        time.sleep(1)
    return found
