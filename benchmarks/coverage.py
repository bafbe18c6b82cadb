"""Whether intervals hold on simulated studies of every size and kind: `python -m benchmarks.coverage`.

Each study trains one emulator at the defaults, which then calibrates new runs of the same process.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import click
import numpy as np
import pandas as pd

import jaxbass
from benchmarks.random_studies import RandomStudy
from experiments.pool import run_in_workers
from jaxbass.calibration.inference import calibrate_many
from jaxbass.evaluation import baselines
from jaxbass.evaluation.methods import BASELINES
from jaxbass.study.sample import Sample

LEVEL, SAMPLES = 0.9, 10
WELL_TOLD = 0.5  # an error on ordinary samples, in SDs, that is half of what guessing has
SLICES = {
    "runs": [7, 14, 30, 76, 200],
    "conditions": [0, 1, 4, 12],
    "features": [0, 3, 20, 100, 300],
    "particles": [0, 1, 10, 200, 5000],
}

Row = dict[str, Any]


def scored(
    process: RandomStudy, rivals: Sequence[str], record: bool = False, count: int = SAMPLES
) -> list[Row]:
    """A row for each sample and condition. With `record`, answers also warn of a bad track record."""
    table = process.study()
    study = jaxbass.Study(table, conditions=process.names, features=list(table.filter(regex=r"^f\d")))
    emulator = jaxbass.train(study, seed=process.seed)
    if not record:
        emulator.measure_record = None
    about = {name: getattr(process, name) for name in ("seed", "kind", "signal", *SLICES)}
    rows = []
    for unlike in [False, True][: 1 + process.has_unlike_samples]:
        runs = [run for _, run in process.samples(count, unlike).groupby("run")]
        samples = [Sample(run[study.features].to_numpy(), _images(run)) for run in runs]
        posteriors = calibrate_many([emulator] * count, samples, [None] * count, seeds=range(count))
        direct = {} if unlike else _direct_estimates(process, study, samples, rivals)
        for i, (run, posterior) in enumerate(zip(runs, posteriors, strict=True)):
            for name, (estimate, lower, upper) in posterior.summary(LEVEL).iterrows():
                truth = run[name].iloc[0]
                estimates = {"joint": process.on_its_scale(name, estimate)}
                estimates |= {rival: found[i][name] for rival, found in direct.items()}
                errors = {
                    method: (value - process.on_its_scale(name, truth)) / process.sd(name)
                    for method, value in estimates.items()
                }
                checks = {
                    "lower": lower,
                    "upper": upper,
                    "covered": lower - 1e-5 <= truth <= upper + 1e-5,
                    "warned": bool(posterior.warnings),
                    "why": "; ".join(warning[:40] for warning in posterior.warnings),
                    "learned": posterior.information.loc[name, "learned"],
                    "inert": process.is_inert(name),
                }
                rows.append(about | {"unlike": unlike, "sample": i, "condition": name} | checks | errors)
    return rows


def _images(run: pd.DataFrame) -> np.ndarray | None:
    return run["image"].to_numpy() - 1 if "image" in run else None


def _direct_estimates(
    process: RandomStudy, study: "jaxbass.Study", samples: list[Sample], rivals: Sequence[str]
) -> dict[str, list[pd.Series]]:
    """The baselines are told each condition's true scale, which `joint` has to find for itself."""
    scaled = study.subset(study.design.index)
    scaled.design = study.design.apply(lambda column: process.on_its_scale(column.name, column))
    scaled.stated_log = []
    summaries = baselines.summarise(study.particles, study.particles, [each.particles for each in samples])
    found = (baselines.predict_directly(rival, scaled, summaries, [{}] * len(samples), 0) for rival in rivals)
    return {
        rival: [each.draws.mean() for each in posteriors]
        for rival, posteriors in zip(rivals, found, strict=True)
    }


def by_slice(rows: pd.DataFrame) -> pd.DataFrame:
    """Ordinary samples' scores. Each study counts once, whatever its number of conditions.

    Where two conditions were never varied apart, every answer rightly warns. That kind's warnings show in
    its own row, and in no other.
    """
    rows = rows[~rows["unlike"]]
    methods = ["joint", *(name for name in BASELINES if name in rows)]
    errors = np.sqrt((rows[methods] ** 2).groupby([rows["seed"], rows["condition"]]).mean())
    each = rows.groupby("seed")
    studies = each[["kind", "signal", *SLICES]].first().join(each[["covered", "warned"]].mean())
    studies = studies.join(errors.groupby("seed").mean())
    groups = {"all": np.full(len(studies), ""), "kind": studies["kind"], "signal": studies["signal"]}
    groups |= {name: pd.cut(studies[name], edges) for name, edges in SLICES.items()}
    usual = studies.assign(warned=studies["warned"].mask(studies["kind"] == "never varied apart"))
    scores = {score: (score, "mean") for score in ["covered", "warned", *methods]}
    tables = {
        name: (studies if name == "kind" else usual)
        .groupby(labels, observed=True)
        .agg(studies=("covered", "size"), **scores)
        .rename(index=str)
        for name, labels in groups.items()
    }
    table = pd.concat(tables)
    return table.assign(ratio=table["joint"] / table[methods[1:]].min(axis=1))


def unlike_samples(rows: pd.DataFrame) -> pd.DataFrame:
    """How often the condition that makes a sample unlike the runs is missed, and missed with no warning."""
    rows = rows[rows["condition"] == np.where(rows["kind"] == "never varied apart", "x2", "x1")]
    errors = np.sqrt((rows["joint"] ** 2)[~rows["unlike"]].groupby(rows["seed"]).mean())
    rows = rows[rows["unlike"]]
    scores = rows.assign(missed=~rows["covered"], silently=~rows["covered"] & ~rows["warned"])
    scores["told"] = np.where(rows["seed"].map(errors) < WELL_TOLD, "well", "poorly")
    groups = [np.full(len(rows), "all"), "kind", "told", scores["kind"] + ", " + scores["told"]]
    shares = {name: (name, "mean") for name in ("missed", "warned", "silently")}
    return pd.concat(scores.groupby(each).agg(studies=("seed", "nunique"), **shares) for each in groups)


def inert_conditions(rows: pd.DataFrame) -> pd.DataFrame:
    """A condition that only follows another in the design is rightly learned, and so is left out."""
    rows = rows[~rows["unlike"] & rows["inert"] & (rows["kind"] != "never varied apart")]
    return rows.groupby(pd.cut(rows["runs"], SLICES["runs"]), observed=True)[["covered", "learned"]].mean()


@click.command(help=__doc__)
@click.option("--studies", default=312, help="How many; the kinds take turns.")
@click.option("--first-seed", default=0, help="The defaults were chosen on seeds from 1000 on.")
@click.option("--record-every", default=8, help="Every so many studies also get their track record.")
@click.option("--rivals", default="ridge,gp", help="Direct baselines; adding extra_trees doubles the time.")
@click.option("--fix", multiple=True, metavar="FIELD=VALUE", help="The same in all studies, as runs=30.")
@click.option("--workers", default=1, help="Processes that share the work.")
@click.option("--out", type=click.Path(), help="A CSV file for the rows.")
def main(
    studies: int,
    first_seed: int,
    record_every: int,
    rivals: str,
    fix: list[str],
    workers: int,
    out: str | None,
) -> None:
    seeds = range(first_seed, first_seed + studies)
    fixed = {name: int(text) if text.isdigit() else text for name, text in (each.split("=") for each in fix)}
    jobs = {
        seed: partial(
            scored, RandomStudy.drawn(seed, **fixed), rivals.split(","), record=seed % record_every == 0
        )
        for seed in seeds
    }
    found: list[Row] = []
    for _, done in run_in_workers(jobs, workers):
        found += done.result()
        if out:
            pd.DataFrame(found).to_csv(out, index=False)
    for table in (by_slice, unlike_samples, inert_conditions):
        print(table(pd.DataFrame(found)).to_string(float_format="{:.3f}".format), end="\n\n")


if __name__ == "__main__":
    main()
