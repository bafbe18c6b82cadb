"""Runs of unequal length in one array, so that work on all of them takes a few large operations.

Folds are prepared on threads, which a Python loop over runs would keep waiting on one another.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

TILE = 64


class Ragged(NamedTuple):
    values: np.ndarray  # [row, ...], run after run
    counts: np.ndarray  # [run]

    @classmethod
    def of(cls, runs: Sequence[np.ndarray]) -> "Ragged":
        return cls(np.concatenate(runs), np.array([len(run) for run in runs]))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def holding(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.counts)

    def split(self) -> list[np.ndarray]:
        """The inverse of `of`. The runs are views of `values`."""
        return np.split(self.values, self.starts[1:])

    def each_row(self, of_runs: np.ndarray) -> np.ndarray:
        return np.repeat(of_runs, self.counts, axis=0)

    def sums(self) -> np.ndarray:
        rows = len(self.values)
        ones = np.ones(rows, np.result_type(self.values, np.float32))
        if self.values.ndim == 2 and self.counts.min() == self.counts.max():
            return ones[: self.counts[0]] @ self._blocks()
        if self.values.ndim == 1 and self.counts.min() > 0:
            return np.add.reduceat(self.values, self.starts, dtype=ones.dtype)
        return csr_array((ones, np.arange(rows), np.append(self.starts, rows))) @ self.values

    def means(self) -> np.ndarray:
        return (self.sums().T / self.counts).T

    def offsets(self, means: np.ndarray) -> np.ndarray:
        # Unlike `repeat`, `take` lets other threads run.
        spread = means.astype(self.values.dtype).take(self.each_row(np.arange(len(means))), axis=0)
        return np.subtract(self.values, spread, out=spread)

    def products(self) -> np.ndarray:
        """Each run's valuesᵀ values."""
        if self.counts.min() == self.counts.max():
            return (self._blocks().mT @ self._blocks()).astype(float)
        length = min(TILE, self.counts.max())
        tiles = Ragged(self.values, -(-self.counts // length))
        padded = np.zeros((tiles.counts.sum(), length, self.values.shape[1]), self.values.dtype)
        places = np.arange(len(self.values)) + self.each_row(tiles.starts * length - self.starts)
        padded.reshape(-1, padded.shape[2])[places] = self.values
        products = padded.mT @ padded
        return (
            tiles.holding(products.reshape(len(products), -1).astype(float))
            .sums()
            .reshape(-1, *products.shape[1:])
        )

    def _blocks(self) -> np.ndarray:
        """[run, row, column], for runs of equal length."""
        return self.values.reshape(len(self.counts), self.counts[0], self.values.shape[1])

    def where(self, rows: np.ndarray) -> "Ragged":
        return Ragged(np.compress(rows, self.values, axis=0), self.holding(rows).sums().astype(int))

    def thinned(self, most: int | np.ndarray) -> "Ragged":
        """At most `most` rows of each run, evenly spaced, so that a sorted file is represented whole."""
        kept = Ragged(self.values, np.minimum(self.counts, most))
        if (kept.counts == self.counts).all():
            return self
        rank = np.arange(kept.counts.sum()) - kept.each_row(kept.starts) + 0.5
        steps = kept.each_row(self.counts / np.maximum(kept.counts, 1))
        return kept.holding(self.values.take(kept.each_row(self.starts) + (rank * steps).astype(int), axis=0))

    def pooled(self, most: int) -> np.ndarray:
        """About `most` rows, with no run taking more than its equal share."""
        return self.thinned(max(1, most // len(self.counts))).values


def lone(run: np.ndarray) -> Ragged:
    return Ragged(run, np.array([len(run)]))


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """`Ragged.thinned` of one run."""
    kept = min(len(rows), most)
    return rows.take(((np.arange(kept) + 0.5) * (len(rows) / max(kept, 1))).astype(int), axis=0)


def some_of(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` places, in order. They are drawn at random, by a fixed seed, since a designed
    study repeats its levels at regular steps, and evenly spaced runs could all share one."""
    return np.sort(shuffled(count)[:most])


@lru_cache
def shuffled(count: int) -> np.ndarray:
    """The places up to `count`, in a random order that is always the same. Do not change the result."""
    return np.random.default_rng(0).permutation(count)
