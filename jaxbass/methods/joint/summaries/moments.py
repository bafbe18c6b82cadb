"""A run's moments: where its particles lie, how they spread, and the shape of single features."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged
from jaxbass.methods.joint import constants as c

MEAN, LOG_SD, SKEW, TAILS = range(4)  # the order of `shape_statistics`


class Moments(NamedTuple):
    """Of runs in `Coordinates`. Each is on about the same scale for a run of any size."""

    mean: np.ndarray  # [run, axis]
    spread: np.ndarray  # [run, SPREAD_AXES²]: the matrix logarithm of the leading axes' covariance
    minor_variance: np.ndarray  # [run]: the mean variance along the other axes

    @classmethod
    def of(cls, runs: Ragged) -> "Moments":
        mean, dof = runs.means(), runs.counts - 1
        offsets = runs.offsets(mean)
        scatter, minor = runs.holding(offsets[:, : c.SPREAD_AXES]).products(), offsets[:, c.SPREAD_AXES :]
        minor_scatter = runs.holding(np.einsum("ij,ij->i", minor, minor)).sums()
        return cls(mean, _log_covariance(scatter, dof), minor_scatter / np.maximum(1, dof * minor.shape[1]))


def shape_statistics(runs: Ragged) -> np.ndarray:
    """[run, statistic, column]: the mean, log SD, skewness and kurtosis of columns whose SD is about 1."""
    mean = runs.means()
    offsets = runs.offsets(mean)
    # A few particles say little of their own variance, so two of unit variance are counted with them.
    sd = np.sqrt((runs.holding(offsets**2).sums() + 2) / (runs.counts[:, None] + 1))
    standard = offsets / runs.each_row(sd.astype(offsets.dtype))
    near, far = (np.clip(standard, -limit, limit) for limit in (c.SKEW_CLIP, c.KURTOSIS_CLIP))
    powers = (runs.holding(power).means() for power in (near * near**2, (far**2) ** 2))
    return np.stack([mean, np.log(sd**2 + c.SPREAD_FLOOR) / 2, *powers], axis=1)


def _log_covariance(scatter: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Nearly unbiased at any size: a small run's covariance is shrunk toward the identity, so that it has a
    logarithm, and that logarithm is then scaled back up."""
    size, counted = scatter.shape[-1], np.maximum(dof, 1)[:, None]
    trust = np.minimum(1, counted / (c.PARTICLES_AN_AXIS * size))
    variances, axes = np.linalg.eigh(scatter)
    shrunk = (variances * trust / counted + 1 - trust + c.SPREAD_FLOOR) / (1 + c.SPREAD_FLOOR)
    # The logarithm of a sample covariance is too low by about (size + 1) / (2 dof).
    logs = (np.log(shrunk) / trust + trust * (size + 1) / (2 * counted)) * (dof[:, None] > 0)
    return ((axes * logs[:, None]) @ axes.mT).reshape(len(dof), -1)
