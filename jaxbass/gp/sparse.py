"""The posterior of one output, at a cost that grows only linearly with the rows.

The function is known through its values at some centres, and what those leave open counts as more noise
(FITC; Snelson and Ghahramani 2006). With every distinct row a centre, that is the exact posterior.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxbass import runtime
from jaxbass.gp.kernel import Kernel, covariance
from jaxbass.gp.tuning import Rows, padded_size
from jaxbass.runtime import pad

JITTER = 2e-16  # of the kernel's variance, for each centre: the bound on the factorisation's rounding
ROWS_A_TILE = 1024
GROUPS = 8  # of tiles, each added up in one thread; a fixed number rounds alike on every machine


class Centres(NamedTuple):
    kernel: Kernel
    x: Any  # [centre, input]
    real: Any  # [centre]: False for padding
    root: Any  # L, where L Lᵀ is the centres' covariance

    def features(self, x: Array) -> tuple[Array, Array]:
        """a = L⁻¹ k(centres, x) as [centre, point], and the variance [point] that the centres leave open."""
        found = solve_triangular(self.root, (covariance(self.kernel, x, self.x) * self.real).T, lower=True)
        return found, jnp.maximum(self.kernel.level + self.kernel.curved - jnp.sum(found**2, axis=0), 0)


class Posterior(NamedTuple):
    """f(x) = a(x) · v + the part left open, where v ~ N(mean, σ² (root rootᵀ)⁻¹)."""

    centres: Centres
    mean: Any  # [centre]
    root: Any  # [centre, centre]


def condition(kernel: Kernel, rows: Rows, most: int) -> Posterior:
    """The posterior whose centres are the first `most` distinct points of the rows."""
    first = np.sort(np.unique(rows.x[: 16 * most], axis=0, return_index=True)[1])[:most]
    size = padded_size(min(most, len(rows.y)))
    centres = _factorised(kernel, pad(rows.x[first], size), np.arange(size) < len(first))
    # Each factorisation must end before `in_threads` limits BLAS's threads, or its rounding would vary.
    jax.block_until_ready(centres)

    def summed(tiles: list[Rows]) -> Any:
        total = _products(centres, tiles[0])
        for tile in tiles[1:]:
            total = jax.block_until_ready(total + _products(centres, tile))
        return total

    tiles = _tiles(rows, len(rows.y))
    groups = runtime.in_threads(summed, [tiles[i::GROUPS] for i in range(min(GROUPS, len(tiles)))])
    return Posterior(centres, *jax.block_until_ready(_solved(sum(groups[1:], groups[0]))))


def leave_one_out(posterior: Posterior, rows: Rows, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the first `count` rows, given all others: its residual, and its variance / σ²."""
    found = runtime.in_threads(lambda tile: np.asarray(_left_out(posterior, tile)), _tiles(rows, count))
    residuals, variances = np.hstack(found)[:, : min(count, len(rows.y))]
    return residuals, variances


def _tiles(rows: Rows, count: int) -> list[Rows]:
    size = min(ROWS_A_TILE, padded_size(len(rows.y)))
    return [rows.take(slice(start, start + size), size) for start in range(0, min(count, len(rows.y)), size)]


@jax.jit
def _factorised(kernel: Kernel, x: Array, real: Array) -> Centres:
    diagonal = jnp.where(real, JITTER * len(x) * (kernel.level + kernel.curved), 1)
    matrix = covariance(kernel, x, x) * real * real[:, None] + jnp.diag(diagonal)
    return Centres(kernel, x, real, _cholesky(matrix))


@jax.jit
def _products(centres: Centres, rows: Rows) -> Array:
    """Σ w a [a, y], with each row's weight w lowered by what the centres leave open there."""
    features, left_open = centres.features(rows.x)
    return features * (rows.weights / (1 + rows.weights * left_open)) @ jnp.vstack([features, rows.y]).T


@jax.jit
def _solved(products: Array) -> tuple[Array, Array]:
    root = _cholesky(jnp.eye(len(products)) + products[:, :-1])
    return cho_solve((root, True), products[:, -1]), root


@jax.jit
def _left_out(posterior: Posterior, rows: Rows) -> Array:
    features, left_open = posterior.centres.features(rows.x)
    noise = 1 / rows.weights + left_open
    leverage = jnp.sum(solve_triangular(posterior.root, features, lower=True) ** 2, axis=0) / noise
    return jnp.stack([rows.y - posterior.mean @ features, noise]) / jnp.maximum(1 - leverage, 1e-14)


_cholesky = partial(jax.lax.linalg.cholesky, symmetrize_input=False)
