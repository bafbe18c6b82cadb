"""Transforms of features, learned from training runs alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

SCORE_KNOTS = 41
LARGEST_SCORE = 3.2
PARTICLES_FOR_QUANTILES = 16384


def thinned(particles: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, evenly spaced, so that a sorted file is still represented whole."""
    if len(particles) <= most:
        return particles
    return particles[((np.arange(most) + 0.5) * len(particles) / most).astype(int)]


def pooled(runs: Sequence[np.ndarray], most: int) -> np.ndarray:
    """About `most` particles, with no run taking more than its equal share."""
    return np.concatenate([thinned(run, max(1, most // len(runs))) for run in runs])


class NormalScores(NamedTuple):
    """A rising, piecewise-linear map of each feature to about N(0, 1), flat beyond its outer knots."""

    knots: np.ndarray  # [feature, knot]
    scores: np.ndarray  # [feature, knot]

    @classmethod
    def fit(cls, runs: Sequence[np.ndarray]) -> "NormalScores":
        ordered = np.sort(pooled(runs, PARTICLES_FOR_QUANTILES).T.copy(), axis=1)
        count = ordered.shape[1]
        ranks = (ndtr(np.linspace(-LARGEST_SCORE, LARGEST_SCORE, SCORE_KNOTS)) * count).astype(int)
        knots = ordered[:, ranks]
        # Tied values share the score of their middle rank.
        middle = [
            (np.searchsorted(column, at, "left") + np.searchsorted(column, at, "right")) / 2
            for column, at in zip(ordered, knots, strict=True)
        ]
        return cls(knots, ndtri(np.array(middle) / count))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        result = np.empty(values.shape[::-1], np.float32)
        for feature, column in enumerate(values.T):
            result[feature] = np.interp(column, self.knots[feature], self.scores[feature])
        return result.T
