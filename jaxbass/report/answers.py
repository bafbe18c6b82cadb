"""Figures of answers: conditions two at a time, many samples, and the weights of recipes."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from jaxbass.basics.errors import InputError
from jaxbass.report.figures import Scales, checked, set_scale
from jaxbass.report.style import ALARM, COLORS, GREY, finish, label, panels, styled
from jaxbass.study.conditions.scales import from_scale, to_scale

MOST_NAMED = 60  # rows of a figure; with more, their names would overlap
BINS, SMOOTHING = 40, 1.8  # of a pair's histogram; a few thousand draws then give a smooth outline


@styled()
def plot_pairs(
    draws: pd.DataFrame, level: float = 0.95, title: str | None = None, log: Scales = None
) -> Figure:
    """For each pair of numeric conditions, the smallest regions that hold 50% and `level` of the draws.

    `draws` has a column a condition. `log` has those to draw on a log scale, as `Posterior.log` does.

    >>> draws = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["a", "b", "c"])
    >>> len(plot_pairs(draws).axes)
    3
    """
    pairs = list(combinations(draws.select_dtypes("number"), 2))
    if not pairs:
        raise InputError("this figure needs two numeric conditions")
    figure, grid = panels(len(pairs), height=2.2)
    for axes, pair in zip(grid, pairs, strict=True):
        offsets, both = [(log or {}).get(name) for name in pair], draws[list(pair)].dropna()
        if len(both):
            _draw_regions(axes, both, offsets, level)
        for which, offset in zip("xy", offsets, strict=True):
            set_scale(axes, which, offset, 4)
        axes.set(xlabel=label(pair[0]), ylabel=label(pair[1]))
    return finish(figure, title)


def _draw_regions(axes: Axes, both: pd.DataFrame, offsets: list[float | None], level: float) -> None:
    scaled = [
        to_scale(both[name].to_numpy(float), offset) for name, offset in zip(both, offsets, strict=True)
    ]
    ends = np.quantile(scaled, [0.002, 0.998], axis=1).T  # a few far draws must not squeeze the rest
    counts, edges = np.histogramdd(scaled, BINS, [tuple(pair) for pair in ends])
    density = gaussian_filter(counts, SMOOTHING)
    ordered = np.sort(density, axis=None)
    x, y = (from_scale((e[1:] + e[:-1]) / 2, offset) for e, offset in zip(edges, offsets, strict=True))
    for share in (level, 0.5):
        least = ordered[np.searchsorted(np.cumsum(ordered), (1 - share) * ordered.sum())]
        axes.contourf(x, y, density.T, [least, 2 * ordered[-1]], colors=COLORS[0], alpha=0.35)


def rows_figure(count: int, names: pd.Index, width: float) -> tuple[Figure, list[Axes]]:
    """Panels with a row for each name, from the top down."""
    figure, grid = panels(count, width=width, height=0.9 + 0.17 * min(len(names), MOST_NAMED))
    shown = range(0, len(names), -(-len(names) // MOST_NAMED))
    for axes in grid:
        axes.set_yticks(shown, [label(names[row], 40) for row in shown])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.tick_params(labelleft=bool((place := axes.get_subplotspec()) and place.is_first_col()))
    return figure, grid


@styled()
def plot_samples(summary: pd.DataFrame, title: str | None = None, log: Scales = None) -> Figure:
    """Each sample's estimate and interval, a panel a condition.

    `summary` has the columns sample, condition, estimate, lower and upper. Rows that are true in a column
    `flagged` are marked, and those that are false in `learned` are grey.
    `log` has the conditions to draw on a log scale.

    >>> row = dict(sample="S1", condition="x1", estimate=0.5, lower=0.3, upper=0.7)
    >>> plot_samples(pd.DataFrame([row])).axes[0].get_title()
    'x1'
    """
    summary = checked(summary, "sample", "condition", "estimate", "lower", "upper")
    kinds = np.where(summary.get("flagged", False), 2, np.where(summary.get("learned", True), 0, 1))
    summary = summary.assign(kind=kinds if kinds.ndim else int(kinds))
    names, conditions = pd.Index(summary["sample"].unique()), summary.groupby("condition", sort=False)
    figure, grid = rows_figure(conditions.ngroups, names, 2.6)
    marks = [
        ("estimate and interval", COLORS[0], "o"),
        ("not told", GREY, "."),
        ("has a warning", ALARM, "X"),
    ]
    for axes, (condition, samples) in zip(grid, conditions, strict=True):
        set_scale(axes, "x", (log or {}).get(condition), 4)
        for kind, rows in samples.groupby("kind"):
            (name, color, marker), heights = marks[kind], names.get_indexer(rows["sample"])
            axes.hlines(heights, rows["lower"], rows["upper"], color, linewidth=1.2)
            axes.plot(rows["estimate"], heights, marker, color=color, ms=4.5, label=name)
        axes.set_title(label(condition))
    return finish(figure, title)


@styled()
def plot_ratios(weights: pd.DataFrame, bound: float | None = None, title: str | None = None) -> Figure:
    """Each recipe's likelihood ratio, the likeliest first, with lines at ±`bound` if that is given.

    `weights` has the columns recipe, log10_ratio and probability.

    >>> rows = dict(recipe=["A", "B"], log10_ratio=[1.2, -0.5], probability=[0.98, 0.02])
    >>> len(plot_ratios(pd.DataFrame(rows)).axes[0].patches)
    2
    """
    weights = checked(weights, "recipe", "log10_ratio", "probability")
    ranked = weights.sort_values("probability", ascending=False, kind="stable")
    figure, (axes,) = rows_figure(1, pd.Index(ranked["recipe"]), 5.2)
    values = ranked["log10_ratio"]
    axes.barh(range(len(ranked)), values, 0.6, color=np.where(values > 0, COLORS[0], GREY))
    axes.axvline(0, color="black", linewidth=0.8)
    for end in (-bound, bound) if bound else ():
        axes.axvline(end, color=GREY, linewidth=0.8, linestyle="--", label="the most that the study supports")
    axes.set_xlabel("log10 likelihood ratio")
    return finish(figure, title)
