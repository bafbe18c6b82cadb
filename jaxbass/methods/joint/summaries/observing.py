"""A sample's summaries, and how noisy they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint.summaries.moments import Moments
from jaxbass.methods.joint.summaries.sample_noise import SampleNoise
from jaxbass.methods.joint.summaries.summariser import Summariser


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


def observe(
    summariser: Summariser,
    sample: np.ndarray,
    shifted: Sequence[tuple[np.ndarray, np.ndarray]],
    images: np.ndarray | None = None,
) -> Observed:
    """`shifted` holds the sample moved up and down by each feature's measurement error."""
    placed, tame = summariser.coordinates(lone(sample))
    (values,), (remainders,) = summariser.directions(placed)
    sizes = None if summariser.coordinates.size is None else sample[tame, summariser.coordinates.size]
    noise = _of_sampling(summariser, len(placed.values), sizes)
    if summariser.images is not None:
        noise = noise.with_images(summariser.images, summariser.images.excess(len(sample), images))
    if shifted:
        noise = _with_errors(summariser, noise, shifted)
    return Observed(
        values=(values - noise.offset - noise.slope * summariser.centre) / summariser.scale,
        slope=noise.slope,
        covariance=noise.covariance / np.outer(summariser.scale, summariser.scale),
        remainders=remainders,
        usual_remainders=noise.remainders,
        far_outside=bool(summariser.coordinates.scores.far_outside(sample).mean() > 0.5),
        wild=len(sample) - len(placed.values),
        runs=len(summariser.remainders),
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


def _with_errors(
    summariser: Summariser, noise: SampleNoise, shifted: Sequence[tuple[np.ndarray, np.ndarray]]
) -> SampleNoise:
    """Each feature's error moves the summaries along one line, and adds to the remainders."""
    steps, moves = [], []
    for pair in shifted:
        placed = Ragged.of([summariser.coordinates.of(each) for each in pair])
        moments = Moments.of(placed)
        steps.append(np.subtract(*summariser.directions(placed, moments).values) / 2)
        moves.append([(up - down) / 2 for up, down in moments])
    draws = np.random.default_rng(0).normal(size=(*noise.remainders.shape[:2], len(shifted)))
    errors = Moments(*(draws @ np.array(field) for field in zip(*moves, strict=True)))
    return noise._replace(
        covariance=noise.covariance + np.transpose(steps) @ steps,
        remainders=noise.remainders + np.abs(summariser.directions.left_out(errors)),
    )
