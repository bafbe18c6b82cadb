"""The coordinates that the joint method sees particles in: scored, decorrelated, and rid of wild ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from jaxbass.data.transforms import NormalScores, StandardScores, principal_axes_of, thinned
from jaxbass.errors import InputError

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
    def of_particles(cls, runs: Sequence[np.ndarray], size: int | None) -> "Frame":
        scores = NormalScores.fit(runs)
        pilot = [thinned(run, max(8, PILOT_PARTICLES // len(runs))) for run in runs]
        scored = np.split(
            scores(np.concatenate(pilot)).astype(float), np.cumsum([len(p) for p in pilot])[:-1]
        )
        first = cls._whitening(scores, scored, size)
        tame = [
            run[first._tame(raw, (run - first.centre) @ first.axes)]
            for raw, run in zip(pilot, scored, strict=True)
        ]
        return cls._whitening(scores, tame, size)

    @classmethod
    def of_rows(cls, runs: Sequence[np.ndarray]) -> "Frame":
        """For one row a run. Spectra are linear in what they measure, and normal scores would bend them."""
        scores = StandardScores.fit(runs)
        rows = scores(np.array([run.mean(0) for run in runs]))
        distinct = _distinct(rows, 1e-12)
        axes = np.zeros((rows.shape[1], min(len(rows), len(distinct))))
        found = principal_axes_of((rows - rows.mean(0))[:, distinct], axes.shape[1])[0]
        axes[distinct, : found.shape[1]] = found
        axes = axes[:, : found.shape[1]]
        return cls(scores, rows.mean(0), axes, np.linalg.lstsq(rows @ axes, rows)[0], None)

    @classmethod
    def _whitening(cls, scores: NormalScores, runs: Sequence[np.ndarray], size: int | None) -> "Frame":
        total = np.concatenate(runs)
        centre, within = total.mean(0), np.concatenate([run - run.mean(0) for run in runs])
        total, mixing = total - centre, np.eye(len(centre))
        if size is not None:
            if not within[:, size].any():
                raise InputError("size must name a feature that varies within runs.")
            mixing[size] -= within[:, size] @ within / (within[:, size] @ within[:, size])
        mixing = mixing[:, _distinct(total @ mixing, 1e-4)]
        axes = mixing @ principal_axes_of(total @ mixing, MOST_AXES)[0]
        covariance = (within @ axes).T @ (within @ axes) / (len(within) - len(runs))
        axes = axes @ np.linalg.inv(np.linalg.cholesky(covariance + RIDGE * np.eye(len(covariance)))).T
        projected = total @ axes
        loadings = np.linalg.solve(projected.T @ projected, projected.T @ total)
        return cls(scores, centre, axes, loadings, size)

    def __call__(self, particles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates [particle, axis] of those that are not wild, and which these are."""
        coordinates = self.coordinates(particles)
        tame = self._tame(particles, coordinates)
        return coordinates[tame], tame

    def coordinates(self, particles: np.ndarray) -> np.ndarray:
        scored = self.scores(particles)
        return (scored - self.centre.astype(scored.dtype)) @ self.axes.astype(scored.dtype)

    def _tame(self, particles: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Not far outside the study's values, nor far beyond the run's own scatter."""
        axes = coordinates.shape[1]
        offsets = coordinates - coordinates.mean(0)
        distances = np.einsum("ij,ij->i", offsets, offsets)
        limit = 1.5 * chdtri(axes, 1e-4) * max(1, np.median(distances) / chdtri(axes, 0.5))
        wild = self.scores.far_outside(particles) | (distances > limit)
        return ~wild if wild.mean() <= MOST_WILD else np.ones(len(wild), bool)


def _distinct(columns: np.ndarray, tolerance: float) -> np.ndarray:
    """The columns that vary and repeat no earlier one."""
    centred = columns - columns.mean(0)
    norms = np.linalg.norm(centred, axis=0)
    varying = np.flatnonzero(norms > 1e-7 * np.sqrt(len(columns)))
    if not len(varying):
        raise InputError("No feature varies in the training runs, so there is nothing to learn from.")
    unit = centred[:, varying] / norms[varying]
    repeats = [
        np.tril(np.abs(unit[:, start : start + 512].T @ unit) > 1 - tolerance, start - 1).any(1)
        for start in range(0, len(varying), 512)
    ]
    return varying[~np.concatenate(repeats)]
