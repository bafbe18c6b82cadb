import shutil
import sys
from unittest.mock import Mock

import pytest

from jaxbass import InputError, Slurm, evaluate
from jaxbass.evaluation import cluster


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a shell script on the path in place of one of Slurm's commands."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(cluster, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(cluster, "FILE_LAG_SECONDS", 0)

    def install(name, script):
        (tmp_path / name).write_text(f'#!/bin/sh\ncd "{tmp_path}"\n{script}\n')
        (tmp_path / name).chmod(0o755)

    for name in ("sbatch", "srun", "squeue", "scancel", "sacct"):
        install(name, "")
    return install


def test_jobs_give_the_result_of_one_process_and_leave_only_their_folds(study, tmp_path, assert_same):
    options = {"folds": 3, "particles": 5, "alter": lambda sample: sample[2:]}
    spread = evaluate(study, "ridge", slurm={"jobs": 2, "local": True}, checkpoint=tmp_path, **options)
    assert_same(spread, evaluate(study, "ridge", **options))
    assert [path.suffix for path in tmp_path.iterdir()] == [".fold"] * 3


def test_the_array_asks_for_what_was_set_and_a_refusal_is_passed_on(study, tmp_path, install):
    install("sbatch", 'cp "$1" sent; echo "invalid partition" >&2; exit 1')
    settings = Slurm(partition="a100", gpus=2, time="1:30:00", jobs=5, memory=16, folder=tmp_path)
    with pytest.raises(InputError, match="Slurm refused the jobs: invalid partition"):
        evaluate(study, "ridge", slurm=settings)
    sent = (tmp_path / "sent").read_text()
    for line in ("partition=a100", "gpus-per-node=2", "time=90", "array=0-4", "mem=16GB"):
        assert f"#SBATCH --{line}" in sent


def test_jobs_that_vanish_are_reported_but_not_while_the_controller_is_silent(study, tmp_path, install):
    install("sbatch", "echo Submitted batch job 7")
    install("squeue", "echo >> asked; case $(wc -l < asked) in *1) exit 1;; *2) echo 7_1;; esac")
    with pytest.raises(InputError, match=r"2 of 2 jobs failed.* logs are in .*jaxbass-jobs-"):
        evaluate(study, "ridge", slurm={"jobs": 2}, checkpoint=tmp_path)
    assert (tmp_path / "asked").read_text() == "\n" * 3


def test_a_failed_job_lets_the_others_finish_and_bad_input_cancels_them(monkeypatch):
    def job(outcome=None, failure=None, done=True):
        return Mock(done=lambda: done, exception=lambda: failure, result=lambda: outcome)

    monkeypatch.setattr(cluster, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(cluster, "_left_a_result", lambda job: True)
    gathered = cluster._gather([job(failure=OSError()), job({"task": "fold"})], cluster._running_here, "logs")
    assert next(gathered) == ("task", "fold")
    with pytest.raises(InputError, match="1 of 2 jobs failed"):
        next(gathered)
    queued = job(done=False)
    with pytest.raises(InputError, match="no GPU"):
        list(cluster._gather([job(InputError("no GPU")), queued], cluster._running_here, "logs"))
    queued.cancel.assert_called_once()


def test_a_missing_cluster_or_extra_is_named(study, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match="no sbatch here"):
        evaluate(study, "ridge", slurm={})
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match=r"install jaxbass\[slurm\]"):
        evaluate(study, "ridge", slurm={})
