"""A simulated study at the scale of the paper's, for the demo, the tests and the experiments."""

import numpy as np
import pandas as pd

from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.simulation.truth import BOUNDS, TrueProcess

_SOLID_SHARE = 24 / 76
_PARTICLES = (81, 4_643)
_IMAGES = (5, 176)


def simulate(
    seed: int = 0,
    *,
    runs: int = 76,
    particles: int | tuple[int, int] | None = None,
    run_effect: float = 1.0,
    levels: int | None = None,
    surfaces: int | None = None,
    mixing: int | None = None,
    curves: bool = False,
) -> pd.DataFrame:
    """Simulate a study: a row a particle, with columns run, feed, x1 to x9, image, and the features.

    Args:
        seed: fixes the design, the run effects and the particles.
        runs: how many runs; 24 in every 76 have solid feed, and the rest solution.
        particles: a run's particles, as a count or a (fewest, most) range. By default 81 to 4,643.
        run_effect: scales how much runs differ beyond what their conditions explain. May be 0.
        levels: puts each condition on this many levels, bounds included. By default they fill the space.
        surfaces: fixes the true surfaces, and follows `seed` by default. Hold it and change `seed` for new
            runs of the same process.
        mixing: fixes how the features mix a particle's hidden traits, and follows `surfaces` by default.
        curves: adds each particle's outline (outline_00, ...) and texture profile (texture_00, ...).
            x3 acts on the outline and on nothing else.

    >>> simulate(runs=20, particles=10).shape
    (200, 32)
    """
    surfaces = seed if surfaces is None else surfaces
    fewest, most = _checked(seed, runs, particles, run_effect, levels, surfaces)
    mixing = surfaces if mixing is None else check_count("mixing", mixing, 0)
    # A stream for each part, so that changing one option leaves the other parts as they were.
    design_rng, size_rng, run_rng, particle_rng, curve_rng = np.random.default_rng([seed, 0]).spawn(5)
    process = TrueProcess(np.random.default_rng([surfaces, 1]), np.random.default_rng(mixing))
    unit, solid = _design(design_rng, runs, levels)
    sizes = _sizes(size_rng, runs, fewest, most)
    enforce("rows", sizes.sum(), "The simulated study")
    run = np.repeat(np.arange(runs), sizes)
    low, high = np.array(list(BOUNDS.values())).T
    columns = {
        "run": pd.Series([f"R{index + 1:0{max(2, len(str(runs)))}}" for index in range(runs)]).array[run],
        "feed": pd.Series(np.where(solid, "solid", "solution")).array[run],
        **dict(zip(BOUNDS, (low + unit * (high - low)).round(4)[run].T, strict=True)),
        "image": _images(size_rng, sizes),
    }
    measured = process.features(unit, solid, run, run_effect, run_rng, particle_rng)
    if curves:
        measured |= process.curves(unit, run, run_effect, curve_rng)
    return pd.DataFrame(columns | {name: values.round(5) for name, values in measured.items()})


def _checked(
    seed: int,
    runs: int,
    particles: int | tuple[int, int] | None,
    run_effect: float,
    levels: int | None,
    surfaces: int,
) -> tuple[int, int]:
    """Check every option, and return the fewest and most particles of a run."""
    ends = np.ravel(_PARTICLES if particles is None else particles).tolist()
    if len(ends) not in (1, 2):
        raise InputError(f"particles must be a count or a (fewest, most) range, not {particles!r}.")
    whole = [("seed", seed, 0), ("surfaces", surfaces, 0), ("runs", runs, 3), ("particles", ends[0], 1)]
    whole += [("the most particles", ends[-1], ends[0]), ("levels", 2 if levels is None else levels, 2)]
    for name, value, least in whole:
        check_count(name, value, least)
    if not 0 <= run_effect <= 100:
        raise InputError(f"run_effect must be from 0 to 100, not {run_effect!r}.")
    enforce("runs", runs, "The simulated study")
    return ends[0], ends[-1]


def _design(rng: np.random.Generator, runs: int, levels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """A Latin hypercube on the unit cube [run, condition], and which runs have solid feed."""
    ranks = np.array([rng.permutation(runs) for _ in BOUNDS]).T
    unit = (ranks + rng.random(ranks.shape)) / runs
    if levels is not None:
        unit = np.rint((ranks + 0.5) / runs * levels - 0.5) / (levels - 1)
    return unit, rng.permutation(runs) < round(_SOLID_SHARE * runs)


def _sizes(rng: np.random.Generator, runs: int, fewest: int, most: int) -> np.ndarray:
    """Log-normal counts, stretched to reach both ends."""
    score = rng.standard_normal(runs)
    return np.rint(fewest * (most / fewest) ** ((score - score.min()) / np.ptp(score))).astype(int)


def _images(rng: np.random.Generator, sizes: np.ndarray) -> np.ndarray:
    """Each particle's image within its run. Runs with more particles tend to have more images."""
    counts = np.exp(np.interp(np.log(sizes), np.log(_PARTICLES), np.log(_IMAGES)))
    room = np.minimum(counts / _IMAGES[0], _IMAGES[1] / counts)
    counts = np.minimum(np.rint(counts * room ** rng.uniform(-0.4, 0.4, len(sizes))), sizes).astype(int)
    return np.concatenate([1 + np.arange(n) * images // n for n, images in zip(sizes, counts, strict=True)])
