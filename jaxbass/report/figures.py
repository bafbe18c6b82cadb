"""The standard figures. Each takes plain tables, such as the CSVs that the commands write."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from jaxbass.basics.answer import percent
from jaxbass.basics.errors import InputError
from jaxbass.report.style import ALARM, COLORS, GREY, LIGHT_GREY, finish, label, looks, panels, styled
from jaxbass.study.conditions.scales import estimate_and_interval, from_scale, to_scale

Scales = Mapping[str, float] | None


@styled()
def plot_predictions(predictions: pd.DataFrame, title: str | None = None, log: Scales = None) -> Figure:
    """Each run's estimate and interval against its true value, a panel a condition.

    `predictions` has the columns method, condition, truth, estimate, lower and upper. Intervals that miss
    are red, and rows that are true in a column `flagged` are ringed.
    `log` has the conditions to draw on a log scale, as `Evaluation.log` does.

    >>> row = dict(method="joint", condition="x1", truth=0.4, estimate=0.5, lower=0.3, upper=0.7)
    >>> plot_predictions(pd.DataFrame([row])).axes[0].get_title()
    'x1'
    """
    predictions = checked(predictions, "method", "condition", "truth", "estimate", "lower", "upper")
    look = looks(predictions["method"])
    conditions = predictions.groupby("condition", sort=False)
    figure, grid = panels(conditions.ngroups)
    for axes, (condition, rows) in zip(grid, conditions, strict=True):
        offset = (log or {}).get(condition)
        set_scale(axes, "xy", offset, 5)
        tied = rows.groupby("method")["truth"].size().max() > 2 * rows["truth"].nunique() > 2
        placed = _spread_ties(rows, offset) if tied else rows
        for method, runs in placed.groupby("method", sort=False):
            _draw_runs(axes, runs, label(method), look[method])
        _mark_runs(axes, placed, ~rows["truth"].between(rows["lower"], rows["upper"]))
        ends = [rows["truth"].min(), rows["truth"].max()]
        axes.plot(ends, ends, color="black", linewidth=0.8, linestyle="--", label="estimate = truth")
        axes.set(title=label(condition), xlabel="truth (ties set apart)" if tied else "truth")
    figure.supylabel("estimate and interval")
    return finish(figure, title)


def set_scale(axes: Axes, which: str, offset: float | None, ticks: int) -> None:
    """With a zero control, a log axis turns linear below the offset."""
    for name in which:
        axis, scale = getattr(axes, f"{name}axis"), getattr(axes, f"set_{name}scale")
        if offset is None:
            axis.get_major_locator().set_params(nbins=ticks)
            continue
        if offset:
            scale("symlog", linthresh=offset, linscale=0.4)
        else:
            scale("log")
            axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.2)))
        axis.get_major_locator().set_params(numticks=ticks)
        axis.set_major_formatter("{x:g}")


def _spread_ties(rows: pd.DataFrame, offset: float | None) -> pd.DataFrame:
    """A designed study repeats its levels, where one run's interval would hide the others'."""
    truth = to_scale(rows["truth"], offset)
    levels, ties = np.unique(truth), truth.groupby(truth)
    width = np.clip(0.7 * np.diff(levels).min(), 0.02 * np.ptp(levels), 0.12 * np.ptp(levels))
    moved = truth + width * ((ties.cumcount() + 0.5) / ties.transform("size") - 0.5)
    return rows.assign(truth=from_scale(moved, offset))


def _draw_runs(axes: Axes, runs: pd.DataFrame, name: str, look: dict) -> None:
    """Marks shrink and fade as runs multiply, so that a thousand still read."""
    weight = min(1.0, (40 / len(runs)) ** 0.5)
    axes.vlines(runs["truth"], runs["lower"], runs["upper"], look["color"], linewidth=0.9, alpha=0.4 * weight)
    size = 1 + 3 * weight
    axes.plot(runs["truth"], runs["estimate"], linestyle="", markersize=size, mew=0, label=name, **look)


def _mark_runs(axes: Axes, runs: pd.DataFrame, missed: pd.Series) -> None:
    if len(misses := runs[missed]):
        ends = misses["truth"], misses["lower"], misses["upper"]
        axes.vlines(*ends, ALARM, linewidth=1.1, label="interval misses the truth")
    if "flagged" in runs and len(flagged := runs[runs["flagged"]]):
        ring: dict = {
            "marker": "o",
            "markersize": 7,
            "mfc": "none",
            "mec": "black",
            "mew": 0.8,
            "linestyle": "",
        }
        axes.plot(flagged["truth"], flagged["estimate"], label="failed a check", **ring)


@styled()
def plot_errors(metrics: pd.DataFrame, level: float | None = None, title: str | None = None) -> Figure:
    """Each method's error by condition, beside guessing the mean; with `level`, its coverage as well.

    `metrics` has the columns method, condition, rmse_over_sd, baseline_rmse_over_sd and coverage. Error bars
    are drawn from any columns such as coverage_lower and coverage_upper.

    >>> row = dict(method="joint", condition="x1", rmse_over_sd=0.4, baseline_rmse_over_sd=1.0)
    >>> len(plot_errors(pd.DataFrame([row])).axes)
    1
    """
    scores = ["rmse_over_sd"] if level is None else ["rmse_over_sd", "coverage"]
    metrics = checked(metrics, "method", "condition", "baseline_rmse_over_sd", *scores)
    metrics = metrics.dropna(subset="rmse_over_sd")
    look, conditions = looks(metrics["method"]), pd.Index(metrics["condition"].unique())
    lines = max((label(name).count("\n") + 1 for name in conditions), default=1)
    height = 0.9 + len(conditions) * max(0.18 + 0.05 * len(look), 0.16 * lines)
    figure, grid = panels(len(scores), width=3.9, height=height)
    for axes, score in zip(grid, scores, strict=True):
        for place, (method, rows) in enumerate(metrics.groupby("method", sort=False)):
            heights = conditions.get_indexer(rows["condition"]) + 0.7 * ((place + 0.5) / len(look) - 0.5)
            axes.plot(rows[score], heights, linestyle="", ms=5, label=label(method), **look[method])
            if f"{score}_lower" in rows:
                ends = rows[f"{score}_lower"], rows[f"{score}_upper"]
                axes.hlines(heights, *ends, look[method]["color"], linewidth=1)
        axes.set_yticks(range(len(conditions)), [label(name) for name in conditions])
        axes.set_ylim(max(len(conditions), 1) - 0.5, -0.5)
        for row in range(1, len(conditions), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", zorder=0)
    guess = metrics.groupby("condition", sort=False)["baseline_rmse_over_sd"].mean().to_numpy()
    places = np.arange(len(conditions))
    grid[0].vlines(guess, places - 0.42, places + 0.42, GREY, lw=2, zorder=1, label="guessing the mean")
    grid[0].set_xlabel("error, in SDs of the condition")
    grid[0].set_xlim(0, 1.05 * grid[0].get_xlim()[1])
    if level is not None:
        grid[1].axvline(level, color="black", linewidth=0.8, linestyle="--", label=percent(level))
        grid[1].set_xlim(min(0.5, grid[1].get_xlim()[0]), 1.02)
        grid[1].set_xlabel("share of intervals that hold the truth")
        grid[1].tick_params(labelleft=False)
    return finish(figure, title)


@styled()
def plot_probabilities(probabilities: pd.DataFrame, title: str | None = None) -> Figure:
    """The probability that each run's true level was given, in rising order, a panel a condition.

    `probabilities` has the columns run, method, condition, level, probability and truth.

    >>> rows = dict(run="R1", method="joint", condition="feed", level=["a", "b"], probability=[0.8, 0.2])
    >>> plot_probabilities(pd.DataFrame(rows).assign(truth="a")).axes[0].get_title()
    'feed'
    """
    probabilities = checked(probabilities, "run", "method", "condition", "level", "probability", "truth")
    right = probabilities["level"].astype(str) == probabilities["truth"].astype(str)
    # Summing, where selecting would drop it, gives zero to a true level that training never saw.
    probabilities = probabilities.assign(probability=probabilities["probability"].where(right, 0))
    look = looks(probabilities["method"])
    conditions = probabilities.groupby("condition", sort=False)
    figure, grid = panels(conditions.ngroups)
    for axes, (condition, rows) in zip(grid, conditions, strict=True):
        for method, runs in rows.groupby("method", sort=False):
            given = np.sort(runs.groupby("run")["probability"].sum())
            axes.plot(np.arange(len(given)) + 1, given, ms=3, lw=0.8, label=label(method), **look[method])
        axes.axhline(1 / rows["level"].nunique(), color=GREY, linestyle="--", lw=0.8, label="even odds")
        axes.set(title=label(condition), ylim=(-0.03, 1.03), xlabel="runs, from worst to best")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supylabel("probability of the true level")
    return finish(figure, title)


@styled()
def plot_posterior(
    draws: pd.DataFrame,
    prior_draws: pd.DataFrame,
    level: float = 0.95,
    title: str | None = None,
    log: Scales = None,
) -> Figure:
    """A sample's posterior against its prior, a panel a condition; both tables have a column a condition.

    `log` has the conditions to draw on a log scale, as `Posterior.log` does.

    >>> prior = pd.DataFrame({"x1": np.linspace(0, 1, 500)})
    >>> plot_posterior(prior / 4, prior).axes[0].get_title()
    'x1'
    """
    prior_draws = checked(prior_draws, *draws.columns)
    figure, grid = panels(draws.shape[1], height=1.9)
    for axes, (name, column) in zip(grid, draws.items(), strict=True):
        after, before = column.dropna(), prior_draws[name].dropna()
        if pd.api.types.is_numeric_dtype(after):
            _draw_densities(axes, after.to_numpy(float), before.to_numpy(float), level, (log or {}).get(name))
        else:
            _draw_levels(axes, after, before)
        axes.set_title(label(name))
    return finish(figure, title)


def _draw_densities(
    axes: Axes, after: np.ndarray, before: np.ndarray, level: float, offset: float | None
) -> None:
    """Each has its own bins, so that a narrow posterior keeps its shape."""
    set_scale(axes, "x", offset, 4)
    axes.stairs(*_density(before, offset), fill=True, color=LIGHT_GREY, label="prior")
    axes.stairs(*_density(before, offset), color=GREY, linewidth=0.8, zorder=2)
    heights, edges = _density(after, offset)
    axes.stairs(heights, edges, fill=True, color=COLORS[0], alpha=0.6, label="posterior")
    below = -0.08 * heights.max()
    estimate, *interval = estimate_and_interval(after, level, offset)
    axes.plot(interval, [below, below], color="black", linewidth=1.5, label=f"{percent(level)} interval")
    axes.plot(estimate, below, "o", color="black", markersize=5, label="estimate")
    axes.set_ylim(bottom=2 * below)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _density(draws: np.ndarray, offset: float | None) -> tuple[np.ndarray, np.ndarray]:
    scaled = to_scale(draws, offset)
    ends = np.quantile(scaled, [0.005, 0.995])  # a few far draws must not squeeze the rest
    heights, edges = np.histogram(scaled, bins=30, range=(ends[0], ends[1]), density=True)
    return heights, from_scale(edges, offset)


def _draw_levels(axes: Axes, after: pd.Series, before: pd.Series) -> None:
    prior = before.astype(str).value_counts(normalize=True)
    posterior = after.astype(str).value_counts(normalize=True)
    levels = sorted({*prior.index, *posterior.index})
    if after.dtype == "category":  # keep the order of its levels
        levels = list(dict.fromkeys([*map(str, after.cat.categories), *levels]))
    places = range(len(levels))
    axes.barh(places, prior.reindex(levels, fill_value=0), 0.8, color=LIGHT_GREY, label="prior")
    shares = posterior.reindex(levels, fill_value=0)
    axes.barh(places, shares, 0.45, color=COLORS[0], alpha=0.6, label="posterior")
    axes.set_yticks(places, [label(name, 14) for name in levels], fontsize=min(8, 80 / len(levels)))
    axes.set(xlim=(0, 1), xlabel="probability")
    axes.invert_yaxis()


def checked(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The table, if it has rows and these columns."""
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"this figure needs the column {missing[0]!r}, which the table lacks")
    if table.empty:
        raise InputError("this figure has nothing to draw: the table is empty")
    return with_sample_sizes(table).reset_index(drop=True) if "method" in columns else table


def with_sample_sizes(table: pd.DataFrame, column: str = "particles") -> pd.DataFrame:
    """Where samples were cut down to several sizes, each size counts as a method of its own."""
    if column not in table:
        return table
    method = table["method"].astype(str) + ", " + table[column].astype(str) + " particles"
    return table.assign(method=method).drop(columns=column)
