"""Redraw every figure, as PNG and PDF, from the tables in a folder alone."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.shared import charts
from experiments.shared.command import RESULTS
from jaxbass import report

SCORES = list(charts.AXIS_LABELS)
AVERAGE = "(average)"
Read = Callable[[str], pd.DataFrame | None]
Figures = Iterator[tuple[str, Figure, str]]  # name, figure and title


def banded(table: pd.DataFrame, by: str, count: int) -> tuple[Figure, list[Axes]]:
    """Panels that are tall enough for a band of marks for each value of `by`."""
    height = 1 + table[by].nunique() * max(0.3, 0.08 * table["method"].nunique())
    return report.panels(count, width=2.8, height=height)


def leave_one_run_out(name: str, table: pd.DataFrame, read: Read) -> Figures:
    analyses = table.sort_values("runs", key=lambda runs: runs == "together", kind="stable")
    figure, grid = banded(table, "condition", table["runs"].nunique())
    for axes, (runs, rows) in zip(grid, analyses.groupby("runs", sort=False), strict=True):
        charts.dots(axes, rows, "condition", "rmse_over_sd")
        axes.set_title("all runs together" if runs == "together" else report.label(f"{runs} runs"))
        axes.set_xlim(0, 1.08 * max(table["rmse_over_sd"].max(), table["baseline_rmse_over_sd"].max()))
    yield name, figure, "Leaving one run out"
    if (predictions := read(f"{name}_predictions")) is not None:
        shown = predictions[
            (predictions["runs"] == "together") & (predictions["seed"] == table["seed"].min())
        ]
        yield f"{name}_predictions", report.plot_predictions(shown), "Estimates and 95% intervals"


def discrepancy(name: str, table: pd.DataFrame, read: Read) -> Figures:
    figure, grid = report.panels(3, width=2.8)
    for axes, score in zip(grid, SCORES, strict=True):
        charts.lines(axes, table, "run_effect", score)
        axes.set(xlabel="run-to-run effect", xticks=table["run_effect"].unique())
    yield name, figure, "As runs differ beyond their conditions"


def particle_size(name: str, table: pd.DataFrame, read: Read) -> Figures:
    figure, grid = banded(table, "sample", 3)
    for axes, score in zip(grid, SCORES, strict=True):
        charts.dots(axes, table, "sample", score, level=0.9)
    yield name, figure, "Samples biased in size"


def by_condition(title: str, name: str, table: pd.DataFrame, read: Read) -> Figures:
    figure, grid = banded(table, "condition", 3)
    for axes, score in zip(grid, SCORES, strict=True):
        charts.dots(axes, table, "condition", score)
    yield name, figure, title


def planning(name: str, table: pd.DataFrame, read: Read) -> Figures:
    sweeps = [("particles", "particles measured", table), ("runs", "training runs", read("planning_runs"))]
    for by, axis, rows in sweeps:
        if rows is None:
            continue
        figure, grid = report.panels(3, width=2.8)
        for axes, score in zip(grid, SCORES, strict=True):
            charts.lines(axes, rows, by, score)
            axes.set(xlabel=axis, xscale="log")
            axes.set_xticks(counts := rows[by].unique(), [f"{count:,.0f}" for count in counts])
            axes.minorticks_off()
        yield f"planning_{by}", figure, f"The worth of more {axis}"


def all_methods(name: str, table: pd.DataFrame, read: Read) -> Figures:
    figure, grid = banded(table, "study", 3)
    charts.dots(grid[0], table, "study", "rmse_over_sd")
    if (paired := read(f"{name}_differences")) is not None:
        charts.gaps(grid[1], paired[paired["condition"] == AVERAGE], "study", report.looks(table["method"]))
    charts.dots(grid[2], table, "study", "coverage")
    yield name, figure, "All methods and baselines"


def likelihood_ratios(name: str, table: pd.DataFrame, read: Read) -> Figures:
    if (curves := read(f"{name}_tippett")) is not None:
        claims = curves["question"].map({"recipe": "this recipe", "pair": "one recipe for both"})
        titles = claims + " (" + curves["study"] + ")"
        yield name, report.plot_tippett(curves.assign(question=titles)), "Likelihood ratios"


def blends(name: str, table: pd.DataFrame, read: Read) -> Figures:
    table = table.rename(columns={"sample": "method"})
    figure, grid = banded(table, "study", 2)
    charts.shares(grid[0], table, "study", "warned", "share with any warning")
    charts.shares(grid[1], table, "study", "said_to_be_a_blend", "share said to be a blend")
    yield name, figure, "Noticing a blend"


DRAWERS: dict[str, Callable[[str, pd.DataFrame, Read], Figures]] = {
    "leave_one_run_out": leave_one_run_out,
    "discrepancy": discrepancy,
    "feed_first": partial(by_condition, "Ways to treat the feed"),
    "particle_size": particle_size,
    "curves": partial(by_condition, "What curves add"),
    "emulators": partial(by_condition, "Forward models"),
    "planning_particles": planning,
    "all_methods": all_methods,
    "public_studies": all_methods,
    "likelihood_ratios": likelihood_ratios,
    "blends": blends,
}


def _read(folder: Path, name: str) -> pd.DataFrame | None:
    path, text = folder / f"{name}.csv", dict.fromkeys(("condition", "method"), str)
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""]) if path.exists() else None


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=RESULTS)
@report.styled()
def main(folder: Path) -> None:
    tables = {name: table for name in DRAWERS if (table := _read(folder, name)) is not None}
    if not tables:
        raise click.ClickException(
            f"{folder} holds no experiment's tables; python -m experiments writes them."
        )
    for name, table in tables.items():
        mark = " (simulated)" if json.loads((folder / f"{name}.json").read_text())["simulated"] else ""
        numeric = table.dropna(subset=table.columns.intersection(["rmse_over_sd"]))
        for stem, figure, title in DRAWERS[name](name, numeric, partial(_read, folder)):
            figure.legends.clear()  # the library's own figures come finished
            report.save_figure(report.finish(figure, title + mark), folder / stem)
            click.echo(f"Drew {folder / stem}.png and .pdf")


if __name__ == "__main__":
    main(prog_name="scripts/figures")
