"""The kernels of the linear model and of the Gaussian process, at their posterior mode.

Both have a scale for each condition, so a condition with no effect gets a scale near zero and drops out.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbass.basics.ragged import some_of
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.table import Table
from jaxbass.runtime import once, pad, round_up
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
    weights, y = table.weights[places] * (places >= 0), table.y[:, places]
    y -= (y @ weights / weights.sum())[:, None]
    runs = table._replace(y=y, weights=weights, columns=table.columns[:, places])
    ones = jnp.ones(runs.owners.shape[1])
    usual = Scales(np.log(c.USUAL_SLOPE) * ones, jnp.log(c.USUAL_CURVED), np.log(c.USUAL_ROUGHNESS) * ones)
    start, unravel = ravel_pytree(usual)
    highest = ravel_pytree(Scales(np.inf * ones, jnp.log(c.LARGEST_CURVED), np.inf * ones))[0]

    def stage(logs: Array, curved: Array) -> tuple[Array, Array]:
        def step(carry: Any) -> Any:
            # Rprop suits scales that span many decades. optax's acts on each gradient one step late, and so
            # needs twice as many.
            logs, last, _, number = carry
            downhill = -jax.grad(lambda logs: _loss(unravel(logs), usual, curved, runs))(logs)
            length = jnp.where(
                last == 0, np.inf, abs(last) * jnp.where(downhill * last > 0, c.STEP_GROWTH, 0.5)
            )
            move = jnp.sign(downhill) * jnp.minimum(length, c.LONGEST_STEP)
            moved = jnp.minimum(logs + move, highest)
            return moved, move, downhill @ (moved - logs), number + 1

        def climbing(carry: Any) -> Array:
            return (carry[2] > c.LEAST_TUNING_GAIN) & (carry[3] < c.MOST_TUNING_STEPS)

        logs = jax.lax.while_loop(climbing, step, (logs, 0 * logs, jnp.array(np.inf), jnp.array(0)))[0]
        return logs, logs

    return Tuned(*map(unravel, jax.lax.scan(stage, start, jnp.array([False, True]))[1]))


def _kernel_matrix(scales: Scales, curved: Array, runs: Table) -> Array:
    """`Kernel`'s covariance among the runs. As matrix products, it and its gradient cost a fifth as much."""
    slopes, variance, roughness = jax.tree.map(jnp.exp, scales)
    columns = once(runs.columns.T - 0.5)
    linear, products = (columns * (runs.owners @ each) @ columns.T for each in (slopes, roughness))
    halves = columns**2 @ (runs.owners @ roughness) / 2
    return c.FLAT_VARIANCE + linear + curved * variance * jnp.exp(products - halves - halves[:, None])


def _loss(scales: Scales, usual: Scales, curved: Array, runs: Table) -> Array:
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
    inverse = jnp.linalg.inv(scatter + jnp.diag(c.TUNING_RIDGE * jnp.diag(scatter) + 1e-12))
    inverse += c.TUNING_RIDGE * jnp.diag(jnp.diag(inverse))
    dof = jnp.sum(runs.weights > 0) - 1
    slope = runs.outputs * precision - solved @ (dof * inverse) @ solved.T
    offsets = jax.tree.map(
        lambda scale, centre, sd: jnp.sum(((scale - centre) / sd) ** 2),
        scales,
        usual,
        Scales(c.VARIANCE_PRIOR_SD, c.VARIANCE_PRIOR_SD, c.ROUGHNESS_PRIOR_SD),
    )
    return (jnp.sum(slope * matrix) + sum(offsets)) / 2
