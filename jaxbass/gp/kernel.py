"""The covariance function: a constant, a linear part and a curved part."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# Inputs are added this many at a time. On a CPU that is 25 times faster than a sum over an axis of inputs.
INPUTS_A_PASS = 4


class Kernel(NamedTuple):
    """k(a, b) = level + Σ slopesᵢ (aᵢ − ½)(bᵢ − ½) + curved · exp(−Σ roughnessᵢ γᵢ(|aᵢ − bᵢ|)).

    The variogram is γ(r) = r² / (2 (1 + saturation · r²)) + jaggedness · r. Without its two options the
    curved part is squared-exponential. With saturation an input can vary quickly and yet interact little
    with the others, as in an additive model. Jaggedness allows kinks and steps.

    Numeric inputs span [0, 1]. A categorical input is its level's position: its product in the linear part is
    ½ for equal levels and otherwise 0, and its distance r is 0 for equal levels and otherwise 1.
    Variances are in units of the noise variance of a row of weight 1.
    """

    categorical: Any  # [input], boolean
    level: Any  # variance of the constant
    slopes: Any  # [input]: variance of each linear effect, or None for no linear part
    curved: Any  # variance of the curved part
    roughness: Any  # [input]: 1 / length²; 0 leaves the input out of the curved part
    saturation: Any = None  # [input]
    jaggedness: Any = None


def covariance(kernel: Kernel, a: Array, b: Array) -> Array:
    """k between points a [m, input] and b [n, input], as [m, n] in the precision of `a`."""
    return _paired(kernel, a[:, None], b)


def variance(kernel: Kernel, x: Array) -> Array:
    """k(x, x) at each of the points x [point, input]."""
    return _paired(kernel, x, x)


def distance(categorical: Array, a: Array, b: Array) -> Array:
    """r between values of one input."""
    return jnp.minimum(jnp.abs(a - b), jnp.where(categorical, 1, jnp.inf).astype(a.dtype))


def variogram(r: Array, saturation: Any, jaggedness: Any) -> Array:
    smooth = r**2 / 2 if saturation is None else r**2 / (2 + 2 * saturation * r**2)
    return smooth if jaggedness is None else smooth + jaggedness * r


def _paired(kernel: Kernel, a: Array, b: Array) -> Array:
    (level, slopes, curved, roughness, saturation, jaggedness), a, b = jax.tree.map(
        lambda part: jnp.asarray(part, jnp.result_type(a)), (kernel[1:], a, b)
    )

    def add(sums: tuple[Array, Array], one_input: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
        (linear, exponent), (categorical, slope, rough, saturated, a, b) = sums, one_input
        if slope is not None:
            linear += slope * jnp.where(categorical, (a == b).astype(a.dtype) / 2, (a - 0.5) * (b - 0.5))
        return (
            linear,
            exponent + rough * variogram(distance(categorical, a, b), saturated, jaggedness),
        ), None

    zeros = jnp.zeros(jnp.broadcast_shapes(a.shape[:-1], b.shape[:-1]), a.dtype)
    inputs = kernel.categorical, slopes, roughness, saturation, jnp.moveaxis(a, -1, 0), jnp.moveaxis(b, -1, 0)
    start = level if slopes is None else level + zeros, zeros
    (linear, exponent), _ = jax.lax.scan(add, start, inputs, unroll=INPUTS_A_PASS)
    return linear + curved * jnp.exp(-exponent)
