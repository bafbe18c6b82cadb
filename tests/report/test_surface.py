import numpy as np
import pandas as pd
import pytest

import jaxbass
from jaxbass.report import surface as plots

X = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["a", r"$\broken{$", "c"])
Y = pd.DataFrame({"u": X["a"] * X["c"], "v": X.iloc[:, 1]}) + np.random.default_rng(1).normal(
    0, 0.02, (60, 2)
)


@pytest.fixture(scope="module")
def surface():
    return jaxbass.fit(X, Y, iterations=1000, chains=2, temperatures=1)


def test_traces_fit_and_residuals_show_the_surfaces_numbers(surface):
    terms, _ = plots.plot_traces(surface).axes
    np.testing.assert_array_equal(np.ravel([line.get_ydata() for line in terms.lines]), surface.term_counts)
    observed, predicted = plots.plot_fit(surface, output="v").axes[0].lines[0].get_data()
    np.testing.assert_array_equal(observed, Y["v"])
    np.testing.assert_allclose(predicted, Y["v"], atol=0.1)
    figure = plots.plot_residuals(surface, X[:9], Y[["v", "u"]][:9], output="u")
    predicted, residuals = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(predicted, surface.predict(X[:9]).mean(0)[:, 0])
    np.testing.assert_allclose(predicted + residuals, Y["u"][:9])


def test_sensitivity_figures_draw_names_as_text(surface):
    table, by_output = surface.sobol(), surface.sobol(by_output=True)
    figures = [plots.plot_sobol(each) for each in (table, by_output, surface.interactions())]
    np.testing.assert_array_equal(figures[0].axes[0].lines[1].get_xdata(), sorted(table["total"])[::-1])
    assert figures[1].axes[0].images[0].get_array()[1, 1] == by_output["first"]["v"].iloc[1]
    for figure in [*figures, plots.plot_main_effects(surface.main_effects(), "v")]:
        figure.draw_without_rendering()
