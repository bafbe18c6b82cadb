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
from jaxbass.gp.kernel import Kernel, covariance
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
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

    x: Any
    y: Any
    weights: Any
    categorical: Any
    outputs: Any


def tune(tables: Sequence[Runs]) -> list[Tuned]:
    items = [_padded(runs.where(some_of(len(runs.x), c.MOST_TUNING_RUNS))) for runs in tables]
    working_bytes = 100 * max(item.x.size * len(item.x) for item in items)
    found = runtime.in_batches(runtime.compiled(_climb), items, working_bytes)
    return [_unpadded(tuned, len(runs.levels)) for tuned, runs in zip(found, tables, strict=True)]


def _unpadded(tuned: Tuned, conditions: int) -> Tuned:
    return jax.tree.map(lambda leaf: leaf[:conditions] if leaf.ndim else leaf, tuned)


def _padded(runs: Runs) -> _Padded:
    rows, (conditions, outputs) = (
        max(32, 2 ** (len(runs.x) - 1).bit_length()),
        (runs.x.shape[1], runs.y.shape[1]),
    )
    # A padding condition stays at ½, where the kernel's linear part is zero.
    x = pad(pad(runs.x - 0.5, round_up(conditions, c.CONDITIONS_STEP), 1), rows) + 0.5
    y = pad(pad(runs.y - runs.y.mean(0), round_up(outputs, 2 * c.SUMMARIES_STEP), 1), rows)
    return _Padded(x, y, pad(runs.weights, rows), pad(runs.levels > 0, x.shape[1]), np.float64(outputs))


def _climb(runs: _Padded) -> Tuned:
    """Tune the slopes alone, and then all scales. Rprop's steps suit scales that span many decades."""
    ones = jnp.ones(len(runs.categorical))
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
    slopes, variance, roughness = jax.tree.map(jnp.exp, scales)
    kernel = Kernel(runs.categorical, c.FLAT_VARIANCE, slopes, curved * variance, roughness)
    given = exact.condition(jax.lax.stop_gradient(kernel), runs.x, runs.y, runs.weights)
    solved, scatter = given.whitener.T @ given.whitened, given.whitened.T @ given.whitened
    inverse = jnp.linalg.inv(scatter + jnp.diag(c.TUNING_RIDGE * jnp.diag(scatter) + 1e-12))
    inverse += c.TUNING_RIDGE * jnp.diag(jnp.diag(inverse))
    dof = jnp.sum(runs.weights > 0) - 1
    slope = runs.outputs * given.whitener.T @ given.whitener - dof * solved @ inverse @ solved.T
    offsets = jax.tree.map(
        lambda scale, centre, sd: jnp.sum(((scale - centre) / sd) ** 2),
        scales,
        usual,
        Scales(c.VARIANCE_PRIOR_SD, c.VARIANCE_PRIOR_SD, c.ROUGHNESS_PRIOR_SD),
    )
    return (jnp.sum(slope * covariance(kernel, runs.x, runs.x)) + sum(offsets)) / 2
