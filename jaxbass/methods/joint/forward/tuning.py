"""The kernels of the linear model and of the Gaussian process, at their posterior mode.

Both have a scale for each condition, so a condition with no effect gets a scale near zero and drops out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxbass import runtime
from jaxbass.basics.ragged import some_of
from jaxbass.gp import exact
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.linear import linear_columns, linear_terms
from jaxbass.runtime import pad, round_up


class Scales(NamedTuple):
    """The logarithms of a `Kernel`'s fields."""

    slopes: Any
    curved: Any
    roughness: Any


class Tuned(NamedTuple):
    linear: Scales  # only its slopes count
    process: Scales


class _Padded(NamedTuple):
    """Runs padded with zeros to one of a few shapes, so that most studies share one compiled program."""

    columns: Any  # [run, linear term]
    owners: Any  # [linear term, condition]: 1 where the term belongs to the condition
    y: Any
    weights: Any
    outputs: Any


def tune(tables: Sequence[Runs]) -> list[Tuned]:
    items = [_padded(runs.where(some_of(len(runs.x), c.MOST_TUNING_RUNS))) for runs in tables]
    working_bytes = 100 * max(len(item.y) ** 2 for item in items)
    found = runtime.in_batches(runtime.compiled(_climb), items, working_bytes)
    return [_unpadded(tuned, len(runs.levels)) for tuned, runs in zip(found, tables, strict=True)]


def _unpadded(tuned: Tuned, conditions: int) -> Tuned:
    return jax.tree.map(lambda leaf: leaf[:conditions] if leaf.ndim else leaf, tuned)


def _padded(runs: Runs) -> _Padded:
    conditions, outputs = runs.x.shape[1], runs.y.shape[1]
    inputs, columns = linear_terms(runs.levels).input[:, 0], linear_columns(runs.x, runs.levels)
    # On these columns, `Kernel`'s linear part is a dot product, and its distance is Euclidean.
    columns = np.where(runs.levels[inputs] > 0, columns / np.sqrt(2), columns - 0.5)
    rows, width = round_up(len(runs.x), c.TUNING_RUNS_STEP), round_up(len(inputs), c.CONDITIONS_STEP)
    owners = pad(np.eye(round_up(conditions, c.CONDITIONS_STEP))[inputs], width)
    y = pad(pad(runs.y - runs.y.mean(0), round_up(outputs, 2 * c.SUMMARIES_STEP), 1), rows)
    return _Padded(pad(pad(columns, width, 1), rows), owners, y, pad(runs.weights, rows), np.float64(outputs))


def _kernel_matrix(scales: Scales, curved: Array, runs: _Padded) -> Array:
    """`Kernel`'s covariance among the runs. As matrix products, it and its gradient cost a fifth as much."""
    slopes, variance, roughness = jax.tree.map(jnp.exp, scales)
    linear, products = (runs.columns * (runs.owners @ each) @ runs.columns.T for each in (slopes, roughness))
    halves = runs.columns**2 @ (runs.owners @ roughness) / 2
    return c.FLAT_VARIANCE + linear + curved * variance * jnp.exp(products - halves - halves[:, None])


def _climb(runs: _Padded) -> Tuned:
    """Tune the slopes alone, and then all scales. Rprop's steps suit scales that span many decades."""
    ones = jnp.ones(runs.owners.shape[1])
    usual = Scales(np.log(c.USUAL_SLOPE) * ones, jnp.log(c.USUAL_CURVED), np.log(c.USUAL_ROUGHNESS) * ones)
    optimiser = optax.rprop(0.7, eta_plus=1.3, max_step_size=2)

    def step(curved: Array, carry: tuple[Scales, Any]) -> tuple[Scales, Any]:
        scales, memory = carry
        gradient = jax.grad(_loss)(scales, usual, curved, runs)
        update, memory = optimiser.update(gradient, memory)
        scales = optax.apply_updates(scales, update)
        return scales._replace(curved=jnp.minimum(scales.curved, np.log(c.LARGEST_CURVED))), memory

    def stage(scales: Scales, curved: Array) -> tuple[Scales, Scales]:
        steps = jnp.where(curved, c.PROCESS_STEPS, c.LINEAR_STEPS)
        start = scales, optimiser.init(scales)
        scales, _ = jax.lax.fori_loop(0, steps, lambda _, carry: step(curved, carry), start)
        return scales, scales

    _, both = jax.lax.scan(stage, usual, jnp.array([False, True]))
    return Tuned(*(jax.tree.map(lambda leaf, k=k: leaf[k], both) for k in range(2)))


def _loss(scales: Scales, usual: Scales, curved: Array, runs: _Padded) -> Array:
    """A function whose gradient at `scales` is that of −log(prior × evidence).

    The prior on the noise covariance has no preferred scale, or the kernel would grow to meet it.
    The evidence's gradient in the kernel matrix is known in closed form, which spares differentiating a
    Cholesky factorisation, and lets the number of outputs leave out the padding.
    """
    matrix = _kernel_matrix(scales, curved, runs)
    whitener = exact.whitener_of(jax.lax.stop_gradient(matrix), runs.weights)
    whitened = whitener @ runs.y
    solved, scatter = whitener.T @ whitened, whitened.T @ whitened
    inverse = jnp.linalg.inv(scatter + jnp.diag(c.TUNING_RIDGE * jnp.diag(scatter) + 1e-12))
    inverse += c.TUNING_RIDGE * jnp.diag(jnp.diag(inverse))
    dof = jnp.sum(runs.weights > 0) - 1
    slope = runs.outputs * whitener.T @ whitener - dof * solved @ inverse @ solved.T
    offsets = jax.tree.map(
        lambda scale, centre, sd: jnp.sum(((scale - centre) / sd) ** 2),
        scales,
        usual,
        Scales(c.VARIANCE_PRIOR_SD, c.VARIANCE_PRIOR_SD, c.ROUGHNESS_PRIOR_SD),
    )
    return (jnp.sum(slope * matrix) + sum(offsets)) / 2
