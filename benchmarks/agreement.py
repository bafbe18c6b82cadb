"""Whether two devices agree: to rounding where the draws are fixed, and else to Monte Carlo error."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

import jaxbass
from benchmarks.setting import Setting
from benchmarks.table import Row
from jaxbass import runtime

LARGEST_GAP = 5  # standard errors
# Relative to the predictions' size. Single precision would be a thousand times worse.
LARGEST_DIFFERENCE = 1e-10
SEEDS = range(4)
UNKNOWN = ["x1", "x2"]


@cache
def _study() -> "jaxbass.Study":
    table = jaxbass.simulate(runs=24, particles=24, run_effect=0.3)
    return jaxbass.Study(table, conditions=["feed", *UNKNOWN])


def _surface(seed: int, **options: Any) -> tuple["jaxbass.Surface", np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.random((200, 3))
    y = abs(x[:, 0] - 0.5) + x[:, 1] * x[:, 2] + 0.05 * rng.normal(size=len(x))
    return jaxbass.fit(x, y, seed=seed, chains=3, iterations=2000, **options), x[:20]


def fitted(seed: int, **options: Any) -> np.ndarray:
    surface, points = _surface(seed, **options)
    draws = surface.predict(points)
    return np.concatenate([draws.mean(0), draws.std(0), [surface.noise_sd.mean()]])


def calibrated(method: str, seed: int) -> np.ndarray:
    study = _study()
    emulator = jaxbass.train(study.subset(study.design.index[4:]), method, seed=seed, components=3)
    draws = [emulator.calibrate(sample, seed=seed).draws[UNKNOWN] for sample in study.particles[:4]]
    return np.ravel([[each.mean(), each.std()] for each in draws] / study.design[UNKNOWN].std().to_numpy())


def evaluated(method: str, seed: int, **options: Any) -> np.ndarray:
    study = _study()
    options = {"components": 2, "iterations": 1500} | options
    groups = {run: i % 2 for i, run in enumerate(study.design.index)}  # the same folds for every seed
    found = jaxbass.evaluate(study, method, known=["feed"], groups=groups, seed=seed, **options).predictions
    scale = found.condition.map(study.design[UNKNOWN].std()).astype(float)
    return np.concatenate([found.estimate / scale, (found.upper - found.lower) / 4 / scale])


# Each gives a vector of answers, on one scale, from a seed.
CASES: dict[str, Callable[[int], np.ndarray]] = {
    "`fit`": fitted,
    "`train` and `calibrate` by joint": partial(calibrated, "joint"),
    "`train` and `calibrate` by particle": partial(calibrated, "particle"),
    "`evaluate` by joint": partial(evaluated, "joint"),
    "`evaluate` by particle": partial(evaluated, "particle", steps=200),
}


def answers(case: str, device: str) -> np.ndarray:
    with runtime.using(device):
        return np.array([CASES[case](seed) for seed in SEEDS])


def gap(reference: np.ndarray, other: np.ndarray) -> float:
    """The largest difference between the means of two [seed, answer] arrays, in standard errors.

    Only the reference sets the error, so that noise cannot excuse the other. A few seeds tell a variance
    poorly, so none is taken to be below the average.
    """
    variance = reference.var(0, ddof=1)
    error = np.sqrt(np.maximum(variance, variance.mean()) * (1 / len(reference) + 1 / len(other)))
    return float(np.max(np.abs(other.mean(0) - reference.mean(0)) / error))


def prediction_difference(device: str) -> float:
    with runtime.using("cpu"):
        surface, points = _surface(0)
    reference, other = (surface.predict(points, device=each) for each in ("cpu", device))
    return float(np.abs(other - reference).max() / np.abs(reference).max())


def compare(device: str) -> Iterator[Row]:
    """Compiling takes most of the time, so the cases run side by side where there are cores for it."""
    with ThreadPoolExecutor(max(1, runtime.cores() // 2)) as pool:
        found = {
            (case, on): pool.submit(answers, case, on)
            for on in dict.fromkeys([device, "cpu"])
            for case in CASES
        }
        for case in CASES:
            size = gap(found[case, "cpu"].result(), found[case, device].result())
            yield _check(case, size, LARGEST_GAP, "standard errors")
    yield _check(
        "`predict` from fixed draws", prediction_difference(device), LARGEST_DIFFERENCE, "of its size"
    )


def _check(case: str, size: float, most: float, unit: str) -> Row:
    held = size <= most
    provisos: dict[str, bool | None] = {f"within {most:g} {unit}": held}
    return Row(f"{case}, against the CPU", provisos=provisos, note=f"{size:.2g} {unit}", failed=not held)


def checks(setting: Setting) -> Iterator[Row]:
    return compare(setting.device)
