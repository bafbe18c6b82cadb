"""Figures that show whether intervals and likelihood ratios mean what they say."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxbass.report.figures import checked
from jaxbass.report.findings import QUESTIONS
from jaxbass.report.style import GREY, finish, label, looks, panels, styled


@styled()
def plot_coverage(coverage: pd.DataFrame, title: str | None = None) -> Figure:
    """How often each method's intervals held the truth, against the probability that they claimed.

    `coverage` has the columns method, level and coverage, as `Evaluation.coverage` does. With `lower` and
    `upper`, they are drawn as a band.

    >>> rows = pd.DataFrame({"method": "joint", "level": [0.5, 0.9], "coverage": [0.52, 0.88]})
    >>> plot_coverage(rows).axes[0].get_ylabel()
    'share that held the truth'
    """
    coverage = checked(coverage, "method", "level", "coverage")
    look, (figure, (axes,)) = looks(coverage["method"]), panels(1)
    for method, rows in coverage.groupby("method", sort=False):
        axes.plot(rows["level"], rows["coverage"], ms=4, lw=1, label=label(method), **look[method])
        if "lower" in rows:
            color = look[method]["color"]
            axes.fill_between(rows["level"], rows["lower"], rows["upper"], color=color, alpha=0.15, lw=0)
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8, linestyle="--", label="honest")
    axes.set(xlabel="probability of the intervals", ylabel="share that held the truth")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return finish(figure, title)


@styled()
def plot_tippett(ratios: pd.DataFrame, title: str | None = None) -> Figure:
    """The share of true claims, and of false ones, whose likelihood ratio reached each value.

    `ratios` has the columns method, question, same and log10_ratio, as `Evaluation.ratios` does.

    >>> rows = dict(method="joint", question="recipe", same=[True, False], log10_ratio=[1.0, -1.0])
    >>> plot_tippett(pd.DataFrame(rows)).axes[0].get_xlabel()
    'log10 likelihood ratio'
    """
    ratios = checked(ratios, "method", "question", "same", "log10_ratio")
    look, questions = looks(ratios["method"]), ratios.groupby("question", sort=False)
    figure, grid = panels(questions.ngroups, width=3.6)
    for axes, (question, cases) in zip(grid, questions, strict=True):
        reach = 1.05 * cases["log10_ratio"].abs().max()
        for (method, same), rows in cases.groupby(["method", "same"], sort=False):
            values = np.sort(rows["log10_ratio"])
            axes.step(
                [-reach, *values, reach],
                [*np.linspace(1, 0, len(values) + 1), 0],
                where="post",
                color=look[method]["color"],
                linestyle="-" if same else "--",
                label=label(f"{method}: {'true' if same else 'false'} claims", 40),
            )
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(
            title=label(f"Claim: {QUESTIONS.get(question, question)}", 40), xlabel="log10 likelihood ratio"
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    grid[0].set_ylabel("share with a ratio above this")
    return finish(figure, title)
