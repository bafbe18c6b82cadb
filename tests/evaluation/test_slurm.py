import shutil
import sys
from types import SimpleNamespace

import pytest

from jaxbass import InputError, Slurm, evaluate
from jaxbass.evaluation import slurm


def test_jobs_give_the_result_of_one_process_and_leave_only_their_folds(study, tmp_path, assert_same):
    options = {"folds": 3, "particles": 5, "alter": lambda sample: sample[2:]}
    spread = evaluate(study, "ridge", slurm={"jobs": 2, "local": True}, checkpoint=tmp_path, **options)
    assert_same(spread, evaluate(study, "ridge", **options))
    assert [path.suffix for path in tmp_path.iterdir()] == [".fold"] * 3


def test_the_array_asks_for_what_was_set_and_a_refusal_is_passed_on(study, tmp_path, monkeypatch):
    for name in ("sbatch", "srun"):
        script = f'#!/bin/sh\ncp "$1" "{tmp_path}/sent"\necho "invalid partition" >&2\nexit 1\n'
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    settings = Slurm(partition="a100", gpus=2, time="1:30:00", jobs=5, memory=16, folder=tmp_path)
    with pytest.raises(InputError, match="Slurm refused the jobs: invalid partition"):
        evaluate(study, "ridge", slurm=settings)
    sent = (tmp_path / "sent").read_text()
    for line in ("partition=a100", "gpus-per-node=2", "time=90", "array=0-4", "mem=16GB"):
        assert f"#SBATCH --{line}" in sent


def job(outcome=None, failure=None, done=True):
    state = SimpleNamespace(
        done=lambda: done, exception=lambda: failure, result=lambda: outcome, cancelled=False
    )
    state.cancel = lambda check: setattr(state, "cancelled", True)
    return state


def test_a_failed_job_lets_the_others_finish_and_bad_input_cancels_them(monkeypatch):
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    gathered = slurm._gather([job(failure=RuntimeError()), job(["fold"])], "logs")
    assert next(gathered) == "fold"
    with pytest.raises(InputError, match="1 of 2 jobs failed or ran out of time; their logs are in logs"):
        next(gathered)
    queued = job(done=False)
    with pytest.raises(InputError, match="no GPU"):
        list(slurm._gather([job(InputError("no GPU")), queued], "logs"))
    assert queued.cancelled


@pytest.mark.parametrize(
    ("time", "minutes"), [(45, 45), ("45", 45), ("2:30", 3), ("1:30:00", 90), ("1-2", 1560), ("1-0:30", 1470)]
)
def test_time_is_read_as_sbatch_reads_it(time, minutes):
    assert Slurm(time=time).minutes == minutes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "2h"}, "time must be minutes"),
        ({"jobs": 0}, "jobs must be a whole number"),
        ({"memory": "16G"}, "memory must be a number of GB"),
        ({"gpu": 1}, "Did you mean 'gpus'"),
        ("gpu", "must be a dict"),
    ],
)
def test_bad_settings_are_named(study, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(study, "ridge", slurm=settings)


def test_a_missing_cluster_or_extra_is_named(study, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match="no sbatch here"):
        evaluate(study, "ridge", slurm={})
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match=r"install jaxbass\[slurm\]"):
        evaluate(study, "ridge", slurm={})
