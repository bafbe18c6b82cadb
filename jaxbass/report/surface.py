"""Figures of a fitted surface. Where it has several outputs, `output` names the one to show."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxbass.basics.answer import percent
from jaxbass.basics.names import match_name
from jaxbass.report.style import COLORS, GREY, MARKERS, finish, label, panels, styled

if TYPE_CHECKING:
    from jaxbass.regression.surface import Surface

MOST_POINTS = 2000  # over all outputs; beyond it, evenly spaced training rows are shown
MOST_BARS = 20


@styled()
def plot_traces(surface: "Surface", output: str | None = None) -> Figure:
    """A figure of each chain's number of spline terms and noise SD, after warm-up.

    Args:
        surface: from `jaxbass.fit`.
        output: whose noise to show; by default the root mean square of all.

    >>> import jaxbass
    >>> x = np.linspace(0, 1, 30)
    >>> surface = jaxbass.fit(x, x**2, model="gp")
    >>> len(plot_traces(surface).axes)
    2
    """
    sampling, shown = surface.fitted, _shown(surface, output)
    noise = surface.noise_sd.reshape(len(surface.term_counts), -1)[:, shown]
    figure, grid = panels(2, width=3.6, height=2.6)
    traces = {"terms": surface.term_counts, "noise SD": np.sqrt(np.mean(noise**2, axis=1))}
    for axes, (name, values) in zip(grid, traces.items(), strict=True):
        axes.plot(sampling.kept_iterations, values.reshape(sampling.settings.chains, -1).T, linewidth=0.7)
        axes.set(xlabel="iteration", ylabel=name)
    grid[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    return finish(figure, "A line for each chain")


@styled()
def plot_fit(
    surface: "Surface", X: Any = None, y: Any = None, output: str | None = None, level: float = 0.95
) -> Figure:
    """A figure of predictions, with intervals for a new observation, against the observed values.

    Args:
        surface: from `jaxbass.fit`.
        X: [row, input]; by default the training rows.
        y: the outputs observed at X.
        output: the one to show; by default all.
        level: the probability of each interval.

    >>> import jaxbass
    >>> x = np.linspace(0, 1, 30)
    >>> surface = jaxbass.fit(x, x**2, model="gp")
    >>> plot_fit(surface).axes[0].get_xlabel()
    'observed'
    """
    rows = _checked(surface, X, y, output, level)
    figure, (axes,) = panels(1)
    axes.vlines(
        rows["y"], rows["lower"], rows["upper"], alpha=0.2, linewidth=0.8, label=f"{percent(level)} interval"
    )
    axes.plot(rows["y"], rows["estimate"], ".", markersize=3, label="estimate")
    ends = rows["y"].agg(["min", "max"])
    axes.plot(ends, ends, color="black", linewidth=0.8, linestyle="--", label="estimate = observed")
    axes.set(xlabel="observed", ylabel="predicted")
    covered = rows["y"].between(rows["lower"], rows["upper"]).mean()
    return finish(
        figure, f"{covered:.0%} of {'training' if X is None else 'these'} values are in their intervals"
    )


@styled()
def plot_residuals(surface: "Surface", X: Any = None, y: Any = None, output: str | None = None) -> Figure:
    """A figure of residuals against predictions, and their histogram. The arguments are `plot_fit`'s.

    >>> import jaxbass
    >>> x = np.linspace(0, 1, 30)
    >>> surface = jaxbass.fit(x, x**2, model="gp")
    >>> len(plot_residuals(surface).axes)
    2
    """
    rows = _checked(surface, X, y, output, 0.95)
    residuals = rows["y"] - rows["estimate"]
    figure, (scatter, histogram) = panels(2, width=3.6, height=2.6)
    scatter.plot(rows["estimate"], residuals, ".", markersize=3)
    scatter.axhline(0, color=GREY, linewidth=0.8)
    scatter.set(xlabel="predicted", ylabel="residual")
    histogram.hist(residuals, bins=30)
    histogram.set(xlabel="residual", ylabel="count")
    return finish(figure)


@styled()
def plot_sobol(indices: pd.DataFrame, title: str | None = None) -> Figure:
    """A figure of the largest Sobol indices or, if they are by output, a heat map of them all.

    Args:
        indices: the table that `sobol` or `interactions` returns.
        title: of the figure.

    >>> import jaxbass
    >>> x = np.linspace(0, 1, 30)
    >>> surface = jaxbass.fit(x, x**2, model="gp")
    >>> plot_sobol(surface.sobol(draws=4)).axes[0].get_xlabel()
    'Sobol index'
    """
    kinds = [kind for kind in ("first", "total", "share") if kind in indices]
    if "output" in indices.index.names:
        figure, grid = panels(len(kinds), width=4.2, height=3.6)
        for axes, kind in zip(grid, kinds, strict=True):
            _heat_map(axes, indices[kind], indices[kinds].max().max())
        figure.colorbar(grid[0].images[0], ax=grid)
        return finish(figure, title)
    rows = indices.nlargest(MOST_BARS, kinds[-1])
    figure, (axes,) = panels(1, height=0.28 * len(rows) + 0.6)
    for i, kind in enumerate(kinds):
        heights = np.arange(len(rows)) + 0.3 * (i - (len(kinds) - 1) / 2)
        axes.hlines(heights, rows[f"{kind}_lower"], rows[f"{kind}_upper"], color=COLORS[i])
        axes.plot(rows[kind], heights, MARKERS[i], color=COLORS[i], markersize=4, label=kind)
    axes.set_yticks(range(len(rows)), map(label, rows.index))
    axes.invert_yaxis()
    axes.set_xlabel("Sobol index")
    return finish(figure, title)


@styled()
def plot_main_effects(effects: pd.DataFrame, output: str | None = None, title: str | None = None) -> Figure:
    """A figure of main effects and their intervals, with a panel for each input.

    Args:
        effects: the table that `main_effects` returns.
        output: the one to show; by default the first.
        title: of the figure.

    >>> import jaxbass
    >>> x = np.linspace(0, 1, 30)
    >>> surface = jaxbass.fit(x, x**2, model="gp")
    >>> plot_main_effects(surface.main_effects(draws=4)).axes[0].get_xlabel()
    'x1'
    """
    outputs = list(effects["output"].unique())
    output = outputs[0] if output is None else match_name(output, outputs, "output")
    curves = effects[effects["output"] == output].groupby("input", sort=False)
    figure, grid = panels(len(curves), width=2.2, height=1.9)
    for axes, (name, rows) in zip(grid, curves, strict=True):
        if isinstance(rows["value"].iloc[0], str):
            axes.vlines(range(len(rows)), rows["lower"], rows["upper"])
            axes.plot(range(len(rows)), rows["estimate"], "o", markersize=4)
            axes.set_xticks(range(len(rows)), [label(level, 10) for level in rows["value"]])
        else:
            axes.fill_between(rows["value"].astype(float), rows["lower"], rows["upper"], alpha=0.25)
            axes.plot(rows["value"].astype(float), rows["estimate"])
        axes.set_xlabel(label(name))
        axes.sharey(grid[0])
    grid[0].autoscale(axis="y")
    figure.supylabel(label(f"effect on {output}", 60))
    return finish(figure, title)


def _shown(surface: "Surface", output: str | None) -> list[int]:
    names = surface.outputs.names
    return list(range(len(names))) if output is None else [names.index(match_name(output, names, "output"))]


def _checked(surface: "Surface", X: Any, y: Any, output: str | None, level: float) -> pd.DataFrame:
    """Observed values beside their predictions, a row a point and shown output."""
    shown, weights = _shown(surface, output), None
    if X is None and y is None:
        seen = surface.fitted.observations
        step = -(-len(seen.x) * len(shown) // MOST_POINTS)
        X, y, weights = surface.inputs.decode(seen.x[::step]), seen.y[::step], seen.weights[::step]
    rows = surface.summary(X, level, noise=True, weights=weights)
    rows["y"] = surface.outputs.observed(y, len(rows) // len(surface.outputs.names)).ravel()
    return rows[np.isin(np.arange(len(rows)) % len(surface.outputs.names), shown)]


def _heat_map(axes: Axes, values: pd.Series, largest: float) -> None:
    outputs, inputs = (values.index.unique(level) for level in range(2))
    cells = values.unstack(0).loc[inputs, outputs]
    axes.imshow(cells, aspect="auto", cmap="Blues", vmin=0, vmax=largest, interpolation="nearest")
    ticks = range(0, len(outputs), -(-len(outputs) // 25))
    axes.set_xticks(ticks, [label(outputs[i]) for i in ticks], rotation=90)
    axes.set_yticks(range(len(inputs)), map(label, inputs))
    axes.set_title(str(values.name))
