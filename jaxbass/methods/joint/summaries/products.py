"""Moments of runs from which those of any blend of them follow in closed form."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged, some_of
from jaxbass.methods.joint import constants as c

# Of each training run. More would cost time, and runs differ by more than the sampling of this many.
MOST_PARTICLES = 512


class Products(NamedTuple):
    """Each run's mean products of 1, its leading axes and, if those are few, their squares."""

    values: np.ndarray  # [run, term, term]
    axes: int
    particles: float  # in a typical run

    @classmethod
    def of(cls, runs: Ragged, most: int) -> "Products":
        """From at most `most` particles of each run, in `Coordinates`."""
        runs = runs.holding(runs.values[:, : c.SPREAD_AXES]).thinned(most)
        z, axes = runs.values, runs.values.shape[1]
        # Stacked as rows, since NumPy is slow at copying a few columns.
        terms = np.vstack(
            [np.ones(len(z), z.dtype), z.T, *([z.T**2] if axes <= c.MOST_AXES_FOR_SKEW else [])]
        ).T
        products = runs.holding(terms).products() / runs.counts[:, None, None]
        return cls(products, axes, float(np.median(runs.counts)))

    @classmethod
    def of_study(cls, runs: Ragged) -> "Products":
        """Without the runs that are far smaller than most, whose noise would blur the rest."""
        products = cls.of(runs, MOST_PARTICLES)
        large = np.flatnonzero(runs.counts >= products.particles / 4)
        return products._replace(values=products.values[large[some_of(len(large), c.KEPT_RUNS)]])

    def blended(self, first: np.ndarray, second: np.ndarray, share: np.ndarray) -> "Products":
        """Of blends in which the runs `first` have `share` of the particles. Means mix exactly."""
        weight = share[:, None, None]
        return self._replace(values=weight * self.values[first] + (1 - weight) * self.values[second])

    def statistics(self) -> np.ndarray:
        """[run, statistic]: means, log variances, correlations, and any skews and tails.

        They are scaled so that, for n normal particles, each has a sampling variance of about 1 / n.
        """
        means, axes = self.values[:, 0, 1:], self.axes
        covariance = self.values[:, 1:, 1:] - means[:, :, None] * means[:, None]
        mean, spread, (row, column) = means[:, :axes], covariance[:, :axes, :axes], np.triu_indices(axes, 1)
        variance = np.einsum("nii->ni", spread) + c.SPREAD_FLOOR
        sd = np.sqrt(variance)
        found = [mean, np.log(variance) / 2**0.5, spread[:, row, column] / (sd[:, row] * sd[:, column])]
        if means.shape[1] > axes:
            # The covariances of each axis's squared offset from its mean: with the axes, and with itself.
            cross = covariance[:, axes:, :axes]
            third = cross - 2 * mean[..., None] * spread
            fourth = np.einsum("nii->ni", covariance[:, axes:, axes:] - 2 * mean[..., None] * (cross + third))
            skews = third / (variance[..., None] * sd[:, None] * np.sqrt(2 + 4 * np.eye(axes)))
            kurtosis = 1 + np.maximum(fourth, 0) / variance**2
            found += [skews.reshape(len(mean), -1), np.log(kurtosis) * 3 / 24**0.5]
        return np.hstack(found)
