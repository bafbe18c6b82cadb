"""Are blends noticed, and can their recipes be told? Particles of two held-out runs are mixed.

It counts the warnings for pure samples and for even blends of distant recipes, and scores `calibrate_blend`
on random pairs of runs against calibrating each part alone. Runs of the simulator seldom lie 4 SD apart, so
it also blends the furthest of many new runs. With --studies it runs on yeast and bubbles as well.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

import jaxbass
from experiments.public_studies import PUBLIC_STUDIES
from experiments.shared import Setting, Source, Tables, Trial, main
from jaxbass.calibration.inference import calibrate_many
from jaxbass.calibration.wording import seems_blended

FOLDS, LEVEL, PARTICLES = 4, 0.9, 500
TOLD = 0.7  # a condition can be told if pure samples' error is under this many SDs
DISTANT = 1.5  # recipes are distant if they differ by this many SDs in a condition that can be told
APART = 4  # parts lie apart if their means differ by this many SDs of their particles
SHARES = (0.5, 0.6, 0.7, 0.8)
# The blends that are checked, and taken apart, in each fold; then the new runs, and their blends.
SIZES = {"checked": 50, "unmixed": 12, "new_runs": 1000, "furthest": 16}
QUICK_SIZES = {"checked": 4, "unmixed": 1, "new_runs": 20, "furthest": 1}
SHORTLIST = 5000  # pairs whose means lie furthest apart, before their spreads are allowed for

Moments = tuple[np.ndarray, np.ndarray]  # a mean and a covariance


def trials(setting: Setting) -> Iterator[Trial]:
    sources = [
        (seed, source, "your study" if source.files else "simulated")
        for seed, source in setting.sources.items()
    ]
    for name in ("yeast", "bubbles") if setting.studies else ():
        public = PUBLIC_STUDIES[name]
        if (file := setting.studies / public.file).exists():
            source = Source((str(file),), {"conditions": list(public.conditions)})
            sources.append((min(setting.sources), source, name))
    for seed, source, name in sources:
        sizes = (QUICK_SIZES if setting.quick else SIZES) | ({"furthest": 0} if source.files else {})
        yield setting.trial(seed, source, {"study": name}, work=try_blends, known=[], folds=FOLDS, **sizes)


class Bench(NamedTuple):
    """An emulator, and runs that it has not seen."""

    emulator: jaxbass.Emulator
    runs: dict[str, np.ndarray]
    design: pd.DataFrame  # their numeric conditions
    rng: np.random.Generator
    device: str | None

    def taken(self, run: str, count: float) -> np.ndarray:
        return self.rng.permutation(self.runs[run])[: round(count)]

    def pairs(self, fewest: float) -> list[tuple[str, str]]:
        """All pairs of runs that have enough particles, in random order."""
        large = [run for run, particles in self.runs.items() if len(particles) >= fewest]
        pairs = list(combinations(self.rng.permutation(large), 2))
        return [pairs[i] for i in self.rng.permutation(len(pairs))]

    def calibrated(self, samples: list[np.ndarray]) -> list[jaxbass.Posterior]:
        if not (count := len(samples)):
            return []
        emulators, seeds = [self.emulator] * count, range(count)
        return calibrate_many(emulators, samples, [None] * count, seeds=seeds, device=self.device)

    def moments(self, run: str) -> Moments:
        """Of a run's particles as normal scores, scaled so that a typical run's have unit covariance."""
        placed = self.emulator.model.summariser.coordinates.of(self.emulator.curves(self.runs[run]))
        return placed.mean(0), np.atleast_2d(np.cov(placed.T))


def _gap(first: Moments, second: Moments) -> float:
    """The Mahalanobis distance between two runs' means, by their particles' pooled covariance."""
    between = first[0] - second[0]
    return float(between @ np.linalg.lstsq((first[1] + second[1]) / 2, between)[0]) ** 0.5


def try_blends(study: jaxbass.Study, seed: int, folds: int, device: str | None, **options: Any) -> Any:
    rng, sd = np.random.default_rng(seed), study.design.select_dtypes("number").std()
    size = min(options.get("particles") or PARTICLES, int(np.median(list(map(len, study.particles)))))

    def bench(training: jaxbass.Study, new: jaxbass.Study) -> Bench:
        emulator = jaxbass.train(training, seed=seed, forward=options.get("forward"), device=device)
        emulator.measure_record = None  # it would train four more, and its warnings are not of one sample
        runs = dict(zip(new.design.index, new.particles, strict=True))
        return Bench(emulator, runs, new.design[sd.index], rng, device)

    names = study.design.index
    held_out = np.array_split(rng.permutation(names), folds)
    benches = [bench(study.subset(names.drop(runs)), study.subset(runs)) for runs in held_out]
    pure = [each.calibrated([each.taken(run, size) for run in each.runs]) for each in benches]
    estimates = pd.DataFrame([each.summary()["estimate"] for fold in pure for each in fold])
    errors = (
        estimates.set_axis(np.concatenate([list(each.runs) for each in benches])) - study.design[sd.index]
    ) / sd
    errors = (errors**2).mean() ** 0.5
    told = errors.index[errors <= max(TOLD, errors.min())]
    rows = [_warnings("pure", fold) for fold in pure]
    for each in benches:
        scaled = each.design[told] / sd[told]
        pairs = [
            (a, b) for a, b in each.pairs(size / 2) if (scaled.loc[a] - scaled.loc[b]).abs().max() > DISTANT
        ]
        even = [
            np.vstack([each.taken(run, size / 2) for run in pair]) for pair in pairs[: options["checked"]]
        ]
        rows.append(_warnings("even blend of distant recipes", each.calibrated(even)))
        rows += _unmixed("random", each, each.pairs(max(SHARES) * size)[: options["unmixed"]], size, sd)
    if options["furthest"]:
        table = jaxbass.simulate(seed + 100, surfaces=seed, runs=options["new_runs"], particles=size)
        new = bench(study, jaxbass.Study(table, conditions=study.conditions, features=study.features))
        rows += _unmixed("furthest", new, _furthest(new)[: options["furthest"]], size, sd)
    found = pd.concat(rows, ignore_index=True)
    return found.assign(told=found["condition"].isin(told))


def _warnings(sample: str, posteriors: list[jaxbass.Posterior]) -> pd.DataFrame:
    rows = [(sample, bool(each.warnings), seems_blended(each.diagnostics)) for each in posteriors]
    columns = ["sample", "warned", "said_to_be_a_blend"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[1:], float))


def _furthest(bench: Bench) -> list[tuple[str, str]]:
    """Pairs whose particles lie furthest apart, with no run in more than two of them."""
    moments, pairs = {run: bench.moments(run) for run in bench.runs}, list(combinations(bench.runs, 2))
    far = [pairs[i] for i in np.argsort(-pdist([mean for mean, _ in moments.values()]))[:SHORTLIST]]
    chosen: list[tuple[str, str]] = []
    used: Counter[str] = Counter()
    for pair in sorted(far, key=lambda pair: -_gap(*map(moments.__getitem__, pair))):
        if max(used[run] for run in pair) < 2:
            used.update(pair)
            chosen.append(pair)
    return chosen


def _unmixed(
    kind: str, bench: Bench, pairs: list[tuple[str, str]], size: int, sd: pd.Series
) -> Iterator[pd.DataFrame]:
    """A row for each blend, part and numeric condition."""
    for number, pair in enumerate(pairs):
        share, truths = SHARES[number % len(SHARES)], [bench.design.loc[run] for run in pair]
        parts = [bench.taken(pair[0], share * size), bench.taken(pair[1], (1 - share) * size)]
        blend = bench.emulator.calibrate_blend(np.vstack(parts), seed=number, device=bench.device)
        found, (_, lower, upper) = [each.summary(LEVEL) for each in blend.parts], blend.share_summary(LEVEL)
        if share == 0.5:  # neither part is the larger, so the answers are matched with the nearer recipes
            estimates = np.array([each["estimate"].reindex(sd.index) / sd for each in found])
            gaps = [
                np.nansum((each - np.array(truths) / sd.to_numpy()) ** 2)
                for each in (estimates, estimates[::-1])
            ]
            found = found[::-1] if gaps[1] < gaps[0] else found
        about = {
            "pairs": kind,
            "apart": _gap(*map(bench.moments, pair)) >= APART,
            "share_covered": float(lower <= share <= upper),
        }
        about |= {"share_width": upper - lower, "warned": float(bool(blend.warnings))}
        for part, truth, own, alone in zip(
            ("larger", "smaller"), truths, found, bench.calibrated(parts), strict=True
        ):
            truth = truth[own.index].dropna()
            own = own.loc[truth.index]
            scores = {
                "coverage": truth.between(own["lower"], own["upper"]).astype(float),
                "error": (own["estimate"] - truth) / sd,
                "error_alone": (alone.summary()["estimate"] - truth) / sd,
            }
            yield pd.DataFrame(scores).dropna().reset_index(names="condition").assign(part=part, **about)


def table_names(setting: Setting) -> list[str]:
    return ["blends", "blends_parts"]


def tables(rows: pd.DataFrame) -> Tables:
    checked = rows.groupby(["study", "seed", "sample"], sort=False)
    warnings = checked[["warned", "said_to_be_a_blend"]].mean().assign(samples=checked.size())
    parts, keys = rows.dropna(subset="part"), ["study", "pairs", "apart", "part"]
    every, told = parts.groupby(keys), parts[parts["told"]].groupby(keys)
    errors = told[["error", "error_alone"]].agg(lambda errors: np.sqrt(np.mean(errors**2)))
    scores = every[["coverage", "share_covered", "share_width", "warned"]].mean()
    scores.insert(0, "blends", every["condition"].agg(lambda names: names.value_counts().max()))
    scores.insert(2, "coverage_of_told", told["coverage"].mean())
    return {"blends": warnings.reset_index(), "blends_parts": scores.join(errors).reset_index()}


if __name__ == "__main__":
    main("blends")
