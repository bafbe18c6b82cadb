"""New runs made from the reserve's particles, so that there are more to blend than the study has."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from jaxbass.basics.ragged import Ragged
from jaxbass.methods.joint import constants as c

# A new run's moments differ from its donor's by about this share of the gaps to so many of the nearest runs.
# That fills the room between runs, and reaches a little past the outermost.
JITTER, NEIGHBOURS = 0.8, 8
# Its mean also moves in any direction, by this share of the usual gap to the nearest run. Without that, the
# errors for parts beyond the study's outermost runs were twice as large.
FREE_JITTER = 0.7
# This share of new runs take a neighbour's shape, so that no one run's sampling noise is taken for a pattern.
BORROWED = 0.5


class Donors(NamedTuple):
    """Runs in `Coordinates`, each as its moments and the shape that is left without them."""

    means: np.ndarray  # [run, axis]
    spreads: np.ndarray  # [run, leading axis, leading axis]: the matrix logarithm of their covariance
    shapes: Ragged  # the particles, centred, and with unit covariance along the leading axes
    neighbours: np.ndarray  # [run, neighbour]

    @classmethod
    def of(cls, runs: Ragged) -> "Donors":
        means = runs.means()
        offsets = runs.holding(runs.offsets(means))
        scatter = offsets.holding(offsets.values[:, : c.SPREAD_AXES]).products() / runs.counts[:, None, None]
        spreads = _of_eigenvalues(lambda variances: np.log(variances + c.SPREAD_FLOOR), scatter)
        moments = np.hstack([means, spreads.reshape(len(means), -1) / 2**0.5])
        neighbours = np.argsort(cdist(moments, moments))[:, 1 : 1 + NEIGHBOURS]
        return cls(means, spreads, _stretched(offsets, -spreads), neighbours)

    def new_runs(self, donors: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> Ragged:
        """Runs of so many particles, each with a shape and moments like those of its donor."""
        near, places = self.neighbours[donors], np.arange(len(donors))
        weights = np.zeros((len(donors), len(self.means)))
        weights[places[:, None], near] = JITTER * rng.normal(size=near.shape) / near.shape[1] ** 0.5
        weights[places, donors] = 1 - weights.sum(1)
        borrowed = near[places, rng.integers(near.shape[1], size=len(donors))]
        shape = np.repeat(np.where(rng.random(len(donors)) < BORROWED, borrowed, donors), counts)
        rows = self.shapes.starts[shape] + rng.integers(self.shapes.counts[shape])
        runs = _stretched(Ragged(self.shapes.values[rows], counts), np.tensordot(weights, self.spreads, 1))
        means, gaps = (
            weights @ self.means,
            (self.means - self.means[self.neighbours[:, 0]])[:, : c.SPREAD_AXES],
        )
        free = rng.normal(size=(len(donors), gaps.shape[1]))
        means[:, : c.SPREAD_AXES] += FREE_JITTER * np.sqrt(np.mean(gaps**2)) * free
        return runs.holding(runs.offsets(-means))


def _of_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(matrices)
    return axes * function(values)[:, None] @ axes.mT


def _stretched(runs: Ragged, spreads: np.ndarray) -> Ragged:
    """Each run's leading axes, multiplied by the root of the covariance that has this logarithm."""
    values, roots = runs.values.copy(), _of_eigenvalues(np.exp, spreads / 2).astype(runs.values.dtype)
    for run, root in zip(runs.holding(values).split(), roots, strict=True):
        run[:, : len(root)] = run[:, : len(root)] @ root
    return runs.holding(values)
