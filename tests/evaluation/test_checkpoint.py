import signal
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import jaxbass
from jaxbass import InputError, evaluate
from jaxbass.evaluation import baselines
from jaxbass.evaluation.checkpoint import _digest

# Dies as a job does when Slurm ends it: with the fourth fold written but not yet in place.
KILLED = """
import os, signal, sys
import pandas as pd
import jaxbass

study = jaxbass.Study(pd.read_pickle(sys.argv[1]), conditions=["feed", "x1"], features=["f1", "f2", "f3"])
saves = iter(range(4))
os.fsync = lambda file: next(saves) == 3 and os.kill(os.getpid(), signal.SIGKILL)
jaxbass.evaluate(study, "ridge", particles=5, checkpoint=sys.argv[2])
"""


@pytest.fixture
def fitted(monkeypatch):
    """Grows by one for each fold that is really run."""
    calls, predict = [], baselines.predict_directly
    monkeypatch.setattr(baselines, "predict_directly", lambda *given: calls.append(1) or predict(*given))
    return calls


def test_after_a_kill_the_same_call_resumes_to_the_same_result(
    make_table, study, tmp_path, fitted, assert_same
):
    make_table().to_pickle(tmp_path / "table.pkl")
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path / "table.pkl", tmp_path / "folds"])
    assert killed.returncode == -signal.SIGKILL
    resumed = evaluate(study, "ridge", particles=5, checkpoint=tmp_path / "folds")
    assert len(fitted) == 12 - 3
    assert_same(resumed, evaluate(study, "ridge", particles=5))


def test_folds_are_reused_only_for_the_same_data_options_and_version(
    make_table, make_study, tmp_path, fitted, monkeypatch
):
    table = make_table()

    def reused(table=table, **changes):
        fitted.clear()
        evaluate(make_study(table), **{"method": "ridge", "folds": 2, "checkpoint": tmp_path} | changes)
        return not fitted

    assert not reused()
    assert reused()
    assert not reused(table.assign(f2=table["f2"].mask(table.index == 77, 0.0)))
    assert not reused(table.assign(x1=table["x1"] * (1 + 1e-12)))
    for changes in (
        {"method": "gp"},
        {"seed": 1},
        {"level": 0.9},
        {"known": "feed"},
        {"folds": 3},
        {"particles": 5},
        {"alter": lambda sample: sample[1:]},
        {"alter": lambda sample: sample[:-1]},
    ):
        assert not reused(**changes), changes
    assert reused(method=["gp", "ridge"], device="cpu")
    monkeypatch.setattr(jaxbass, "__version__", "99")
    assert not reused()


def flipped(content, bit):
    return content[: bit // 8] + bytes([content[bit // 8] ^ 1 << bit % 8]) + content[bit // 8 + 1 :]


def test_a_damaged_fold_is_run_again(study, tmp_path, fitted, assert_same):
    first = evaluate(study, "ridge", folds=3, checkpoint=tmp_path)
    damaged = next(tmp_path.glob("*.fold"))
    whole = damaged.read_bytes()
    bits = np.random.default_rng(0).integers(8 * len(whole), size=6).tolist()
    for count, content in enumerate([b"", whole[:100], *(flipped(whole, bit) for bit in bits)], 1):
        damaged.write_bytes(content)
        assert_same(evaluate(study, "ridge", folds=3, checkpoint=tmp_path), first)
        assert len(fitted) == 3 + count
        assert damaged.read_bytes() == whole


def test_priors_are_told_apart_by_what_they_say():
    assert _digest({"x1": stats.norm(0, 1)}) == _digest({"x1": stats.norm(loc=0)})
    assert _digest({"x1": stats.norm(0, 1)}) != _digest({"x1": stats.norm(0, 1.01)})


def test_what_cannot_be_checkpointed_is_refused(study, tmp_path):
    with pytest.raises(InputError, match="cannot tell whether"):
        evaluate(study, "joint", forward=lambda *data: None, checkpoint=tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot make the folder"):
        evaluate(study, "ridge", checkpoint=tmp_path / "file")
