"""Draws of a fitted process, each a function that can be evaluated anywhere.

A draw is a(x) · v + s(x) g(x). The first part is drawn exactly. s(x)² is the variance that the centres leave
open at x, and g is a random field of unit variance that varies on the scale of the gaps between them. So the
draws' distribution at any one point is exact, and their correlation between points is approximate.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular

from jaxbass import runtime
from jaxbass.gp import sparse
from jaxbass.gp.kernel import Kernel, covariance, distance, variogram
from jaxbass.gp.process import Process, spacing
from jaxbass.gp.sparse import Centres
from jaxbass.gp.tuning import Rows
from jaxbass.runtime import pad

WAVES = 128  # frequencies of the field g
POINTS_A_TILE, DRAWS_A_TILE = 256, 128  # fixed, so that a draw's values do not depend on what else is asked


class Noises(NamedTuple):
    """Each draw's σ², and the share of it that the draw takes for detail of the function."""

    variance: np.ndarray  # [draw]
    detail: np.ndarray

    @classmethod
    def of(cls, process: Process, count: int, rng: np.random.Generator) -> "Noises":
        dof, pairs = max(1, len(process.residuals) - 1), (count + 1) // 2
        drawn = process.noise * dof / rng.chisquare(dof, pairs), process.unresolved * rng.random(pairs)
        return cls(*(np.repeat(part, 2)[:count] for part in drawn))


class Expansion(NamedTuple):
    """Functions Σⱼ coefficientsⱼ k(x, centreⱼ)."""

    kernel: Kernel
    centres: Any  # [centre, input]
    coefficients: Any  # [draw, centre]

    def values(self, x: np.ndarray) -> np.ndarray:
        """[draw, point]"""
        return _tiled(_covariances, (self.kernel, self.centres), _expanded, self.coefficients, x)

    def input_means(self, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The mean [input, centre] of each input's factor of the curved part, on its nodes [input, node]."""
        return np.asarray(_input_means(self.kernel, self.centres, nodes, weights))

    def given(self, kept: np.ndarray, means: np.ndarray) -> "Expansion":
        """E[f | the `kept` inputs], up to a constant. Each other input's factor becomes its mean."""
        kernel = self.kernel._replace(level=0.0, roughness=self.kernel.roughness * kept)
        return Expansion(kernel, self.centres, self.coefficients * means[~kept].prod(0))


class Paths(NamedTuple):
    """Draws come in opposite pairs, and an odd one out is the mean, so they average to the posterior mean."""

    centres: Centres
    frequencies: Any  # [input, wave]
    weights: Any  # [draw, centre + 2 waves + 2]: v, the waves' amplitudes, and two scales that make s(x)²

    @classmethod
    def of(cls, process: Process, rows: Rows, noises: Noises, rng: np.random.Generator) -> "Paths":
        centres, mean, root = sparse.condition(process.kernel, rows, process.centres)
        normals = _opposite_pairs(rng, len(noises.variance), len(mean) + 2 * WAVES)
        variance = process.widening * noises.variance[:, None]
        deviations = solve_triangular(root, normals[:, : len(mean)].T, lower=True, trans="T").T
        weights = [
            np.asarray(mean) + np.sqrt(variance) * deviations,
            normals[:, len(mean) :] / np.sqrt(WAVES),
        ]
        weights += [variance, (noises.variance * noises.detail)[:, None]]
        gap = spacing(process.kernel, np.asarray(centres.x)[np.asarray(centres.real)]) or 1
        frequencies = np.tile(np.sqrt(process.kernel.roughness) / gap, (WAVES, 1))
        frequencies[frequencies > 0] *= rng.standard_normal(np.count_nonzero(frequencies))
        return cls(centres, frequencies.T, np.hstack(weights))

    def values(self, x: np.ndarray, draws: np.ndarray, noise: Any = 1.0) -> np.ndarray:
        """[draw, point] at x. `noise` [point], the noise's variance there over σ², scales the detail."""
        return self._evaluated(self.weights[draws], x, noise)

    def about_mean(self, x: np.ndarray, draws: np.ndarray, noise: Any) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean [point], and `values` less that mean, from one pass over the centres."""
        mean = pad(self.weights[:, : len(self.centres.x)].mean(0), self.weights.shape[1])
        found = self._evaluated(np.vstack([mean, self.weights[draws] - mean]), x, noise)
        return found[0], found[1:]

    def mean(self) -> Expansion:
        kernel, x, _, root = jax.device_get(self.centres)
        mean = self.weights[:, : len(x)].mean(0)
        return Expansion(
            kernel, x, solve_triangular(root, mean, lower=True, trans="T")[None] * self.centres.real
        )

    def expansion(self, rng: np.random.Generator) -> Expansion:
        """The draws in a form that can be averaged over inputs.

        s(x) g(x) has no such form. In its place, each centre's value is moved by as much as the other centres
        leave open there, which adds about as much uncertainty to an average.
        """
        kernel, x, real, root = jax.device_get(self.centres)
        inverse = solve_triangular(root, np.eye(len(x)), lower=True) * real
        left_open = np.divide(1, np.sum(inverse**2, axis=0), out=np.zeros(len(x)), where=real)
        moves = np.sqrt(self.weights[:, -2:-1] * left_open) * _opposite_pairs(rng, len(self.weights), len(x))
        return Expansion(kernel, x, (self.weights[:, : len(x)] + moves @ inverse.T) @ inverse)

    def _evaluated(self, weights: np.ndarray, x: np.ndarray, noise: Any) -> np.ndarray:
        points = np.column_stack([x, np.broadcast_to(noise, len(x))])
        return _tiled(_features, (self.centres, self.frequencies), _combined, weights, points)


def _opposite_pairs(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    normals = rng.standard_normal((count // 2, 1, size)) * [[1], [-1]]
    return pad(normals.reshape(-1, size), count)


def _tiled(prepare: Any, fixed: Any, combine: Any, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`combine(weights, prepare(*fixed, x))` as [draw, point], a tile at a time."""
    result = np.empty((len(weights), len(x)))
    firsts = range(0, len(weights), DRAWS_A_TILE)
    fixed, groups = jax.device_put(
        (fixed, [pad(weights[i : i + DRAWS_A_TILE], DRAWS_A_TILE) for i in firsts])
    )

    def fill(start: int) -> None:
        prepared = prepare(*fixed, pad(x[start : start + POINTS_A_TILE], POINTS_A_TILE))
        for first, group in zip(firsts, groups, strict=True):
            tile = result[first : first + DRAWS_A_TILE, start : start + POINTS_A_TILE]
            tile[:] = np.asarray(combine(group, prepared))[: len(tile), : tile.shape[1]]

    runtime.in_threads(fill, range(0, len(x) if len(weights) else 0, POINTS_A_TILE))
    return result


@jax.jit
def _features(centres: Centres, frequencies: Array, points: Array) -> tuple[Array, ...]:
    x, noise = points[:, :-1], points[:, -1]
    phases = (x @ frequencies).T
    return *centres.features(x), noise, jnp.vstack([jnp.cos(phases), jnp.sin(phases)])


@jax.jit
def _combined(weights: Array, prepared: tuple[Array, ...]) -> Array:
    features, left_open, noise, waves = prepared
    v, amplitudes, scale, detail = jnp.split(weights, np.cumsum([len(features), len(waves), 1]), axis=1)
    return v @ features + jnp.sqrt(scale * left_open + detail * noise) * (amplitudes @ waves)


_covariances, _expanded = jax.jit(covariance), jax.jit(jnp.matmul)


@jax.jit
def _input_means(kernel: Kernel, centres: Array, nodes: Array, weights: Array) -> Array:
    def of_input(one: tuple[Array, ...]) -> Array:
        categorical, roughness, saturation, centres, nodes, weights = one
        r = distance(categorical, centres[:, None], nodes)
        return jnp.exp(-roughness * variogram(r, saturation, kernel.jaggedness)) @ weights

    inputs = kernel.categorical, kernel.roughness, kernel.saturation, centres.T, nodes, weights
    return jax.lax.map(of_input, inputs)
