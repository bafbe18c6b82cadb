"""The kinds of panel that the experiments' figures are made of.

Scores are averaged over the numeric conditions shown. A mark is the mean over seeds, and its bar their range.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxbass import report

GREY = "#6B6B6B"
AXIS_LABELS = {
    "rmse_over_sd": "error (RMSE over SD)",
    "coverage": "coverage",
    "width_over_sd": "interval width over SD",
}


def dots(axes: Axes, table: pd.DataFrame, by: str, score: str, level: float = 0.95) -> None:
    """A band for each value of `by`, with a mark for each method."""
    table = table.dropna(subset=score)
    names = _bands(axes, table[by], _over_seeds(table, ["method", by], score), report.looks(table["method"]))
    if score != "coverage":
        guess, places = table.groupby(by)[f"baseline_{score}"].mean()[names], np.arange(len(names))
        axes.vlines(guess, places - 0.45, places + 0.45, GREY, lw=1.5, zorder=1, label="guessing the mean")
        axes.set_xlim(0, 1.04 * axes.get_xlim()[1])
    else:
        axes.axvline(level, color="black", lw=0.8, ls="--", label=f"{level:.0%}, as stated")
        axes.set_xlim(min(0.5, axes.get_xlim()[0]), 1.02)
    axes.set_xlabel(AXIS_LABELS[score])


def shares(axes: Axes, table: pd.DataFrame, by: str, share: str, label: str) -> None:
    """The same for a share of the samples, which has no baseline."""
    _bands(axes, table[by], _over_seeds(table, ["method", by], share), report.looks(table["method"]))
    axes.set(xlim=(0, 1), xlabel=label)


def gaps(axes: Axes, table: pd.DataFrame, by: str, looks: dict[str, dict[str, Any]]) -> None:
    """Paired differences with their 95% intervals. A mark is that of the method that is subtracted."""
    table = table[table["second"].isin(looks)]
    _bands(axes, table[by], table.set_index(["second", by])[["difference", "lower", "upper"]], looks)
    axes.axvline(0, color="black", lw=0.8)
    axes.set_xlabel(f"error of {table['first'].iloc[0]}\nminus the other's")


def lines(axes: Axes, table: pd.DataFrame, by: str, score: str, level: float = 0.95) -> None:
    """A line for each method, against the numbers in `by`."""
    looks = report.looks(table["method"])
    for method, rows in _over_seeds(table, ["method", by], score).groupby("method", sort=False):
        rows = rows.droplevel("method").sort_index()
        axes.plot(rows["mean"], ms=4, lw=1.3, label=method, **looks[method])
        axes.vlines(rows.index, rows["min"], rows["max"], looks[method]["color"], lw=1)
    if score == "coverage":
        axes.axhline(level, color="black", lw=0.8, ls="--", label=f"{level:.0%}, as stated")
    else:
        axes.plot(
            table.groupby(by)[f"baseline_{score}"].mean(), color=GREY, zorder=1, label="guessing the mean"
        )
    axes.set_ylim(0, 1.02 if score == "coverage" else 1.05 * axes.get_ylim()[1])
    axes.set_ylabel(AXIS_LABELS[score])
    axes.grid(axis="y")


def _over_seeds(table: pd.DataFrame, keys: list[str], score: str) -> pd.DataFrame:
    each_seed = table.groupby([*keys, "seed"], sort=False)[score].mean()
    return each_seed.groupby(keys, sort=False).agg(["mean", "min", "max"])


def _bands(axes: Axes, names: pd.Series, marks: pd.DataFrame, looks: dict[str, dict[str, Any]]) -> pd.Index:
    """`marks` has a middle, low and high value for each method and name."""
    order = pd.Index(names.unique())
    for place, (method, look) in enumerate(looks.items()):
        rows = marks[marks.index.get_level_values(0) == method].droplevel(0)
        middle, low, high = rows.to_numpy().T
        heights = order.get_indexer(rows.index) + 0.8 * ((place + 0.5) / len(looks) - 0.5)
        axes.plot(middle, heights, ls="", ms=4, label=report.label(method, 40), **look)
        axes.hlines(heights, low, high, look["color"], lw=1)
    axes.set_yticks(range(len(order)), [report.label(name, 16) for name in order])
    axes.set_ylim(len(order) - 0.5, -0.5)
    axes.tick_params(left=False, labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    for band in range(1, len(order), 2):
        axes.axhspan(band - 0.5, band + 0.5, color="#F3F3F3", zorder=0)
    return order
