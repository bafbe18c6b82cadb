import io
import itertools

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from jaxbass import InputError, report
from jaxbass.report.style import fix_layout, render


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


def line(axes, name):
    (found,) = [line for line in axes.lines if line.get_label() == name]
    return found.get_xydata()


def test_estimates_and_intervals_are_drawn_where_the_table_puts_them(evaluation_of):
    table = through_csv(evaluation_of(methods=["joint", "gp"]).predictions)
    axes = report.plot_predictions(table).axes[0]
    rows = table.query("condition == 'x1' and method == 'gp'")
    np.testing.assert_allclose(line(axes, "gp"), rows[["truth", "estimate"]])
    np.testing.assert_allclose(np.array(axes.collections[1].get_segments())[..., 1], rows[["lower", "upper"]])


def test_runs_on_one_level_are_set_apart_and_the_axis_says_so(evaluation_of):
    table = evaluation_of({"x1": 0.3}).predictions.assign(truth=np.arange(40) % 4)
    (axes,) = report.plot_predictions(table).axes
    places = line(axes, "joint")[:, 0]
    assert len(set(places)) == 40
    assert np.abs(places - table["truth"]).max() < 0.2
    assert "ties" in axes.get_xlabel()


def test_errors_stand_beside_guessing_the_mean(evaluation_of):
    metrics = through_csv(evaluation_of(feed=True).metrics)
    errors, coverage = report.plot_errors(metrics, level=0.95).axes
    numeric = metrics[:2]
    assert [name.get_text() for name in errors.get_yticklabels()] == ["x1", "x2"]
    np.testing.assert_allclose(line(errors, "joint"), np.c_[numeric["rmse_over_sd"], [0, 1]])
    np.testing.assert_allclose(line(coverage, "joint")[:, 0], numeric["coverage"])
    guesses = np.array(errors.collections[0].get_segments())[:, 0, 0]
    np.testing.assert_allclose(guesses, numeric["baseline_rmse_over_sd"])


def test_a_true_level_that_training_never_saw_is_drawn_at_zero():
    table = pd.DataFrame({"run": [1, 1, 2, 2], "level": list("abab"), "truth": list("bbcc")})
    table = table.assign(method="joint", condition="feed", probability=[0.3, 0.7, 0.5, 0.5])
    assert list(line(report.plot_probabilities(table).axes[0], "joint")[:, 1]) == [0, 0.7]


def test_the_posterior_figure_marks_the_summary(posterior_of):
    posterior = posterior_of()
    figure = report.plot_posterior(through_csv(posterior.draws), through_csv(posterior.prior_draws), 0.8)
    drawn = [*line(figure.axes[0], "estimate")[:, 0], *line(figure.axes[0], "80% interval")[:, 0]]
    np.testing.assert_allclose(drawn, posterior.summary(0.8).loc["x1"])
    assert [bar.get_width() for bar in figure.axes[2].patches] == pytest.approx([0.5, 0.5, 0.9, 0.1])


def test_sample_sizes_are_told_apart(evaluation_of):
    metrics = evaluation_of().metrics
    figure = report.plot_errors(pd.concat([metrics.assign(particles=5), metrics.assign(particles=50)]))
    assert len(line(figure.axes[0], "joint, 5 particles")) == 2


def test_names_are_not_read_as_mathematics(posterior_of, evaluation_of):
    broken = r"$\nosuchcommand{$"
    posterior, result = (
        posterior_of(told=[broken], levels=[broken, "b"]),
        evaluation_of({broken: 0.3}, [broken]),
    )
    report.plot_posterior(posterior.draws, posterior.prior_draws, title=broken).draw_without_rendering()
    report.plot_errors(result.metrics).draw_without_rendering()
    report.plot_predictions(result.predictions).draw_without_rendering()


def test_thirty_long_names_do_not_overlap(evaluation_of):
    result = evaluation_of(
        {f"a condition with a long name, number {n} (units)": 0.5 for n in range(30)}, runs=5
    )
    errors, predictions = report.plot_errors(result.metrics), report.plot_predictions(result.predictions)
    for figure, names in [
        (errors, errors.axes[0].get_yticklabels()),
        (predictions, [axes.title for axes in predictions.axes]),
    ]:
        FigureCanvasAgg(figure)
        figure.draw_without_rendering()
        boxes = [name.get_window_extent() for name in names]
        assert len(boxes) == 30
        assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_a_figure_neither_changes_nor_follows_the_global_settings(evaluation_of):
    metrics = evaluation_of().metrics
    plain = render(report.plot_errors(metrics))
    with mpl.rc_context({"font.size": 30, "savefig.dpi": 10, "axes.facecolor": "black"}):
        assert render(report.plot_errors(metrics)) == plain
        assert mpl.rcParams["font.size"] == 30


def test_a_fixed_layout_gives_the_same_picture_and_is_drawn_once_a_format(evaluation_of):
    free, fixed = (report.plot_predictions(evaluation_of().predictions, "Title") for _ in range(2))
    with mpl.rc_context({"figure.autolayout": True}):
        fix_layout(fixed)
    draws = []
    fixed.canvas.mpl_connect("draw_event", draws.append)
    files = render(fixed)
    assert len(draws) == len(files)
    assert files["png"] == render(free)["png"]


def test_a_fixed_layout_leaves_a_long_name_the_room_that_it_needs_in_the_pdf():
    weights = pd.DataFrame({"recipe": ["a" * 40], "log10_ratio": 1.0, "probability": 1.0})
    free, fixed = (report.plot_ratios(weights) for _ in range(2))
    free.savefig(io.BytesIO(), format="pdf")
    fix_layout(fixed)
    points = 72 * free.get_figwidth() * (fixed.axes[0].get_position().x0 - free.axes[0].get_position().x0)
    assert abs(points) < 1


def test_a_method_looks_the_same_in_any_company():
    together = report.looks(["mine", "particle", "ridge", "joint"])
    assert together["ridge"] == report.looks(["ridge"])["ridge"]
    assert len({look["color"] for look in together.values()}) == 4


def test_a_missing_column_is_named(evaluation_of):
    with pytest.raises(InputError, match="'lower'"):
        report.plot_predictions(evaluation_of().predictions.drop(columns="lower"))


@pytest.mark.parametrize(("offset", "scale"), [(0.0, "log"), (0.01, "symlog")])
def test_a_log_scale_is_drawn_as_one(offset, scale):
    prior = pd.DataFrame({"dose": np.geomspace(0.01, 1000, 500) - offset})
    (axes,) = report.plot_posterior(prior[200:260], prior, log={"dose": offset}).axes
    assert axes.get_xscale() == scale
    assert -0.1 < axes.get_xlim()[0] < 0.02
