import numpy as np
import pandas as pd
import pytest

from jaxbass import InputError, evaluate
from jaxbass.evaluation import baselines

ANSWER = ["estimate", "lower", "upper"]


@pytest.fixture
def summarised(monkeypatch):
    """The training runs and the samples that each fold was shown."""
    calls, summarise = [], baselines.summarise

    def spy(runs, parts, samples):
        calls.append((runs, samples))
        return summarise(runs, parts, samples)

    monkeypatch.setattr(baselines, "summarise", spy)
    return calls


def test_tables_have_their_stated_rows_and_columns(make_study):
    study = make_study(conditions=["feed", "x1", "x2"])
    result = evaluate(study, ["Ridge", "Gaussian process", "ridge"], known=" X2", folds=3)
    assert list(result.predictions) == ["run", "method", "condition", "truth", *ANSWER]
    assert result.predictions["method"].tolist() == ["ridge", "gp"] * 12
    assert result.predictions["truth"].tolist() == study.design["x1"].repeat(2).tolist()
    assert result.metrics["condition"].tolist() == ["feed", "x1"] * 2
    assert list(result.probabilities) == ["run", "method", "condition", "level", "probability", "truth"]
    assert result.diagnostics.groupby("fold")["run"].nunique().to_dict() == {1: 4, 2: 4, 3: 4}
    assert result.options["known"] == ["x2"]


def test_metrics_follow_from_predictions_and_the_baseline_from_the_other_runs(study):
    result = evaluate(study, "ridge", level=0.5)
    rows, metrics = result.predictions, result.metrics.set_index("condition")
    truth = rows["truth"]
    rmse = np.sqrt(np.mean((rows["estimate"] - truth) ** 2))
    expected = {
        "rmse": rmse,
        "rmse_over_sd": rmse / np.std(truth, ddof=1),
        "coverage": np.mean((rows["lower"] <= truth) & (truth <= rows["upper"])),
        "width": np.mean(rows["upper"] - rows["lower"]),
        "baseline_rmse_over_sd": np.sqrt(12 / 11),
        "baseline_coverage": 0.5,
    }
    assert metrics.loc["x1", list(expected)].to_dict() == pytest.approx(expected)
    assert metrics.loc["feed", "baseline_log_loss"] == pytest.approx(np.log(11 / 5))


def test_a_held_out_run_gives_away_neither_its_truth_nor_its_group(make_table, make_study):
    table = make_table()
    changed = table.copy()
    changed.loc[table["run"] == "r00", "x1"] += 100
    changed.loc[table["run"] == "r01", ["x1", "f1", "f2"]] *= 50
    groups = {f"r{number:02}": number // 2 for number in range(12)}
    before, after = (evaluate(make_study(t), "ridge", groups=groups).predictions for t in (table, changed))
    assert after.loc[0, ANSWER].tolist() == before.loc[0, ANSWER].tolist()
    assert after.loc[2, "estimate"] != before.loc[2, "estimate"]


def test_by_gives_what_each_level_gives_alone(study):
    options = {"particles": 5, "folds": 2, "seed": 3}
    together = evaluate(study, "extra-trees", by="feed", **options)
    runs = study.design.index[study.design["feed"] == "solution"]
    alone = evaluate(study.subset(runs), "extra-trees", known=["feed"], **options)
    pd.testing.assert_frame_equal(together.subset(runs).predictions, alone.predictions)
    pd.testing.assert_frame_equal(together.subset(runs).metrics, alone.metrics)


def test_the_seed_fixes_the_result(study, assert_same):
    first, again, other = (evaluate(study, "ridge", particles=5, folds=2, seed=seed) for seed in (1, 1, 2))
    assert_same(first, again)
    assert not first.predictions.equals(other.predictions)


def test_particles_cuts_held_out_samples_to_nested_parts(study, summarised):
    result = evaluate(study, "ridge", known="feed", particles=[99, 2, 5])
    (runs, [two]), (_, [five]), (_, [whole]) = summarised[:3]
    assert [len(run) for run in runs] == [20] * 11
    assert set(two[:, 0]) < set(five[:, 0]) < set(whole[:, 0]) == set(study.particles[0][:, 0])
    assert set(five[:, 0]) != set(whole[:5, 0])
    assert result.metrics["particles"].tolist() == [2, 5, 99]
    assert result.diagnostics["particles"].tolist()[:3] == [2, 5, 20]
    single = evaluate(study, "ridge", known="feed", particles=5).predictions
    among = result.predictions.query("particles == 5").drop(columns="particles")
    pd.testing.assert_frame_equal(among.reset_index(drop=True), single)


def test_alter_changes_held_out_samples_alone(study, summarised):
    def sieve(sample):
        sample.loc[:, "f2"] = 0.0
        return sample.nlargest(4, "f1")[["f3", "f2", "f1"]]

    result = evaluate(study, "ridge", alter=sieve)
    runs, [sample] = summarised[0]
    assert sample[:, 0].tolist() == sorted(study.particles[0][:, 0])[:-5:-1]
    assert not sample[:, 1].any()
    assert all(len(run) == 20 and run[:, 1].all() for run in runs)
    assert result.options["alter"] == "sieve"


def test_a_level_that_no_training_run_has(make_table, make_study):
    table = make_table()
    study = make_study(table.assign(feed=table["feed"].mask(table["run"] == "r03", "slurry")))
    unknown, known = evaluate(study, "ridge"), evaluate(study, "ridge", known="feed")
    assert unknown.probabilities.query("run == 'r03' and level == truth")["probability"].item() == 0
    assert np.isfinite(unknown.metrics["log_loss"][0])
    assert known.predictions.loc[3, ANSWER].tolist() == unknown.predictions.loc[3, ANSWER].tolist()
    assert "No training run has the feed of r03" in known.notes[0]


@pytest.mark.parametrize("conditions", [["feed", "x1", "x2"], ["feed", "x2"]])
def test_a_condition_that_is_constant_within_a_level(make_table, make_study, conditions):
    table = make_table()
    study = make_study(table.assign(x2=table["x2"].mask(table["feed"] == "solid", 0.25)), conditions)
    result = evaluate(study, "ridge", by="feed")
    row = result.details.query("run == 'r00' and condition == 'x2'").iloc[0]
    assert row[[*ANSWER, "learned"]].tolist() == [0.25, 0.25, 0.25, False]
    assert result.notes[0].startswith("x2 has one value in all the training runs for r00, r02")


def test_progress_is_shown_only_when_asked(study, capsys):
    evaluate(study, "ridge", folds=2, steps=None)
    assert capsys.readouterr().err == ""
    evaluate(study, "ridge", folds=2, progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "rigde"}, "no method 'rigde'. Did you mean 'ridge'"),
        ({"method": []}, "at least one method"),
        ({"known": ["x1"], "by": "feed"}, r"Every condition is known \(feed, x1\)"),
        ({"known": ["x9"]}, "no condition 'x9'"),
        ({"known": {"feed": "solid"}}, "known takes names"),
        ({"groups": "X3"}, r"pass groups=table.set_index\('run'\)\['x3'\]"),
        ({"method": "joint", "by": "feed", "prior": {"feed": {"solid": 1}}}, "feed is given as known"),
        ({"method": "joint", "prior": {"feed": {"soild": 0.9}}}, "Did you mean 'solid'"),
        ({"by": "x1"}, "Too few runs: x1 = "),
        ({"method": "joint", "by": "feed", "folds": 2}, "feed = .* leaves 3 to train on; at least 5"),
        ({"folds": 1}, "folds must be a whole number, 2 or more"),
        ({"folds": 13}, "more than the study's 12 runs"),
        ({"level": 95}, "level must lie between 0 and 1"),
        ({"seed": -1}, "seed must be"),
        ({"particles": [5, 0]}, "particles must be a whole number, 1 or more"),
        ({"particles": []}, "empty list"),
        ({"iterations": 10}, "iterations is an option of method joint or particle or product, not of ridge"),
        ({"stpes": 10}, "no option 'stpes'. Did you mean 'steps'"),
        ({"method": "joint", "bounds": {"x9": (0, 1)}}, "no condition 'x9'"),
        ({"alter": lambda sample: sample[:0]}, "left none of run 'r00'"),
        ({"alter": lambda sample: sample.drop(columns="f2")}, "f2"),
        ({"device": "tpu"}, "device must be"),
        ({"study": pd.DataFrame()}, "takes a Study, not a DataFrame"),
    ],
)
def test_bad_input_is_named(study, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"study": study, "method": "ridge"} | arguments)
