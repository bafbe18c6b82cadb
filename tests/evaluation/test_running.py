"""The two emulator methods, end to end. All tests share their array shapes, and so their compilations."""

import threading
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbass
from jaxbass import evaluate, runtime
from jaxbass.evaluation import running
from jaxbass.evaluation.folds import derive_seed

METHODS = ["joint", "particle"]
QUICK = {"known": ["feed"], "iterations": 200, "chains": 1, "components": 2, "steps": 80}
PAIRS = {f"r{number:02}": number // 2 for number in range(12)}
ANSWER = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def result(study):
    return evaluate(study, METHODS, groups=PAIRS, **QUICK)


def test_both_methods_beat_the_guess(result):
    metrics = result.metrics.set_index("method")
    assert metrics.loc["joint", "rmse_over_sd"] < 0.5
    assert metrics.loc["particle", "rmse"] < metrics.loc["particle", "baseline_rmse"]
    assert result.diagnostics.query("method == 'joint'")["resemblance_p"].between(0, 1).all()


def test_a_fold_is_train_and_calibrate_on_its_own_runs(study, result):
    training = study.subset(study.design.index.drop(["r04", "r05"]))
    options = {name: QUICK[name] for name in ("iterations", "chains", "components")}
    emulator = jaxbass.train(training, seed=derive_seed(0, "r04", "r05"), **options)
    posterior = emulator.calibrate(
        study.particles[5], {"feed": "solution"}, seed=derive_seed(0, "r05", "r05")
    )
    row = result.predictions.query("run == 'r05' and method == 'joint'")
    assert row[ANSWER].to_numpy() == pytest.approx(posterior.summary().to_numpy())


def test_a_fold_sees_nothing_of_its_held_out_runs(make_table, make_study, result):
    table = make_table()
    table.loc[table["run"] == "r00", "x1"] += 0.1
    table.loc[table["run"] == "r01", ["x1", "f1", "f2"]] *= 0.9
    changed = evaluate(make_study(table), METHODS, groups=PAIRS, **QUICK).predictions
    same = (changed[ANSWER] == result.predictions[ANSWER]).all(axis=1)
    assert same.tolist() == (changed["run"] == "r00").tolist()


def test_results_do_not_depend_on_the_batches(study, result, monkeypatch, assert_same):
    monkeypatch.setattr(runtime, "batch_size", lambda bytes_each: 1)
    assert_same(evaluate(study, METHODS, groups=PAIRS, **QUICK), result)


@pytest.mark.parametrize("seconds_a_fold", [0.01, 2, 30])
def test_batches_grow_or_shrink_so_that_folds_are_saved_once_a_minute(seconds_a_fold, monkeypatch):
    sizes = []
    monkeypatch.setattr(running, "time", SimpleNamespace(monotonic=lambda: seconds_a_fold * sum(sizes)))
    finished = running._in_timed_batches(
        lambda batch: sizes.append(len(batch)) or batch, list(range(500)), 300
    )
    assert list(finished) == list(enumerate(range(500)))
    assert max(sizes[1:]) * seconds_a_fold < 60
    assert max(sizes[1:]) == 300 or max(sizes[1:]) * seconds_a_fold > 20


def test_a_users_forward_model_is_fitted_on_the_calling_thread(study):
    def forward(runs):
        raise RuntimeError(threading.current_thread().name)

    with pytest.raises(RuntimeError, match=f"^{threading.current_thread().name}$"):
        evaluate(study, forward=forward)


def test_other_folds_and_seeds_compile_nothing_new(study, result, caplog):
    caplog.set_level("DEBUG", "jax")
    runtime.in_threads(jax.jit(lambda x: x + 1), [0])  # the one compilation, to show that they are seen
    other = evaluate(study, METHODS, seed=1, **QUICK)
    assert caplog.text.count("Compiling ") == 1
    assert not other.predictions.equals(result.predictions)


def test_several_sizes_share_each_fold_s_emulator(study, result, monkeypatch):
    trained, train_many = [], running.train_many

    def counting(studies, *given, **options):
        trained.extend(studies)
        return train_many(studies, *given, **options)

    monkeypatch.setattr(running, "train_many", counting)
    rows = evaluate(study, METHODS, groups=PAIRS, particles=[1, 20], **QUICK).predictions
    assert len(trained) == 6 * len(METHODS)
    whole = rows.query("particles == 20").drop(columns="particles").reset_index(drop=True)
    pd.testing.assert_frame_equal(whole, result.predictions)
    widths = (rows["upper"] - rows["lower"])[rows["method"] == "joint"].groupby(rows["particles"]).mean()
    assert widths[1] > widths[20]


def test_a_fold_that_lacks_a_level_keeps_the_rest_of_the_prior(make_table, make_study):
    table = make_table()
    study = make_study(table.assign(feed=table["feed"].mask(table["run"] == "r03", "slurry")))
    beliefs = {"prior": {"Feed": {"Slurry": 0.5, "solid": 0}}, "bounds": {"X1": (0.4, 0.6)}}
    result = evaluate(study, "joint", groups=PAIRS, forward="linear", components=2, **beliefs)
    chances = result.probabilities.set_index(["run", "level"])["probability"].unstack()
    assert chances["solid"].max() < 0.001
    assert np.flatnonzero(chances["slurry"] == 0).tolist() == [2, 3]
    assert result.predictions[ANSWER].stack().between(0.399, 0.601).all()
