"""The coordinates in which particles are summarised: scored, decorrelated, and rid of wild particles."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import chdtri, digamma

from jaxbass.basics.components import principal_axes
from jaxbass.basics.errors import InputError
from jaxbass.basics.ragged import Ragged, thinned
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.moments import shape_statistics
from jaxbass.methods.joint.summaries.screening import Screen
from jaxbass.methods.joint.summaries.tiles import SHORTEST_CHUNK, Chunk, over_chunks
from jaxbass.methods.scores import NormalScores, StandardScores
from jaxbass.runtime import once, pad, single_precision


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
        blank = cls(scores, np.zeros(len(scores.knots)), np.eye(len(scores.knots))[:, features], None, None)
        scored = pilot.holding(_rows(blank._placed(pilot), lambda each: each.scores.T).astype(float))
        first = cls._fit(scores, scored, size, features)
        tame = _rows(first._placed(pilot), lambda each: each.tame)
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
        inner = np.dot(within.T, within if size is None and len(features) == count else within @ axes).T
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
        tame = _rows(placed, lambda each: each.tame)
        coordinates = _rows(
            [(real & each.tame, each) for real, each in placed], lambda each: each.coordinates
        )
        return Ragged(coordinates[:, : self.axis_count], runs.holding(tame).sums().astype(int)), tame

    def of(self, particles: np.ndarray) -> np.ndarray:
        """The coordinates of all the particles."""
        if self.axes is None:
            return self.scores(particles) - self.centre
        # They may be many, and are dealt into runs that fit the program of any other sample.
        counts = np.bincount(np.arange(len(particles)) // SHORTEST_CHUNK)
        return _rows(self._placed(Ragged(particles, counts)), lambda each: each.coordinates)[
            :, : self.axis_count
        ]

    @property
    def axis_count(self) -> int:
        return len(self.centre) if self.axes is None else self.axes.shape[1]

    def _placed(self, runs: Ragged) -> list[tuple[np.ndarray, "_Placed"]]:
        """For each chunk, which of its places hold a particle, and what is at them."""
        # Axes that were dropped are padded back, so that the program depends on the features alone.
        padded = None if self.axes is None else pad(self.axes, min(len(self.axes), c.MOST_FEATURES), 1)
        farthest = c.WILD_MARGIN * max(chdtri(self.axis_count, c.WILD_CHANCE), self.wild_distance)
        given = single_precision((self.centre, padded, farthest, 2 * np.exp(digamma(self.axis_count / 2))))
        found = over_chunks(
            _place, runs.holding(np.asarray(runs.values, float)), self.scores, self.scores.reach, *given
        )
        return [(chunk.real.ravel(), placed) for chunk, placed in found]


class _Placed(NamedTuple):
    """A chunk's particles, at every place of its tiles."""

    scores: Array  # [feature, place]
    coordinates: Array  # [place, axis]
    tame: Array  # [place]: neither far outside the study's values, nor far from the mean of its run


def _rows(chunks: list[tuple[np.ndarray, _Placed]], field: Callable[[_Placed], Any]) -> np.ndarray:
    """A field [place, ...] of all the chunks, at the places that are marked."""
    return np.concatenate([field(placed).compress(marked, 0) for marked, placed in chunks])


def _place(
    chunk: Chunk,
    scores: Any,
    reach: Array,
    centre: Array,
    axes: Array | None,
    farthest: Array,
    typical: Array,
) -> _Placed:
    """In a run of unit variance, squared distances are about `typical`, and stay under `farthest`."""
    shape = chunk.real.shape
    values = chunk.tiled().reshape(len(centre), -1)
    scored = once(scores.on_device(values))
    centred = scored - centre[:, None]
    coordinates = (centred if axes is None else once(axes.T) @ centred).reshape(-1, *shape)
    distances = _column_sums((coordinates - chunk.each_tile(chunk.means(coordinates))) ** 2)
    # A run's variance, from the geometric mean of its distances, which a few wild particles hardly move.
    variance = jnp.exp(chunk.means(jnp.log(distances + 1e-6))) / typical
    outside = _column_sums((values < reach[0, :, None]) | (values > reach[1, :, None])).reshape(shape)
    wild = once((outside > 0) | (distances > chunk.each_tile(farthest * jnp.maximum(1, variance))))
    tame = ~wild | chunk.each_tile(chunk.means(wild) > c.MOST_WILD)
    return _Placed(scored, coordinates.reshape(len(coordinates), -1).T, tame.ravel())


def _column_sums(values: Array) -> Array:
    """Over the first axis. On a CPU, `sum` takes ten times as long if that axis is short."""
    ones, values = once((jnp.ones(len(values), jnp.float32), values.astype(jnp.float32)))
    return jnp.tensordot(ones, values, 1)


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
