import os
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
    more = {"qos": "high", "constraint": "a100|h100", "exclusive": True, "job-name": "mine"}
    settings = Slurm(
        partition="a100", gpus=2, time="1:30:00", jobs=5, memory=16, folder=tmp_path, sbatch=more
    )
    with pytest.raises(InputError, match="Slurm refused the jobs: invalid partition"):
        evaluate(study, "ridge", slurm=settings)
    sent = (tmp_path / "sent").read_text()
    for line in ("partition=a100", "gpus-per-node=2", "time=90", "array=0-4", "mem=16GB"):
        assert f"#SBATCH --{line}" in sent
    for line in ("ntasks=1", "cpus-per-task=4", "qos=high", "constraint='a100|h100'", "exclusive"):
        assert f"#SBATCH --{line}\n" in sent
    assert (sent.count("job-name"), sent.count("job-name=mine"), sent.count("wckey")) == (1, 1, 0)


def test_the_submitted_script_runs_one_task_and_is_followed_by_its_id(study, tmp_path, install, assert_same):
    install("sbatch", 'cp "$1" script; echo Submitted batch job 7')
    install("srun", 'echo "$@" > srun-arguments; while [ "${1#--cpus}" = "$1" ]; do shift; done; shift; "$@"')
    # The job runs when squeue is first asked. Afterwards Slurm has forgotten it.
    job = "SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_PROCID=0 bash script >&2"
    forgotten = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"
    install("squeue", f'if [ -e asked ]; then {forgotten}; fi; echo "$@" > asked; {job}; echo 7')
    slurm = {"jobs": 1, "cpus": 3, "folder": tmp_path, "sbatch": "wckey=lab"}
    assert_same(evaluate(study, "ridge", folds=2, slurm=slurm), evaluate(study, "ridge", folds=2))
    assert "--ntasks=1 --cpus-per-task=3" in (tmp_path / "srun-arguments").read_text()
    assert "--wckey=lab" in (tmp_path / "script").read_text()
    assert (tmp_path / "asked").read_text().split()[-1] == "--jobs=7"


def test_an_squeue_that_keeps_failing_ends_the_wait_but_not_the_jobs(study, tmp_path, install):
    install("sbatch", "echo Submitted batch job 7")
    install("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    install("scancel", "touch cancelled")
    with pytest.raises(InputError, match=r"(?s)squeue failed 20 times.*Unable to contact.*scancel 7"):
        evaluate(study, "ridge", slurm={"jobs": 2}, checkpoint=tmp_path)
    assert not (tmp_path / "cancelled").exists()


def test_an_interruption_cancels_the_jobs_on_their_own_cluster(study, tmp_path, install, monkeypatch):
    install("sbatch", "echo Submitted batch job 7 on cluster far")
    install("scancel", 'echo "$@" > cancelled')
    monkeypatch.setattr(cluster._Queue, "unfinished", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        evaluate(study, "ridge", slurm={"jobs": 2, "sbatch": {"clusters": "far"}}, checkpoint=tmp_path)
    assert (tmp_path / "cancelled").read_text() == "--clusters=far 7_0 7_1\n"


@pytest.mark.parametrize("visible", ["3,GPU-8f6e", None])
def test_a_local_gpu_job_is_alone_and_sees_the_users_cards(study, tmp_path, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        del os.environ["CUDA_VISIBLE_DEVICES"]
    # In place of Python, each job runs a script that notes its environment. submitit itself starts as usual.
    script = tmp_path / "python"
    script.write_text(
        '#!/bin/sh\necho "${CUDA_VISIBLE_DEVICES-None} $XLA_PYTHON_CLIENT_PREALLOCATE" >>"$0.log"'
    )
    script.chmod(0o755)
    monkeypatch.setattr(cluster, "sys", Mock(executable=str(script)))
    monkeypatch.setattr(cluster, "FILE_LAG_SECONDS", 0)
    with pytest.raises(InputError, match="1 of 1 jobs failed"):
        evaluate(study, "ridge", slurm={"local": True, "gpus": 1, "folder": tmp_path})
    assert (tmp_path / "python.log").read_text() == f"{visible} false\n"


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
    gathered = cluster._gather(
        [job(failure=OSError()), job({"task": "fold"})], cluster._LocalProcesses(), "logs"
    )
    assert next(gathered) == ("task", "fold")
    with pytest.raises(InputError, match="1 of 2 jobs failed"):
        next(gathered)
    queued = job(done=False)
    with pytest.raises(InputError, match="no GPU"):
        list(cluster._gather([job(InputError("no GPU")), queued], cluster._LocalProcesses(), "logs"))
    queued.cancel.assert_called_once()


def test_a_missing_cluster_or_extra_is_named(study, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match="no sbatch here"):
        evaluate(study, "ridge", slurm={})
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(InputError, match=r"install jaxbass\[slurm\]"):
        evaluate(study, "ridge", slurm={})
