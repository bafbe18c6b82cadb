"""The covariance function: a constant, a linear part and a curved part."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array


class Kernel(NamedTuple):
    """k(a, b) = level + Σ slopesᵢ (aᵢ − ½)(bᵢ − ½) + curved · exp(−½ Σ roughnessᵢ (aᵢ − bᵢ)²).

    Numeric inputs span [0, 1]. A categorical input is its level's position: its product in the linear part is
    ½ for equal levels and otherwise 0, and its squared difference is 0 for equal levels and otherwise 1.
    Variances are in units of the noise variance of a row of weight 1.
    """

    categorical: Any  # [input], boolean
    level: Any  # variance of the constant
    slopes: Any  # [input]: variance of each linear effect
    curved: Any  # variance of the curved part
    roughness: Any  # [input]: 1 / length²; 0 leaves the input out of the curved part


def covariance(kernel: Kernel, a: Array, b: Array) -> Array:
    """k between points a [m, input] and b [n, input], as [m, n] in the precision of `a`."""
    return _paired(kernel, a[:, None], b)


def variance(kernel: Kernel, x: Array) -> Array:
    """k(x, x) at each of the points x [point, input]."""
    return _paired(kernel, x, x)


def _paired(kernel: Kernel, a: Array, b: Array) -> Array:
    level, slopes, curved, roughness, b = (
        jnp.asarray(part, a.dtype)
        for part in (kernel.level, kernel.slopes, kernel.curved, kernel.roughness, b)
    )
    linear = jnp.where(kernel.categorical, (a == b).astype(a.dtype) / 2, (a - 0.5) * (b - 0.5))
    squared = jnp.where(kernel.categorical, a != b, (a - b) ** 2)
    return level + jnp.sum(linear * slopes, -1) + curved * jnp.exp(-0.5 * jnp.sum(squared * roughness, -1))
