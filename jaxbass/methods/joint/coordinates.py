"""The coordinates that the joint method sees particles in: scored, decorrelated, and rid of wild ones.

Folds are prepared on threads: `np.dot` lets the others run, where `@` with a small result does not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, digamma

from jaxbass.basics.components import principal_axes_of
from jaxbass.basics.errors import InputError
from jaxbass.basics.ragged import Ragged
from jaxbass.methods.scores import NormalScores, StandardScores

MOST_AXES = 40
PILOT_PARTICLES = 8192
# Added to variances before whitening, so that features that are nearly one and the same count once.
RIDGE = 0.01
# Wild particles are a few. Where more look wild the sample itself is odd, and must be seen to be.
MOST_WILD = 0.1


class Frame(NamedTuple):
    """coordinates = (scores − centre) @ axes, with about unit covariance within a run."""

    scores: NormalScores | StandardScores
    centre: np.ndarray
    axes: np.ndarray  # [feature, axis], the axis of most variance first
    loadings: np.ndarray  # [axis, feature]: back to scores
    size: int | None  # a feature that the axes are uncorrelated with, within runs

    @classmethod
    def of_particles(cls, runs: Ragged, size: int | None) -> "Frame":
        scores = NormalScores.fit(runs)
        pilot = runs.thinned(max(8, PILOT_PARTICLES // len(runs.counts)))
        scored = pilot.holding(scores(pilot.values).astype(float, order="C"))
        first = cls._whitening(scores, scored, size)
        tame = first._tame(pilot.values, scored.holding(scored.values @ first.axes))
        return cls._whitening(scores, scored.where(tame), size)

    @classmethod
    def of_rows(cls, runs: Ragged) -> "Frame":
        """For one row a run. Spectra are linear in what they measure, and normal scores would bend them."""
        scores = StandardScores.fit(runs)
        rows = scores(runs.means())
        distinct = _distinct(rows, 1e-12)
        axes = np.zeros((rows.shape[1], min(len(rows), len(distinct))))
        found = principal_axes_of((rows - rows.mean(0))[:, distinct], axes.shape[1])[0]
        axes[distinct, : found.shape[1]] = found
        axes = axes[:, : found.shape[1]]
        return cls(scores, rows.mean(0), axes, np.linalg.lstsq(rows @ axes, rows)[0], None)

    @classmethod
    def _whitening(cls, scores: NormalScores, runs: Ragged, size: int | None) -> "Frame":
        centre, within = runs.values.mean(0), runs.offsets(runs.means())
        total, mixing = runs.values - centre, np.eye(len(centre))
        if size is not None:
            if len(centre) == 1:
                raise InputError("size is the only feature, so none is left to judge a sample by.")
            if np.abs(within[:, size]).max() < 1e-9:
                raise InputError("size must name a feature that varies within runs.")
            mixing[size] -= within[:, size] @ within / (within[:, size] @ within[:, size])
        mixed = total if size is None else total @ mixing
        distinct = _distinct(mixed, 1e-4)
        axes = mixing[:, distinct] @ principal_axes_of(mixed[:, distinct], MOST_AXES)[0]
        within = within @ axes
        covariance = np.dot(within.T, within) / (len(within) - len(runs.counts))
        axes = axes @ np.linalg.inv(np.linalg.cholesky(covariance + RIDGE * np.eye(len(covariance)))).T
        projected = total @ axes
        loadings = np.linalg.solve(np.dot(projected.T, projected), np.dot(projected.T, total))
        return cls(scores, centre, axes, loadings, size)

    def __call__(self, runs: Ragged) -> tuple[Ragged, np.ndarray]:
        """The coordinates of the particles that are not wild, and which these are."""
        coordinates = runs.holding(self.coordinates(runs.values))
        tame = self._tame(runs.values, coordinates)
        return coordinates.where(tame), tame

    def coordinates(self, particles: np.ndarray) -> np.ndarray:
        scored = self.scores(particles)
        return (scored - self.centre.astype(scored.dtype)) @ self.axes.astype(scored.dtype)

    def _tame(self, particles: np.ndarray, runs: Ragged) -> np.ndarray:
        """Not far outside the study's values, nor far beyond the run's own scatter."""
        offsets, axes = runs.offsets(runs.means()), runs.values.shape[1]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        # The geometric mean: a few wild particles hardly move it.
        scatter = np.exp(runs.holding(np.log(distances + 1e-6)).means() - digamma(axes / 2)) / 2
        limit = 1.5 * chdtri(axes, 1e-4) * np.maximum(1, scatter)
        wild = self.scores.far_outside(particles) | (distances > runs.each_row(limit))
        return ~wild | runs.each_row(runs.holding(wild).means() > MOST_WILD)


def _distinct(columns: np.ndarray, tolerance: float) -> np.ndarray:
    """The columns that vary and repeat no earlier one."""
    centred = columns - columns.mean(0)
    norms = np.linalg.norm(centred, axis=0)
    varying = np.flatnonzero(norms > 1e-7 * np.sqrt(len(columns)))
    if not len(varying):
        raise InputError("No feature varies in the training runs, so there is nothing to learn from.")
    unit = (centred[:, varying] / norms[varying]).T
    repeats = [
        np.tril(np.abs(np.dot(unit[start : start + 512], unit.T)) > 1 - tolerance, start - 1).any(1)
        for start in range(0, len(varying), 512)
    ]
    return varying[~np.concatenate(repeats)]
