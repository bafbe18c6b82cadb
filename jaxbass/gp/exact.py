"""The exact posterior and evidence of outputs that share one kernel.

The model is Y ~ MatrixNormal(0, K + diag(1 / weights), Σ), with Σ ~ InverseWishart(noise_dof, noise_scale)
integrated out. A row of weight 0 is padding: it changes nothing, as long as its values are finite.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import multigammaln

from jaxbass.gp.kernel import Kernel, covariance, variance


class Conditioned(NamedTuple):
    """A process given its training rows."""

    kernel: Kernel
    x: Any  # [row, input]
    whitener: Any  # [row, row]: R, with RᵀR = (K + diag(1 / weights))⁻¹, and zero columns for padding
    whitened: Any  # [row, output]: R Y, whose rows are independent N(0, Σ) under the model


def condition(kernel: Kernel, x: Array, y: Array, weights: Array) -> Conditioned:
    """The process given x [row, input], y [row, output] and the rows' precisions [row]."""
    root = _root(covariance(kernel, x, x), weights)
    whitener = solve_triangular(root, jnp.diag(jnp.sqrt(weights)), lower=True)
    return Conditioned(kernel, x, whitener, whitener @ y)


def predict(process: Conditioned, x: Array) -> tuple[Array, Array]:
    """The function's posterior mean [point, output] at x, and its covariance there [point] in units of Σ."""
    cross = covariance(process.kernel, x, process.x) @ process.whitener.T
    return cross @ process.whitened, jnp.maximum(variance(process.kernel, x) - jnp.sum(cross**2, axis=1), 0)


def log_evidence(
    kernel: Kernel, x: Array, y: Array, weights: Array, noise_dof: Any = None, noise_scale: Any = 1.0
) -> Array:
    """log p(Y | kernel), the normalised matrix-t density. It can be jitted, and differentiated in the kernel.

    Args:
        kernel: shared by all outputs.
        x: [row, input].
        y: [row, output].
        weights: [row] precisions, or 0 for padding.
        noise_dof: of Σ's prior, above outputs − 1. The default, outputs + 1, makes each correlation uniform.
        noise_scale: of Σ's prior; a number, or one for each output.
    """
    outputs, real = y.shape[1], weights > 0
    prior_dof = outputs + 1.0 if noise_dof is None else noise_dof
    dof, scales = prior_dof + real.sum(), noise_scale * jnp.ones(outputs, y.dtype)
    root = _root(covariance(kernel, x, x), weights)
    whitened = solve_triangular(root, jnp.sqrt(weights)[:, None] * y, lower=True)
    rows_log_det = 2 * jnp.log(jnp.diag(root)).sum() - jnp.log(jnp.where(real, weights, 1)).sum()
    return (
        multigammaln(dof / 2, outputs)
        - multigammaln(prior_dof / 2, outputs)
        - outputs / 2 * (real.sum() * jnp.log(jnp.pi) + rows_log_det)
        + prior_dof / 2 * jnp.log(scales).sum()
        - dof / 2 * jnp.linalg.slogdet(jnp.diag(scales) + whitened.T @ whitened)[1]
    )


def _root(matrix: Array, weights: Array) -> Array:
    """The Cholesky factor of I + W^½ K W^½, which unlike K + W⁻¹ is finite at weight 0."""
    roots = jnp.sqrt(weights)
    return jnp.linalg.cholesky(roots[:, None] * matrix * roots + jnp.eye(len(roots), dtype=matrix.dtype))
