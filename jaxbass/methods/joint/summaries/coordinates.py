"""The coordinates in which particles are summarised: scored, decorrelated, and rid of wild particles.

Folds are prepared on threads. `np.dot` lets the other threads run, where `@` with a small result does not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, digamma

from jaxbass.basics.components import principal_axes_of
from jaxbass.basics.errors import InputError
from jaxbass.basics.ragged import Ragged, thinned
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.moments import shape_statistics
from jaxbass.methods.joint.summaries.screening import Screen
from jaxbass.methods.scores import NormalScores, StandardScores


class Coordinates(NamedTuple):
    """coordinates = (scores − centre) @ axes. Within a run, each has a variance of about 1."""

    scores: NormalScores | StandardScores
    centre: np.ndarray  # [feature]
    axes: np.ndarray | None  # [feature, axis]; None for one row a run, where each feature is an axis
    loadings: np.ndarray | None  # [axis, feature]: back to the scores
    size: int | None  # a feature that the axes are uncorrelated with, within runs
    wild_distance: float = 0.0  # a squared distance from its run's mean that an ordinary particle can reach
    whitened_on: int = 0  # the degrees of freedom from which the axes were decorrelated; 0 if they were not

    @classmethod
    def of_rows(cls, runs: Ragged) -> "Coordinates":
        """For one row a run. Spectra are linear in what they measure, and normal scores would bend them."""
        scores = StandardScores.fit(runs)
        rows = scores(runs.means())
        unused = ~np.isin(np.arange(rows.shape[1]), _distinct(rows, 1e-12))
        return cls(
            scores._replace(sd=np.where(unused, 0, scores.sd)), rows.mean(0) * ~unused, None, None, None
        )

    @classmethod
    def of_particles(cls, runs: Ragged, size: int | None, screen: Screen) -> "Coordinates":
        scores = NormalScores.fit(runs)
        pilot = runs.thinned(max(8, c.PILOT_PARTICLES // len(runs.counts)))
        scored = pilot.holding(scores(pilot.values).astype(float, order="C"))
        features = _chosen_features(runs, scores, screen)
        first = cls._fit(scores, scored, size, features)
        tame = first._tame(pilot.values, scored.holding(scored.values @ first.axes))
        return cls._fit(scores, scored.where(tame), size, features)

    @classmethod
    def _fit(
        cls, scores: NormalScores, runs: Ragged, size: int | None, features: np.ndarray
    ) -> "Coordinates":
        centre, within = runs.values.mean(0), runs.offsets(runs.means())
        total, dof = runs.values - centre, len(within) - len(runs.counts)
        axes = np.zeros((len(centre), len(features)))
        axes[features, np.arange(len(features))] = 1
        if size is not None:
            axes[size] -= _slopes_on_size(within, size)[features]
        mixed = total[:, features] if size is None else total @ axes
        distinct = _distinct(mixed, 1e-4)
        axes = axes[:, distinct]
        whitened = dof >= c.PARTICLES_A_FEATURE * len(distinct)
        if whitened:
            axes = axes @ principal_axes_of(mixed[:, distinct], len(distinct))[0]
        spread = within @ axes
        covariance = np.dot(spread.T, spread) / dof + c.WHITENING_RIDGE * np.eye(axes.shape[1])
        axes = (
            axes
            @ np.linalg.inv(np.linalg.cholesky(covariance if whitened else np.diag(np.diag(covariance)))).T
        )
        projected = total @ axes
        gram = np.dot(projected.T, projected)
        loadings = np.linalg.solve(gram + 1e-9 * np.diag(np.diag(gram)), np.dot(projected.T, total))
        # A feature with many ties, such as one that is mostly zero, makes long jumps in ordinary particles.
        tied = np.diff(scores.scores).max(1) > c.SCORE_JUMP_OF_TIES
        jump = np.max(tied * np.ptp(scores.inner.scores, axis=1) ** 2 * np.sum(axes**2, 1))
        usual = np.quantile(np.sum((within @ axes) ** 2, 1), c.ORDINARY_PARTICLES)
        return cls(scores, centre, axes, loadings, size, float(usual + jump), dof * whitened)

    def __call__(self, runs: Ragged) -> tuple[Ragged, np.ndarray]:
        """The coordinates of the particles that are not wild, and which these are."""
        coordinates = runs.holding(self.of(runs.values))
        tame = self._tame(runs.values, coordinates)
        return coordinates.where(tame), tame

    def of(self, particles: np.ndarray) -> np.ndarray:
        scored = self.scores(particles)
        offsets = scored - self.centre.astype(scored.dtype)
        return offsets if self.axes is None else offsets @ self.axes.astype(scored.dtype)

    def _tame(self, particles: np.ndarray, runs: Ragged) -> np.ndarray:
        """Particles that are neither far outside the study's values, nor far from their run's mean."""
        offsets, axes = runs.offsets(runs.means()), runs.values.shape[1]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        # A run's variance, from the geometric mean of its distances, which a few wild particles hardly move.
        variance = np.exp(runs.holding(np.log(distances + 1e-6)).means() - digamma(axes / 2)) / 2
        ordinary = max(chdtri(axes, c.WILD_CHANCE), self.wild_distance)
        limit = c.WILD_MARGIN * ordinary * np.maximum(1, variance)
        wild = self.scores.far_outside(particles) | (distances > runs.each_row(limit))
        return ~wild | runs.each_row(runs.holding(wild).means() > c.MOST_WILD)


def _slopes_on_size(within: np.ndarray, size: int) -> np.ndarray:
    if within.shape[1] == 1:
        raise InputError("size is the only feature, so none is left to judge a sample by.")
    if np.abs(within[:, size]).max() < 1e-9:
        raise InputError("size must name a feature that varies within runs.")
    return within[:, size] @ within / (within[:, size] @ within[:, size])


def _chosen_features(runs: Ragged, scores: NormalScores, screen: Screen) -> np.ndarray:
    """All features; or of very many, those that clearly follow a condition and an even share of the rest."""
    features = np.arange(runs.values.shape[1])
    if len(features) <= c.MOST_FEATURES:
        return features
    some = runs.thinned(c.SCREENED_PARTICLES)
    statistics = shape_statistics(some.holding(scores(some.values)))
    clear = screen.clear(statistics.reshape(len(statistics), -1)).reshape(statistics.shape[1:]).any(0)
    first = thinned(features[clear], c.MOST_FEATURES)
    return np.sort(np.append(first, thinned(features[~clear], c.MOST_FEATURES - len(first))))


def _distinct(columns: np.ndarray, tolerance: float) -> np.ndarray:
    """The columns that vary and repeat no earlier one."""
    centred = columns - columns.mean(0)
    norms = np.linalg.norm(centred, axis=0)
    varying = np.flatnonzero(norms > 1e-7 * np.sqrt(len(columns)))
    if not len(varying):
        raise InputError("No feature varies in the training runs, so there is nothing to learn from.")
    unit = (centred[:, varying] / norms[varying]).T
    repeats = [  # in blocks, since all pairs of 20,000 columns would not fit in memory
        np.tril(np.abs(np.dot(unit[start : start + 512], unit.T)) > 1 - tolerance, start - 1).any(1)
        for start in range(0, len(varying), 512)
    ]
    return varying[~np.concatenate(repeats)]
