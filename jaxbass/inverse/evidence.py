"""Integrals of likelihoods over conditions, from which likelihood ratios are made."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import logsumexp

from jaxbass import runtime
from jaxbass.inverse.smc import Likelihood
from jaxbass.inverse.space import Space

POINTS_A_TILE = 512  # points are scored so many at a time, so that one compiled program serves any number
BYTES_A_TILE = 1e7


class Explored(NamedTuple):
    """A likelihood, and what sampling its posterior found."""

    likelihood: Likelihood
    points: np.ndarray  # [condition, draw]: from the posterior
    log_evidence: float  # the log of the likelihood's mean under the prior
    converged: bool

    def log_ratios(self, x: np.ndarray) -> np.ndarray:
        """At x [condition, point]: the log of the likelihood over its mean under the prior."""
        count = x.shape[1]
        padded = runtime.pad(x.astype(np.float32), runtime.round_up(count, POINTS_A_TILE), 1)
        tiles = [(self.likelihood, tile) for tile in np.hsplit(padded, padded.shape[1] // POINTS_A_TILE)]
        logs = np.concatenate(runtime.in_batches(_score_tiles, tiles, BYTES_A_TILE))[:count]
        return np.nan_to_num(logs.astype(float), nan=-np.inf) - self.log_evidence


def _score_tile(tile: tuple[Likelihood, Array]) -> Array:
    return tile[0].at(tile[1])[0]


def _score_tiles(tiles: tuple[Likelihood, np.ndarray]) -> Array:
    with jax.enable_x64(False):
        return runtime.compiled(_score_tile)(tiles)


def log_ratios_of_pairs(samples: Sequence[Explored]) -> dict[tuple[int, int], float]:
    """For each pair, the log likelihood ratio of one set of conditions against two independent ones.

    With a and b the two likelihoods, each over its mean under the prior, that ratio is the prior mean of a b.
    The two posteriors' draws together have the density (a + b) / 2 relative to the prior, so it is also the
    mean of 2 a b / (a + b) over those draws. These terms never exceed 2 min(a, b), so few draws suffice.
    """
    points = np.hstack([each.points for each in samples])
    ends = np.cumsum([each.points.shape[1] for each in samples])[:-1]
    logs = [np.split(each.log_ratios(points), ends) for each in samples]

    def half(first: int, second: int, drawn: int) -> float:
        terms = -np.logaddexp(-logs[first][drawn], -logs[second][drawn])
        return logsumexp(terms) - np.log(len(terms))

    pairs = combinations(range(len(samples)), 2)
    return {(i, j): float(np.logaddexp(half(i, j, i), half(i, j, j))) for i, j in pairs}


def with_idle_unknowns(space: Space, count: int) -> Space:
    """The same prior with `count` unknowns, of which the added ones set no condition.

    Priors with different numbers of unknowns then share one compiled sampler.
    """
    root = np.eye(count, dtype=np.float32)
    root[: len(space.root), : len(space.root)] = space.root
    padded: dict[str, Any] = {
        name: runtime.pad(getattr(space, name), count)
        for name in ("discrete", "quantiles", "log_density", "mean")
    }
    return space._replace(placement=runtime.pad(space.placement, count, 1), root=root, **padded)
