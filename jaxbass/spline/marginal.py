"""Collapsed data, and what a basis implies about them once coefficients and noise are integrated out.

A Gram matrix here is that of the weighted columns [terms, outputs, constant], in that order.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxbass.basics.compiling import factorised
from jaxbass.runtime import pad, round_up
from jaxbass.spline.prior import Prior


class Data(NamedTuple):
    """Distinct rows. Padding rows have weight and count zero."""

    x: Any  # [input, row]
    y: Any  # [output, row]: weighted means
    weight: Any  # [row]: summed precision weights
    count: Any  # [row]: observations
    scatter: Any  # [output, output]: about the rows' means


def collapse(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, step: int = 16) -> Data:
    """Merge observations x [n, input], y [n, output] that share their inputs. The posterior is unchanged."""
    weights = np.ones(len(x)) if weights is None else weights
    if len(np.unique(x.sum(1))) == len(x):  # no two rows are alike, and sorting them all would be slow
        return padded(Data(x.T, y.T, weights, np.ones(len(x)), np.zeros((y.shape[1],) * 2)), step)
    keys = np.ascontiguousarray(x + 0.0).view(np.dtype((np.void, 8 * x.shape[1])))[:, 0]
    _, first, row, count = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    weight = np.bincount(row, weights)
    means = np.array([np.bincount(row, weights * column) for column in y.T]) / weight
    residual = y - means.T[row]
    return padded(Data(x[first].T, means, weight, count, residual.T @ (weights[:, None] * residual)), step)


def padded(data: Data, step: int = 16) -> Data:
    """Rows padded to one of a few multiples of `step`, so that similar problems share a compilation."""
    rows = len(data.weight)
    size = round_up(rows, max(step, 2 ** (rows.bit_length() - 5)))
    x, y, weight, count = (pad(np.asarray(part, float), size, -1) for part in data[:4])
    return Data(x, y, weight, count, data.scatter)


def centred(gram: Array) -> Array:
    """The Gram matrix with the constant projected out, which is what a flat prior on the intercept does."""
    sums = gram[-1, :-1]
    return gram[:-1, :-1] - jnp.outer(sums, sums / gram[-1, -1])


def cholesky(matrix: Array) -> Array:
    factor = partial(jax.lax.linalg.cholesky, symmetrize_input=False)
    return jnp.sqrt(matrix) if len(matrix) == 1 else factorised(factor, matrix)


def solve_lower(triangle: Array, right: Array) -> Array:
    solve = partial(solve_triangular, lower=True)
    return right / triangle if len(triangle) == 1 else factorised(solve, triangle, right)


def inverse_root(matrix: Array) -> Array:
    """L⁻¹, where L Lᵀ is `matrix`."""
    return solve_lower(cholesky(matrix), jnp.eye(len(matrix)))


def project(gram: Array, active: Array) -> tuple[Array, Array]:
    """L⁻¹ for the active terms' block of a centred Gram matrix, and L⁻¹ times their later columns."""
    slots = len(active)
    block = jnp.where(active & active[:, None], gram[:slots, :slots], jnp.eye(slots))
    root = inverse_root(block) * active
    return root, root @ gram[:slots, slots:]


def residual_scatter(total: Array, explained: Array, log_g: Array, data: Data, prior: Prior) -> Array:
    """S = Ψ + YᵀY − Q g / (1 + g)."""
    noise = prior.noise_scale * jnp.eye(len(total))
    return noise + data.scatter + (total - explained) + explained * jax.nn.sigmoid(-log_g)


def degrees_of_freedom(data: Data, prior: Prior) -> Array:
    return data.count.sum() - 1 + prior.noise_dof


def real_outputs(gram: Array, data: Data) -> Array:
    """[output]: false for a later output that is all zeros. Such padding changes no posterior."""
    outputs = len(data.y)
    return (jnp.diag(gram)[-1 - outputs : -1] + jnp.diag(data.scatter) > 0) | (jnp.arange(outputs) == 0)


def log_marginal(scatter: Array, coefficients: Array, log_g: Array, dof: Array) -> Array:
    """log p(Y | terms, g), up to a constant, for terms × outputs `coefficients` that leave the scatter S."""
    half_log_det = jnp.log(jnp.diag(cholesky(scatter))).sum()
    return -coefficients / 2 * jax.nn.softplus(log_g) - dof * half_log_det


class Conditional(NamedTuple):
    """Given terms and g: Σ ~ InverseWishart(dof, scatter), and coefficients ~ N(mean, rootᵀ root ⊗ Σ)."""

    term_means: Array  # [term]
    output_means: Array  # [output]
    mean: Array  # [term, output]
    root: Array  # [term, term]
    scatter: Array
    dof: Array
    total_weight: Array


def conditional(gram: Array, active: Array, log_g: Array, data: Data, prior: Prior) -> Conditional:
    slots, inner, shrinkage = len(active), centred(gram), jax.nn.sigmoid(log_g)
    root, projected = project(inner, active)
    means = gram[-1, :-1] / gram[-1, -1]
    return Conditional(
        term_means=means[:slots] * active,
        output_means=means[slots:],
        mean=shrinkage * root.T @ projected,
        root=jnp.sqrt(shrinkage) * root,
        scatter=residual_scatter(inner[slots:, slots:], projected.T @ projected, log_g, data, prior),
        dof=degrees_of_freedom(data, prior),
        total_weight=gram[-1, -1],
    )
