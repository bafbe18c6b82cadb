"""The coordinates in which particles are summarised: scored, decorrelated, and rid of wild particles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, digamma

from jaxbass.basics.components import principal_axes
from jaxbass.basics.errors import InputError
from jaxbass.basics.ragged import Ragged, thinned
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.moments import shape_statistics
from jaxbass.methods.joint.summaries.placing import Placed, place, rows_of
from jaxbass.methods.joint.summaries.screening import Screen
from jaxbass.methods.joint.summaries.tiles import SHORTEST_CHUNK, over_chunks
from jaxbass.methods.scores import NormalScores, StandardScores
from jaxbass.runtime import pad, single_precision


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
        centred = (rows - rows.mean(0)) / np.sqrt(len(rows))
        distinct = _distinct(
            np.sum(centred**2, 0), lambda some: centred[:, some].T @ centred[:, : some.stop], 1e-12
        )
        unused = ~np.isin(np.arange(rows.shape[1]), distinct)
        return cls(
            scores._replace(sd=np.where(unused, 0, scores.sd)), rows.mean(0) * ~unused, None, None, None
        )

    @classmethod
    def of_particles(cls, runs: Ragged, size: int | None, screen: Screen) -> "Coordinates":
        scores = NormalScores.fit(runs)
        pilot = runs.thinned(max(8, c.PILOT_PARTICLES // len(runs.counts)))
        features = _chosen_features(runs, scores, screen)
        # With axes of the final shape, the program that places the particles also gives their scores.
        count = runs.values.shape[1]
        blank = cls(scores, np.zeros(count), np.zeros((count, len(features))), None, None)
        scored = pilot.holding(rows_of(blank._placed(pilot), lambda each: each.scores.T).astype(float))
        first = cls._fit(scores, scored, size, features)
        tame = rows_of(first._placed(pilot), lambda each: each.tame)
        return first if tame.all() else cls._fit(scores, scored.where(tame), size, features)

    @classmethod
    def _fit(
        cls, scores: NormalScores, runs: Ragged, size: int | None, features: np.ndarray
    ) -> "Coordinates":
        means, (rows, count) = runs.means(), runs.values.shape
        centre, within, dof = runs.counts @ means / rows, runs.offsets(means), rows - len(means)
        axes = np.zeros((count, len(features)))
        axes[features, np.arange(len(features))] = 1
        if size is not None:
            axes[size] -= _slopes_on_size(within, size)[features]
        # Scatters [axis, feature]. All that follows is algebra on these, and not on the particles.
        inner = np.dot((within @ axes).T, within)
        total = inner + ((means - centre) @ axes).T * runs.counts @ (means - centre)
        mixed = total @ axes / rows
        distinct = _distinct(np.diag(mixed), lambda some: mixed[some, : some.stop], 1e-4)
        mixing, whitened = np.eye(len(features))[:, distinct], dof >= c.PARTICLES_A_FEATURE * len(distinct)
        if whitened:
            mixing = mixing @ principal_axes(mixed[np.ix_(distinct, distinct)], len(distinct))[0]
        covariance = mixing.T @ inner @ axes @ mixing / dof + c.WHITENING_RIDGE * np.eye(mixing.shape[1])
        root = np.linalg.cholesky(covariance if whitened else np.diag(np.diag(covariance)))
        mixing = mixing @ np.linalg.inv(root).T
        axes, total = axes @ mixing, mixing.T @ total
        gram = total @ axes
        loadings = np.linalg.solve(gram + 1e-9 * np.diag(np.diag(gram)), total)
        # A feature with many ties, such as one that is mostly zero, makes long jumps in ordinary particles.
        tied = np.diff(scores.scores).max(1) > c.SCORE_JUMP_OF_TIES
        jump = np.max(tied * np.ptp(scores.inner.scores, axis=1) ** 2 * np.sum(axes**2, 1))
        offsets = within @ axes
        usual = np.quantile(np.einsum("ij,ij->i", offsets, offsets), c.ORDINARY_PARTICLES)
        return cls(scores, centre, axes, loadings, size, float(usual + jump), dof * whitened)

    def __call__(self, runs: Ragged) -> tuple[Ragged, np.ndarray]:
        """The coordinates of the particles that are not wild, and which these are."""
        if self.axes is None and runs.counts.max() == 1:  # a lone row is never wild
            return runs.holding(self.of(runs.values)), np.ones(len(runs.counts), bool)
        placed = self._placed(runs)
        tame = rows_of(placed, lambda each: each.tame)
        coordinates = rows_of(
            [(real & each.tame, each) for real, each in placed], lambda each: each.coordinates
        )
        return Ragged(coordinates[:, : self.axis_count], runs.holding(tame).sums().astype(int)), tame

    def of(self, particles: np.ndarray) -> np.ndarray:
        """The coordinates of all the particles."""
        if self.axes is None:
            return self.scores(particles) - self.centre
        # They may be many, and are dealt into runs that fit the program of any other sample.
        counts = np.bincount(np.arange(len(particles)) // SHORTEST_CHUNK)
        coordinates = rows_of(self._placed(Ragged(particles, counts)), lambda each: each.coordinates)
        return coordinates[:, : self.axis_count]

    @property
    def axis_count(self) -> int:
        return len(self.centre) if self.axes is None else self.axes.shape[1]

    def _placed(self, runs: Ragged) -> list[tuple[np.ndarray, Placed]]:
        """For each chunk, which of its places hold a particle, and what is at them."""
        # Axes that were dropped are padded back, so that the program depends on the features alone.
        padded = None if self.axes is None else pad(self.axes, min(len(self.axes), c.MOST_FEATURES), 1)
        farthest = c.WILD_MARGIN * max(chdtri(self.axis_count, c.WILD_CHANCE), self.wild_distance)
        given = single_precision((self.centre, padded, farthest, 2 * np.exp(digamma(self.axis_count / 2))))
        found = over_chunks(
            place, runs.holding(np.asarray(runs.values, float)), self.scores, self.scores.reach, *given
        )
        return [(chunk.real.ravel(), placed) for chunk, placed in found]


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


def _distinct(
    variances: np.ndarray, covariances: Callable[[slice], np.ndarray], tolerance: float
) -> np.ndarray:
    """The columns that vary and repeat no earlier one, given the covariances of some with all up to them."""
    varies = variances > 1e-14
    if not varies.any():
        raise InputError("No feature varies in the training runs, so there is nothing to learn from.")
    sds, kept = np.sqrt(np.where(varies, variances, np.inf)), varies.copy()
    for start in range(0, len(sds), 64):  # all pairs of 20,000 columns would not fit in memory
        some = slice(start, start + 64)
        alike = np.abs(covariances(some)) > np.outer((1 - tolerance) * sds[some], sds[: some.stop])
        kept[some] &= alike.argmax(1) == np.arange(len(sds))[some]
    return np.flatnonzero(kept)
