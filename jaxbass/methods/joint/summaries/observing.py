"""A sample's summaries, and how noisy they are."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.moments import Moments, measure
from jaxbass.methods.joint.summaries.sample_noise import SampleNoise
from jaxbass.methods.joint.summaries.summariser import Summariser
from jaxbass.methods.protocol import Pairs, Unsized


class Observed(NamedTuple):
    """A sample's summaries: values = slope · (those of a typical run made like it) + N(0, covariance)."""

    values: np.ndarray  # [summary]
    slope: np.ndarray  # [summary]
    covariance: np.ndarray  # [summary, summary]
    remainders: np.ndarray  # [3]: see `Summarised`
    usual_remainders: np.ndarray  # [run, draw, 3]: those of like samples from the study's runs
    far_outside: bool  # whether most of its particles lie far outside the study's values
    wild: int  # particles left out
    runs: int  # in the study
    placed: np.ndarray  # [particle, axis]: those that are not wild, in `Coordinates`
    unsized: dict[str, np.ndarray] | None = None  # the covariance that each inferred error has at a size of 1


def observe(
    summariser: Summariser,
    sample: np.ndarray,
    shifted: Pairs,
    images: np.ndarray | None = None,
    unsized: Unsized | None = None,
    sharing: int = 1,
) -> Observed:
    """The arguments after the first are those of a `Query`."""
    placed, tame = summariser.coordinates(lone(sample))
    (values,), (remainders,) = summariser.directions(placed)
    sizes = None if summariser.coordinates.size is None else sample[tame, summariser.coordinates.size]
    noise = _of_sampling(summariser, len(placed.values), sizes)
    if summariser.images is not None:
        noise = noise.with_images(summariser.images, summariser.images.excess(len(sample), images))
    usual, steps = noise.remainders, np.zeros((0, len(values)))
    if shifted:
        steps, left = _effects(summariser, shifted, usual.shape[:2], 1)
        usual = usual + left
    inferred = {}
    for name, (size, pairs) in (unsized or {}).items():
        # The remainders do not enter the likelihood, so they are excused whatever size may be inferred.
        moved, left = _effects(summariser, pairs, usual.shape[:2], c.LARGEST_INFERRED / size)
        moved /= c.LARGEST_INFERRED * summariser.scale
        inferred[name], usual = sharing * moved.T @ moved, usual + left
    covariance = noise.covariance + sharing * steps.T @ steps
    low, high = summariser.coordinates.scores.reach
    return Observed(
        values=(values - noise.offset - noise.slope * summariser.centre) / summariser.scale,
        slope=noise.slope,
        covariance=covariance / np.outer(summariser.scale, summariser.scale),
        remainders=remainders,
        usual_remainders=usual,
        far_outside=bool(np.any((sample < low) | (sample > high), 1).mean() > 0.5),
        wild=len(sample) - len(placed.values),
        runs=len(summariser.remainders),
        placed=placed.values,
        unsized=inferred or None,
    )


def _of_sampling(summariser: Summariser, count: int, sizes: np.ndarray | None) -> SampleNoise:
    """The noise of `count` particles, beyond that of a typical run, which the emulator has learned."""
    if summariser.reserve is None:
        none = np.zeros(len(summariser.scale))
        return SampleNoise(none, none + 1, np.diag(none), summariser.remainders[:, None])
    noise = summariser.reserve.resampled(summariser.directions, count, sizes)
    covariance = noise.covariance * max(0, 1 - count / summariser.typical_count)
    if sizes is not None:  # what sieving adds is not in the emulator's noise, and so must stay
        drawn = min(count, summariser.reserve.most_drawn)
        learned = summariser.reserve.resampled(summariser.directions, drawn).covariance * min(
            1, drawn / summariser.typical_count
        )
        variances, axes = np.linalg.eigh(
            (noise.covariance - learned) / np.outer(summariser.scale, summariser.scale)
        )
        covariance = axes * np.maximum(variances, 0) @ axes.T * np.outer(summariser.scale, summariser.scale)
    return noise._replace(
        covariance=covariance,
        remainders=noise.remainders + (0 if summariser.optimism is None else summariser.optimism),
    )


def _effects(
    summariser: Summariser, pairs: Pairs, shape: tuple[int, ...], factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Errors `factor` times those of the pairs. Each moves the summaries along one line [error, summary].

    Also returns draws [*shape, 3] of what they add to the remainders.
    """
    placed = Ragged.of([each for pair in pairs for each in pair])
    placed = placed.holding(summariser.coordinates.of(placed.values))
    moments, statistics = measure(placed, summariser.directions.single_axes)
    values = summariser.directions.of_measured(moments, statistics).values
    steps, *moves = (factor * (field[::2] - field[1::2]) / 2 for field in (values, *moments))
    draws = np.random.default_rng(0).normal(size=(*shape, len(pairs)))
    return steps, np.abs(summariser.directions.left_out(Moments(*(draws @ move for move in moves))))
