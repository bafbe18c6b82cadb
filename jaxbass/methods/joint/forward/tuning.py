"""The kernels of the linear model and of the Gaussian process, at their posterior mode.

Both have a scale for each condition, so a condition with no effect gets a scale near zero and drops out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbass.basics.compiling import factorised, once
from jaxbass.basics.ragged import some_of
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.table import Table
from jaxbass.runtime import pad, round_up
from jaxbass.spline.marginal import inverse_root


class Scales(NamedTuple):
    """The logarithms of a `Kernel`'s fields."""

    slopes: Any
    curved: Any
    roughness: Any


class Tuned(NamedTuple):
    linear: Scales  # only its slopes count
    process: Scales


def tuning_runs(table: Table) -> np.ndarray:
    """[part, run]: the places of the runs to tune on without each part, padded with −1."""
    others = [np.flatnonzero((table.part != k) & (table.weights > 0)) for k in range(c.PARTS)]
    chosen = [places[some_of(len(places), c.MOST_TUNING_RUNS)] for places in others]
    size = round_up(max(map(len, chosen)), c.TUNING_RUNS_STEP)
    return np.array([pad(places + 1, size) - 1 for places in chosen])


def tune(table: Table, places: Array) -> Tuned:
    """On the runs at `places`: first the slopes alone, and then all scales."""
    weights = table.weights[places] * (places >= 0)
    both = jnp.vstack([table.columns, table.y])[:, places]
    # The constant's prior is flat, so centring changes nothing but the rounding.
    both = both.at[1:].add(-(both[1:] @ weights / weights.sum())[:, None])
    ones, terms, dof = jnp.ones(table.owners.shape[1]), len(table.columns), jnp.sum(weights > 0) - 1
    usual = Scales(np.log(c.USUAL_SLOPE) * ones, jnp.log(c.USUAL_CURVED), np.log(c.USUAL_ROUGHNESS) * ones)
    runs = table._replace(columns=both[:terms], y=both[terms:], weights=weights)
    # A linear model sees only the products of its terms and the summaries, which these few rows keep.
    few = factorised(partial(jnp.linalg.qr, mode="r"), (both * jnp.sqrt(weights)).T).T
    condensed = table._replace(columns=few[:terms], y=few[terms:], weights=jnp.ones(few.shape[1]))
    linear = _climb(lambda scales: _loss(scales, usual, False, condensed, dof), usual, dof)
    return Tuned(linear, _climb(lambda scales: _loss(scales, usual, True, runs, dof), linear, dof))


def _climb(loss: Callable[[Scales], Array], start: Scales, dof: Array) -> Scales:
    """By Rprop, which suits scales that span many decades.

    optax's acts on each gradient one step late, and so needs twice as many.
    """
    logs, unravel = ravel_pytree(start)
    ones = jnp.ones_like(start.slopes)
    ceilings = Scales(np.log(c.LARGEST_SLOPE) * ones, np.log(c.LARGEST_CURVED), np.inf * ones)
    highest, _ = ravel_pytree(ceilings)

    def step(carry: Any) -> Any:
        logs, last, _, number = carry
        downhill = -ravel_pytree(jax.grad(loss)(unravel(logs)))[0]
        length = abs(last) * jnp.where(downhill * last > 0, c.STEP_GROWTH, 0.5)
        move = jnp.sign(downhill) * jnp.where(last == 0, c.LONGEST_STEP, jnp.minimum(length, c.LONGEST_STEP))
        moved = jnp.minimum(logs + move, highest)
        return moved, move, downhill @ (moved - logs), number + 1

    def climbing(carry: Any) -> Array:
        return (carry[2] > c.LEAST_GAIN_A_RUN * dof) & (carry[3] < c.MOST_TUNING_STEPS)

    return unravel(jax.lax.while_loop(climbing, step, (logs, 0 * logs, jnp.array(np.inf), jnp.array(0)))[0])


def _kernel_matrix(scales: Scales, curved: bool, runs: Table) -> Array:
    """`Kernel`'s covariance among the runs. As matrix products, it and its gradient cost a fifth as much."""
    slopes, variance, roughness = jax.tree.map(jnp.exp, scales)
    columns = once(runs.columns.T)
    linear = columns * (runs.owners @ slopes).at[0].set(c.FLAT_VARIANCE) @ columns.T
    if not curved:
        return linear
    halves = columns**2 @ (runs.owners @ roughness) / 2
    return linear + variance * jnp.exp(
        once(columns * (runs.owners @ roughness) @ columns.T - halves - halves[:, None])
    )


def _loss(scales: Scales, usual: Scales, curved: bool, runs: Table, dof: Array) -> Array:
    """A function whose gradient at `scales` is that of −log(prior × evidence).

    The prior on the noise covariance has no preferred scale, or the kernel would grow to meet it.
    The evidence's gradient in the kernel matrix is known in closed form, which spares differentiating a
    Cholesky factorisation, and lets the number of outputs leave out the padding.
    """
    matrix, roots = _kernel_matrix(scales, curved, runs), jnp.sqrt(runs.weights)
    total = roots[:, None] * jax.lax.stop_gradient(matrix) * roots + jnp.eye(len(roots))
    # The transposes are free, since LAPACK works on columns. Products of rows are the fast ones.
    whitener = once(inverse_root(total.T).T * roots[:, None])
    precision = whitener @ whitener.T
    solved = precision @ runs.y.T
    scatter = runs.y @ solved
    inverse = factorised(jnp.linalg.inv, scatter + jnp.diag(c.TUNING_RIDGE * jnp.diag(scatter) + 1e-12))
    inverse += c.TUNING_RIDGE * jnp.diag(jnp.diag(inverse))
    slope = runs.outputs * precision - solved @ (dof * inverse) @ solved.T
    offsets = jax.tree.map(
        lambda scale, centre, sd: jnp.sum(((scale - centre) / sd) ** 2),
        scales,
        usual,
        Scales(c.VARIANCE_PRIOR_SD, c.VARIANCE_PRIOR_SD, c.ROUGHNESS_PRIOR_SD),
    )
    return (jnp.sum(slope * matrix) + sum(offsets)) / 2
