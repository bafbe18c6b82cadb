import numpy as np
import pytest

from jaxbass import evaluate


@pytest.mark.parametrize("method", ["ridge", "extra_trees", "gp"])
def test_baselines_find_means_spreads_and_levels_with_intervals_that_hold(make_study, method):
    study = make_study(conditions=["feed", "x1", "x2", "x3"], runs=90, particles=30)
    metrics = evaluate(study, method, folds=3, level=0.9).metrics.set_index("condition")
    assert (metrics.loc[["x1", "x2"], "rmse_over_sd"] < 0.35).all()
    assert metrics.loc["x3", "rmse_over_sd"] == pytest.approx(1, abs=0.2)
    assert 0.84 < metrics["coverage"].mean() < 0.96
    assert metrics.loc["feed", "accuracy"] == 1
    assert metrics.loc["feed", "log_loss"] < 0.05
    assert metrics.loc[["feed", "x1", "x2"], "nothing_learned"].max() < 0.05
    assert metrics.loc["x3", "nothing_learned"] > 0.5


def test_a_level_without_signal_gets_no_confident_probability(make_table, make_study):
    table = make_table(runs=40).assign(feed=lambda table: np.where(table["x3"] > 0.5, "a", "b"))
    result = evaluate(make_study(table, ["feed"]), "ridge")
    assert result.metrics["log_loss"].item() < 1.1 * result.metrics["baseline_log_loss"].item()
    assert result.probabilities.groupby("run")["probability"].sum().to_numpy() == pytest.approx(1)
    assert result.predictions.empty


def test_intervals_hold_down_to_one_particle_and_narrow_with_more(make_study):
    study = make_study(conditions=["x1"], runs=90, particles=50)
    metrics = evaluate(study, "ridge", folds=5, particles=[1, 5, 50], level=0.9).metrics
    assert metrics["coverage"].between(0.8, 0.98).all()
    assert (np.diff(np.log(metrics["width"])) < np.log(0.7)).all()


def test_a_known_condition_is_an_input(make_table, make_study):
    table = make_table(runs=30).assign(f1=lambda table: table["f1"] + 8 * table["x3"])
    study = make_study(table, ["x1", "x3"])
    told, untold = (evaluate(study, "ridge", known=known, folds=5).metrics for known in (["x3"], []))
    assert told["rmse"][0] < 0.5 * untold["rmse"][0]


def test_with_one_row_a_run_a_straight_line_is_followed_to_its_ends(make_table, make_study):
    table = make_table(particles=1).assign(f1=lambda table: 3 * table["x1"])
    assert evaluate(make_study(table, ["x1"]), "ridge").metrics["rmse_over_sd"].item() < 0.01
