"""Sending folds to Slurm as a job array, through submitit, and gathering their results."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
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
# A restart of Slurm's controller makes squeue fail for a while. These tries span 0.5 to 10 minutes.
MOST_SQUEUE_FAILURES = 20
NOTICE_SECONDS = 5  # folds are saved as they finish, so a job needs little warning of its time limit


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
    device = device or ("gpu" if slurm.uses_gpu else "cpu" if slurm.local else None)
    # One process uses every GPU that it can see, and sizes its batches as if it had them to itself.
    count = 1 if slurm.local and device == "gpu" else min(slurm.jobs, len(tasks))
    # Tasks are dealt out in turn, so that each job gets its share of the slow methods.
    shares = [tasks[start::count] for start in range(count)]
    if slurm.local:
        executor = submitit.LocalExecutor(folder, python=_local_python(device))
        executor.update_parameters(timeout_min=slurm.minutes, signal_delay_s=NOTICE_SECONDS)
    else:
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(**_submitit_parameters(slurm))
    try:
        jobs = executor.map_array(partial(_job, plan, device=device, checkpoint=checkpoint), shares)
    except submitit.core.utils.FailedJobError as error:
        shutil.rmtree(folder)
        raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
    yield from _gather(jobs, _LocalProcesses() if slurm.local else _Queue(slurm), folder)
    shutil.rmtree(folder, ignore_errors=True)


def _submitit_parameters(slurm: Slurm) -> dict[str, Any]:
    options = slurm.options
    # srun is told both again: since Slurm 22.05 it does not always inherit the job's CPUs for each task.
    srun = [f"--{name}={options[name]}" for name in ("ntasks", "cpus-per-task") if name in options]
    return {
        "job_name": JOB_NAME,
        "time": slurm.minutes,
        "wckey": None,  # submitit would send its own name, which a cluster that checks wckeys refuses
        "signal_delay_s": NOTICE_SECONDS,
        "srun_args": srun,
        # With underscores, these replace submitit's options of the same name and are not written twice.
        "additional_parameters": {name.replace("-", "_"): value for name, value in options.items()},
    }


def _local_python(device: str | None) -> str:
    """The command that starts a local job. It undoes submitit's overwriting of CUDA_VISIBLE_DEVICES."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    settings = ["-u", "CUDA_VISIBLE_DEVICES"] if visible is None else [f"CUDA_VISIBLE_DEVICES={visible}"]
    # By default JAX reserves three quarters of each GPU as it starts, and this process may have done so too.
    settings.append("XLA_PYTHON_CLIENT_PREALLOCATE=false" if device == "gpu" else "JAX_PLATFORMS=cpu")
    return shlex.join(["env", *settings, sys.executable])


def _submitit(slurm: Slurm) -> Any:
    try:
        import submitit
    except ImportError as error:
        raise InputError("Sending folds to Slurm needs submitit: install jaxbass[slurm].") from error
    for program in [] if slurm.local else ["sbatch", "srun", "squeue", "scancel"]:
        if not shutil.which(program):
            raise InputError(
                f"There is no {program} here. Run this on a login node of the cluster, or without Slurm."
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


class _LocalProcesses:
    def unfinished(self, jobs: list[Any]) -> list[Any]:
        return [job for job in jobs if not job.done()]

    def cancel(self, jobs: list[Any]) -> None:
        for job in jobs:
            job.cancel(check=False)


class _Queue:
    """Follows jobs with squeue. submitit uses sacct, which never answers on a cluster without accounting."""

    def __init__(self, slurm: Slurm) -> None:
        self.where = [f"--clusters={slurm.options['clusters']}"] if "clusters" in slurm.options else []
        self.failures = 0

    def unfinished(self, jobs: list[Any]) -> list[Any]:
        array = jobs[0].job_id.partition("_")[0]
        answer = self._ask("squeue", "--all", "--array", "--noheader", "--format=%i", f"--jobs={array}")
        # A few minutes after a job ends, Slurm forgets it, and squeue then fails with this message.
        if answer.returncode == 0 or "Invalid job id" in answer.stderr:
            self.failures = 0
            return [job for job in jobs if job.job_id in answer.stdout.split()]
        self.failures += 1
        waiting = [job for job in jobs if not job.paths.result_pickle.exists()]
        if waiting and self.failures >= MOST_SQUEUE_FAILURES:
            raise InputError(
                f"squeue failed {self.failures} times in a row. It says: {answer.stderr.strip()}\n"
                f"Job {array} was left running; `scancel {array}` stops it. With a checkpoint, repeat this "
                "call once the job has ended, and only the folds that are left will run."
            )
        return waiting

    def cancel(self, jobs: list[Any]) -> None:
        # If only squeue is broken, the jobs are healthy and their folds are worth having.
        if jobs and self.failures < MOST_SQUEUE_FAILURES:
            self._ask("scancel", *(job.job_id for job in jobs))

    def _ask(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Variables such as SQUEUE_PARTITION are filters, which could hide the jobs.
        prefix = f"{program.upper()}_"
        unfiltered = {name: value for name, value in os.environ.items() if not name.startswith(prefix)}
        command = [program, *self.where, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=unfiltered)


def _gather(jobs: list[Any], runner: _LocalProcesses | _Queue, folder: str) -> Finished:
    """One job's failure lets the others finish and save their folds; an interruption cancels them."""
    waiting, failures, pause = jobs, 0, FIRST_PAUSE_SECONDS
    try:
        while waiting:
            time.sleep(pause)
            pause = min(1.1 * pause, LONGEST_PAUSE_SECONDS)
            before, waiting = waiting, runner.unfinished(waiting)
            for job in (job for job in before if job not in waiting):
                if not _left_a_result(job) or job.exception():
                    failures += 1
                elif isinstance(outcome := job.result(), InputError):
                    raise outcome
                else:
                    yield from outcome.items()
    finally:
        runner.cancel(waiting)
    if failures:
        raise InputError(
            f"{failures} of {len(jobs)} jobs failed, or ran out of time or memory; their logs are in "
            f"{folder}. With a checkpoint, the same call runs only the folds that are left."
        )


def _left_a_result(job: Any) -> bool:
    result, deadline = job.paths.result_pickle, time.monotonic() + FILE_LAG_SECONDS
    # A network file system caches a missing file as missing. Listing the folder refreshes that cache.
    while not (found := result in result.parent.iterdir()) and time.monotonic() < deadline:
        time.sleep(1)
    return found
