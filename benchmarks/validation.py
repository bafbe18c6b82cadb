"""Accuracy on the simulator and on public studies: `python -m benchmarks.validation`.

Every figure is from leaving one run out, or from runs that the emulator never saw, with 90% intervals.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import jaxbass
from experiments.pool import run_in_workers
from experiments.public_studies import PUBLIC_STUDIES
from jaxbass.calibration.inference import calibrate_many

NUMERIC = [f"x{i}" for i in range(1, 10)]
STRONG = ["x1", "x2", "x4"]
SEEDS, LEVEL = range(2), 0.9
WHOLE = 10**6

Row = dict[str, Any]


def simulated(source: int | Path, **knobs: Any) -> "jaxbass.Study":
    table = jaxbass.read_table(source) if isinstance(source, Path) else jaxbass.simulate(source, **knobs)
    return jaxbass.Study(table, conditions=["feed", *NUMERIC])


def scored(case: str, study: "jaxbass.Study", method: Any = "joint", **options: Any) -> list[Row]:
    """A row for each method, sample size and numeric condition."""
    known = [name for name in study.conditions if name == "feed"]
    result = jaxbass.evaluate(study, method, known=known, level=LEVEL, **options)
    rows = result.metrics.dropna(subset="rmse")
    sizes = rows.get("particles", pd.Series(WHOLE, rows.index))
    checks = result.diagnostics.assign(size=result.diagnostics.get("particles_asked", WHOLE))
    failed = (
        checks[["resembles_study", "converged"]].eq(False).groupby([checks["method"], checks["size"]]).mean()
    )
    failed = failed.loc[list(zip(rows["method"], sizes, strict=True))].to_numpy(float)
    return pd.DataFrame(
        {
            "case": [case if size == WHOLE else f"{case}, {size} particles" for size in sizes],
            "method": rows["method"],
            "condition": rows["condition"],
            "error": rows["rmse_over_sd"],
            "guess": rows["baseline_rmse_over_sd"],
            "coverage": rows["coverage"],
            "width": rows["width"] / rows["baseline_width"],
            "interval score": rows["interval_score"] / rows["baseline_interval_score"],
            "nothing learned": rows["nothing_learned"],
            "flagged": failed[:, 0],
            "unconverged": failed[:, 1],
        }
    ).to_dict("records")


def fresh(seed: int, method: Any, **options: Any) -> list[Row]:
    return scored("simulated", simulated(seed), method, **options)


def public(name: str, folder: Path) -> list[Row]:
    return scored(name, PUBLIC_STUDIES[name].read(folder), folds=PUBLIC_STUDIES[name].folds)


def from_file(path: Path, method: str) -> list[Row]:
    return scored(path.name.split(".")[0], simulated(path), method)


def _posteriors(emulator: Any, study: Any, seed: int = 0, alter: Callable = lambda run: run) -> list[Any]:
    samples, knowns = [alter(run) for run in study.particles], [{"feed": feed} for feed in study.design.feed]
    emulator.measure_record = None  # no score here depends on it
    return calibrate_many([emulator] * len(samples), samples, knowns, seeds=[seed] * len(samples))


def foreign(seed: int) -> list[Row]:
    """How often samples unlike the study are flagged."""
    emulator, rng = jaxbass.train(simulated(seed)), np.random.default_rng(seed)
    other = partial(simulated, seed + 100, runs=40)
    cases = {
        "another seed's world": (other(), lambda run: run),
        "other surfaces, same correlations": (other(mixing=seed), lambda run: run),
        "features permuted": (other(surfaces=seed), partial(rng.permuted, axis=0)),
    }
    return [
        {"case": case, "flagged": not posterior.diagnostics["resembles_study"]}
        for case, (study, alter) in cases.items()
        for posterior in _posteriors(emulator, study, alter=alter)
    ]


def stability(seed: int) -> list[Row]:
    """How far estimates move, in SDs of the condition."""
    training, testing = jaxbass.simulate(seed), jaxbass.simulate(seed + 100, runs=30, surfaces=seed)
    rng, features = np.random.default_rng(seed), simulated(seed).features

    def estimates(
        training: pd.DataFrame, testing: pd.DataFrame, seed: int = 0, extra: str = ""
    ) -> np.ndarray:
        named = [*features, *extra.split()]
        studies = [jaxbass.Study(each, "run", ["feed", *NUMERIC], named) for each in (training, testing)]
        posteriors = _posteriors(jaxbass.train(studies[0], seed=seed), studies[1], seed)
        return np.array(
            [each.summary()["estimate"] / studies[0].design[NUMERIC].std() for each in posteriors]
        )

    def wild(table: pd.DataFrame) -> pd.DataFrame:
        factors = np.where(
            rng.random((len(table), 1)) < 0.01, 10 ** rng.uniform(-2, 2, (len(table), len(features))), 1
        )
        return table.assign(**dict((table[features] * factors).items()))

    both, usual = (training, testing), estimates(training, testing)
    changed = {
        "a new seed": estimates(*both, seed=1),
        "1% wild particles in the sample": estimates(training, wild(testing)),
        "1% wild particles throughout": estimates(*map(wild, both)),
        "a duplicated feature": estimates(*(each.assign(copy=each.area) for each in both), extra="copy"),
        "a constant feature": estimates(*(each.assign(same=1.0) for each in both), extra="same"),
    }
    return [
        {"case": case, "moved": shift} for case, found in changed.items() for shift in (found - usual).ravel()
    ]


def jobs(studies: Path | None) -> Iterator[partial]:
    """The longest first. Files named sim_* in `studies` are taken to have the simulator's conditions."""
    files = sorted(studies.glob("sim_*")) if studies else []
    yield from (partial(public, name, studies) for name in reversed(PUBLIC_STUDIES) if studies)
    yield from (partial(fresh, seed, "joint", particles=[1, 5, 50, WHOLE]) for seed in SEEDS)
    yield from (partial(from_file, file, method) for method in ("particle", "joint") for file in files)
    yield from (partial(check, seed) for check in (stability, foreign) for seed in SEEDS)
    yield from (partial(fresh, seed, "ridge") for seed in SEEDS)


def tables(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Scores are averaged over seeds, then over conditions, unless a column says otherwise."""
    each = rows.dropna(subset="error").drop(columns="moved").groupby(["case", "method", "condition"]).mean()
    by_case = each.groupby(["case", "method"])
    strong = each[each.index.isin(STRONG, level="condition")].groupby(["case", "method"]).mean()
    yield by_case.mean().assign(
        **{
            "least coverage": by_case["coverage"].min(),
            "interval score": each["interval score"]
            .where(each["error"] < 0.7)
            .groupby(["case", "method"])
            .max(),
            "error x1 x2 x4": strong["error"],
            "nothing learned x1 x2 x4": strong["nothing learned"],
        }
    )
    yield rows[rows["error"].isna() & rows["flagged"].notna()].groupby("case")[["flagged"]].mean()
    moved = rows.dropna(subset="moved").groupby("case")["moved"]
    yield moved.agg(
        rms=lambda shift: np.sqrt(np.mean(shift**2)), over_a_fifth=lambda shift: np.mean(abs(shift) > 0.2)
    )


def main(studies: Path | None = None, workers: int = 1) -> None:
    planned = dict(enumerate(jobs(studies and Path(studies))))
    rows = pd.DataFrame([row for _, done in run_in_workers(planned, workers) for row in done.result()])
    for table in tables(rows.astype({"flagged": float})):
        print(table.to_string(float_format="{:.3f}".format, na_rep=""), end="\n\n")


@click.command(help=__doc__)
@click.option("--studies", type=click.Path(exists=True, path_type=Path), help="The public studies' folder.")
@click.option("--workers", default=1, help="Processes that share the work.")
def command(studies: Path | None, workers: int) -> None:
    main(studies, workers)


if __name__ == "__main__":
    command()
