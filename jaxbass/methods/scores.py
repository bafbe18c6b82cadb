"""Transforms of features, learned from training runs alone."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtr, ndtri

from jaxbass import runtime
from jaxbass.basics.compiling import once
from jaxbass.basics.ragged import Ragged
from jaxbass.storage.records import saved_as

SCORE_KNOTS = 41
LARGEST_SCORE = 3.2
PARTICLES_FOR_QUANTILES = 16384
VALUES_A_TILE = 2**17


@saved_as("normal")
class NormalScores(NamedTuple):
    """A rising, piecewise-linear map of each feature to about N(0, 1), flat beyond its outer knots."""

    knots: np.ndarray  # [feature, knot]
    scores: np.ndarray  # [feature, knot]

    @classmethod
    def fit(cls, runs: Ragged) -> "NormalScores":
        ordered = np.sort(runs.pooled(PARTICLES_FOR_QUANTILES).T.copy(), axis=1)
        count = ordered.shape[1]
        ranks = (ndtr(np.linspace(-LARGEST_SCORE, LARGEST_SCORE, SCORE_KNOTS)) * count).astype(int)
        knots = ordered[:, ranks]
        # Tied values share the score of their middle rank.
        middle = [
            (np.searchsorted(column, at, "left") + np.searchsorted(column, at, "right")) / 2
            for column, at in zip(ordered, knots, strict=True)
        ]
        return cls(_extended(knots), _extended(ndtri(np.array(middle) / count)))

    @property
    def inner(self) -> "NormalScores":
        """Without the knots beyond the study's values."""
        extra = (self.knots.shape[1] - SCORE_KNOTS) // 2
        return NormalScores(*(field[:, extra : extra + SCORE_KNOTS] for field in self))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """On the device, since `np.interp` takes ten times as long."""
        rows = max(1, VALUES_A_TILE // values.shape[1])
        tiles = np.split(np.asarray(values, float).T, range(rows, len(values), rows), axis=1)
        with runtime.using():
            score = runtime.jitted(NormalScores.on_device)
            scored = runtime.in_threads(
                lambda tile: np.asarray(score(self, runtime.pad(tile, rows, 1))), tiles
            )
        return np.hstack(scored)[:, : len(values)].T

    def on_device(self, values: Array) -> Array:
        """The same of values [feature, ...], as a sum of ramps. With no search, that is one fast loop."""
        slopes = jnp.diff(self.scores) / jnp.maximum(jnp.diff(self.knots), 1e-300)
        total, knots, slopes = (
            jnp.expand_dims(part.T, range(2, values.ndim + 1))
            for part in (self.scores[:, :1], self.knots, once(slopes))
        )
        total, reached = total[0], [jnp.where(values < knot, values, knot) for knot in knots]
        for slope, start, end in zip(slopes, reached[:-1], reached[1:], strict=True):
            total += slope * (end - start)
        return total.astype(jnp.float32)

    def invert(self, scores: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.interp(*row) for row in zip(scores.T, self.scores, self.knots, strict=True)]
        )

    @property
    def reach(self) -> np.ndarray:
        """[end, feature]: twice as far from the median as the outer knots are, on its longer side."""
        low, median, high = self.inner.knots[:, [0, SCORE_KNOTS // 2, -1]].T
        reach = np.maximum(high - median, median - low)
        return median + np.outer([-2, 2], np.where(reach > 0, reach, np.inf))


def _extended(knots: np.ndarray) -> np.ndarray:
    """One more knot on each side, twice as far from the median, to tell samples beyond the range apart."""
    median = knots[:, [SCORE_KNOTS // 2]]
    return np.hstack([2 * knots[:, :1] - median, knots, 2 * knots[:, -1:] - median])


@saved_as("standard")
class StandardScores(NamedTuple):
    """Each feature less its mean, over its SD. A constant feature scores 0 whatever its value."""

    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, sd: np.ndarray) -> "StandardScores":
        return cls(mean, np.where(sd > 1e-12 * np.abs(mean), sd, 0))

    @classmethod
    def fit(cls, runs: Ragged) -> "StandardScores":
        values = runs.pooled(PARTICLES_FOR_QUANTILES)
        return cls.of(values.mean(0), values.std(0))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / np.where(self.sd > 0, self.sd, np.inf)

    def invert(self, scores: np.ndarray) -> np.ndarray:
        return self.mean + scores * self.sd

    def on_device(self, values: Array) -> Array:
        """The same of values [feature, ...]."""
        return ((values.T - self.mean) / jnp.where(self.sd > 0, self.sd, np.inf)).T.astype(jnp.float32)

    @property
    def reach(self) -> np.ndarray:
        return np.outer([-np.inf, np.inf], np.ones(len(self.sd)))
