"""Samples that were measured otherwise than their study: `python -m benchmarks.measurement`.

A feature is doubled, features are missing, the instrument reads large, or errors have an unknown size. Every
sample is a run that its emulator never saw, all conditions are inferred, and intervals are at 90%.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd

import jaxbass
from benchmarks.validation import LEVEL, Row, simulated
from experiments.public_studies import PUBLIC_STUDIES

GAIN = 1.15
HELD_OUT = 40  # runs of each study, or a quarter of them if that is fewer
ERROR_SIZES = (0.02, 0.5)  # in SDs of each output; a simulated size is uniform in the logarithm between them


class Split(NamedTuple):
    """An emulator, its study, and runs that it never saw."""

    emulator: Any
    training: Any
    testing: Any
    seed: int

    def run(self, place: int) -> pd.DataFrame:
        return pd.DataFrame(self.testing.particles[place], columns=self.testing.features)

    def score(self, case: str, place: int, sample: pd.DataFrame, **options: Any) -> Row:
        posterior = self.emulator.calibrate(sample, **options)
        summary = posterior.summary(LEVEL)
        truth = self.testing.design.iloc[place][summary.index].astype(float)
        sd = self.training.design[summary.index].std()
        return {
            "case": case,
            "coverage": truth.between(summary["lower"], summary["upper"]).mean(),
            "squared error": (((summary["estimate"] - truth) / sd) ** 2).mean(),
            "width": ((summary["upper"] - summary["lower"]) / sd).mean(),
            "flagged": not posterior.diagnostics["resembles_study"],
            "posterior": posterior,
        }


def split(name: str, folder: Path | None, seed: int) -> Split:
    if name == "simulated":
        training, testing = simulated(seed), simulated(seed + 100, runs=HELD_OUT, surfaces=seed)
    else:
        study = PUBLIC_STUDIES[name].read(folder or "")
        runs = list(np.random.default_rng(seed).permutation(study.design.index))
        count = min(HELD_OUT, len(runs) // 4)
        training, testing = study.subset(runs[count:]), study.subset(runs[:count])
    return Split(_trained(training), training, testing, seed)


def _trained(study: Any) -> Any:
    emulator = jaxbass.train(study)
    emulator.measure_record = None  # no score here depends on it
    return emulator


def unaltered(data: Split, place: int, rng: np.random.Generator) -> Iterator[Row]:
    yield data.score("as measured", place, data.run(place))


def doubled(data: Split, place: int, rng: np.random.Generator) -> Iterator[Row]:
    sample, features = data.run(place), data.testing.features
    for feature in rng.permutation(features)[:2]:
        row = data.score("one feature doubled", place, sample.assign(**{feature: 2 * sample[feature]}))
        posterior = row["posterior"]
        misfit = posterior.explanation["misfit"]
        row["named first"] = misfit.abs().idxmax() == feature and misfit[feature] > 0
        if row["flagged"]:
            row["in the warning"] = f"fault: {feature} (" in posterior.warnings[0]
        yield row


def lacking(data: Split, place: int, rng: np.random.Generator) -> Iterator[Row]:
    """Eight runs in a row lack the same features, since each new set costs a training."""
    features = data.testing.features
    order = np.random.default_rng([data.seed, place // 8]).permutation(features)
    for count in sorted({max(1, round(0.15 * len(features))), len(features) // 2}):
        sample = data.run(place).drop(columns=order[:count])
        yield data.score(f"{count} of {len(features)} features missing", place, sample)


def instrument(data: Split, place: int, rng: np.random.Generator) -> Iterator[Row]:
    """Each sample gets a reference of its own, since all samples would share one reference's luck."""
    sample, design = data.run(place), data.testing.design
    other = (place + 1) % len(design)
    reference, known = data.run(other), design.iloc[other].to_dict()
    yield data.score("15% large, no reference", place, GAIN * sample)
    yield data.score(
        "15% large, reference of known conditions", place, GAIN * sample, reference=(GAIN * reference, known)
    )
    offset = pd.Series(0.5 * np.concatenate(data.training.particles).std(0), data.training.features)
    yield data.score(
        "0.5 SD high, reference of known conditions",
        place,
        sample + offset,
        reference=(reference + offset, known),
    )
    # The run is measured again on particles other than those that the emulator keeps of it.
    run = rng.choice([at for at, each in enumerate(data.training.particles) if len(each) >= 400])
    particles, kept = data.training.particles[run], data.emulator.kept.particles
    again = particles[~np.isin(particles.sum(1), kept.values.sum(1))]
    reference = GAIN * again, data.training.design.index[run]
    yield data.score("15% large, a run measured again", place, GAIN * sample, reference=reference)


def with_errors(data: Split, place: int, rng: np.random.Generator) -> Iterator[Row]:
    """Independent errors and a wave along each curve of four points. The wave is not the model's own kind."""
    sample, sds = data.run(place), np.concatenate(data.training.particles).std(0)
    yield data.score("no error, inferred", place, sample, error="infer")
    curves = len(sds) // 4
    for units, scale in {"each output's SD": sds, "one unit": np.median(sds)}.items():
        sizes = np.exp(rng.uniform(*np.log(ERROR_SIZES), 2))
        turns, phases = rng.uniform(0, 1, (2, curves, 1))
        wave = np.sqrt(2) * np.sin(np.pi * turns * np.linspace(0, 1, 4) + 2 * np.pi * phases).ravel()
        noisy = sample + scale * (sizes[0] * rng.normal(size=len(sds)) + sizes[1] * wave)
        yield data.score(f"errors in {units}, ignored", place, noisy)
        row = data.score(f"errors in {units}, inferred", place, noisy, error="infer")
        found = row["posterior"].diagnostics
        if np.ndim(scale):
            held = [
                found[f"{name}_lower"] <= size <= found[f"{name}_upper"]
                for name, size in zip(["error", "discrepancy"], sizes, strict=True)
            ]
            row["sizes covered"] = np.mean(held)
        yield row


Trial = Callable[[Split, int, np.random.Generator], Iterator[Row]]
OF_PARTICLES: list[Trial] = [unaltered, doubled, lacking, instrument]
TRIALS = dict.fromkeys(["simulated", "yeast", "bubbles"], OF_PARTICLES) | {"al5083": [unaltered, with_errors]}


def measure(data: Split, trials: list[Trial]) -> Iterator[Row]:
    for number, trial in enumerate(trials):
        run = partial(trial, data, rng=np.random.default_rng([data.seed, number]))
        for place in range(len(data.testing.design)):
            yield from (
                {key: value for key, value in row.items() if key != "posterior"} for row in run(place)
            )


def table(rows: list[Row]) -> pd.DataFrame:
    cases = pd.DataFrame(rows).set_index(["study", "case"]).astype(float).groupby(level=[0, 1], sort=False)
    means = cases.mean().assign(samples=cases.size())
    return means.assign(error=np.sqrt(means.pop("squared error")))


@click.command(help=__doc__)
@click.option("--studies", type=click.Path(exists=True, path_type=Path), help="The public studies' folder.")
@click.option("--seed", "seeds", multiple=True, default=[0, 1, 2], help="Repeat it for each split.")
def command(studies: Path | None, seeds: list[int]) -> None:
    for name in TRIALS if studies else ["simulated"]:
        rows = [
            {"study": name} | row
            for seed in seeds
            for row in measure(split(name, studies, seed), TRIALS[name])
        ]
        print(table(rows).to_string(float_format="{:.3f}".format, na_rep=""), end="\n\n", flush=True)
    if studies:
        emulator = _trained(PUBLIC_STUDIES["al5083"].read(studies))
        for error in (None, "infer"):
            print(emulator.calibrate(studies / "al5083_observed.csv", error=error), end="\n\n")


if __name__ == "__main__":
    command()
