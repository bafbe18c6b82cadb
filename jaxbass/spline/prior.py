"""The prior on a surface: how many terms, of what kind, and how large their coefficients."""

from math import comb, perm
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass.spline.basis import Terms


class Prior(NamedTuple):
    levels: Any  # [input]: a categorical input's number of levels, else 0
    log_layout: Any  # [order + 1]: log probability of one way to place that many inputs among the factors
    edge: Any  # probability that a knot is at the edge
    count_shape: Any  # terms ~ Poisson(λ), λ ~ Gamma(count_shape, count_rate)
    count_rate: Any
    max_terms: Any
    min_support: Any  # observations on which a term must be non-zero
    g_shape: Any  # g ~ InverseGamma(g_shape, g_scale)
    g_scale: Any
    noise_dof: Any  # Σ ~ InverseWishart(noise_dof, diag(noise_scale)); one scale, or one an output
    noise_scale: Any


def make_prior(
    levels: Any,
    observations: float,
    *,
    orders: Any = (1, 1, 1),
    edge: float = 0.0,
    count_shape: float = 10.0,
    count_rate: float = 10.0,
    max_terms: int = 1000,
    min_support: float | None = None,
    g_shape: float = 0.5,
    g_scale: float | None = None,
    noise_dof: float = 0.0,
    noise_scale: float | None = None,
) -> Prior:
    """Classical BASS by default, for outputs of unit variance. `orders` weighs terms of 1, 2, … factors."""
    inputs = len(levels)
    weights = np.asarray(orders, float)[:inputs]
    layouts = [comb(len(weights), order) * perm(inputs, order) for order in range(1, len(weights) + 1)]
    with np.errstate(divide="ignore"):
        log_layout = np.log(np.append(0, weights / weights.sum() / np.array(layouts, float)))
    if min_support is None:
        min_support = min(20, observations / 10)
    if g_scale is None:
        g_scale = observations / 2
    if noise_scale is None:
        noise_scale = 1e-9 * observations  # keeps g's posterior proper when y can be fitted exactly
    scalars = edge, count_shape, count_rate, max_terms, min_support, g_shape, g_scale, noise_dof, noise_scale
    return Prior(np.asarray(levels, np.int32), log_layout, *map(np.float64, scalars))


def log_layout_prior(terms: Terms, prior: Prior) -> Array:
    """Log prior of which inputs a term uses in which factors; −∞ for none, or for one used twice."""
    used = terms.sign != 0
    same = (terms.input[..., None] == terms.input[..., None, :]) & used[..., None] & used[..., None, :]
    order = used.sum(-1)
    return jnp.where(same.sum((-1, -2)) == order, prior.log_layout[order], -jnp.inf)


def log_count_ratio(count: Array, prior: Prior) -> Array:
    """log p(count + 1) / p(count), with λ integrated out."""
    ratio = (prior.count_shape + count) / ((count + 1) * (prior.count_rate + 1))
    return jnp.where(count < prior.max_terms, jnp.log(ratio), -jnp.inf)


def log_g_prior(log_g: Array, prior: Prior) -> Array:
    """The density of log g, up to a constant."""
    return -prior.g_shape * log_g - prior.g_scale * jnp.exp(-log_g)


def draw_factors(inputs: Array, used: Array, uniform: Array, prior: Prior, squares: bool = False) -> Terms:
    """Signs, knots and subsets from their prior, given the inputs and one uniform number a factor.

    With `squares`, half of the factors are squared. A late binary digit of the uniform number decides which.
    """
    levels = prior.levels[inputs]
    falling = uniform < 0.5
    place = (2 * uniform % 1 - prior.edge) / (1 - prior.edge)
    subset = 1 + (uniform * ((1 << levels) - 2)).astype(jnp.int32)
    power = 1 + (uniform * 2**20 % 1 < 0.5) if squares else 1
    return Terms(
        input=inputs,
        sign=jnp.where(used, jnp.where(falling, -power, power), 0).astype(jnp.int32),
        knot=jnp.where(place < 0, falling, place),
        subset=jnp.where(used & (levels > 0), subset, 0),
    )
