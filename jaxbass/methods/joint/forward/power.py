"""How far to trust the likelihood: the power that makes its intervals as wide as held-out errors are.

A run often differs from its prediction as if its conditions had been a little different. Such noise lies
along the very directions that tell the conditions, and a covariance that fits all directions at once
understates it. Each held-out residual is therefore turned into the error that it would cause in the
conditions, and compared with the error that the likelihood claims.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.linear import small_inverses
from jaxbass.methods.joint.forward.noise import Errors
from jaxbass.methods.joint.forward.stack import Stack
from jaxbass.methods.joint.forward.table import Table

UNIFORM_PRECISION = 12  # of a uniform prior on [0, 1]


def likelihood_power(stack: Stack, table: Table, errors: Errors) -> Array:
    """At most 1. The mean is linearised at each run, so that its posterior has a closed form."""
    errors = Errors(errors.inverse, *(field[..., table.checked] for field in errors[1:]))
    conditions = table.owners.any(0).sum()
    slopes = _slopes(stack, table, conditions) * (table.checked >= 0) / errors.sds
    weighted = errors.times_precision(slopes)
    prior = UNIFORM_PRECISION * jnp.eye(len(slopes))[..., None]
    posterior = small_inverses(jnp.einsum("asn,bsn->abn", weighted, slopes) + prior, conditions)
    shifts = jnp.sum(posterior * jnp.sum(weighted * errors.values, 1), 1)
    variances = jnp.diagonal(posterior).T
    claimed = jnp.maximum(variances - UNIFORM_PRECISION * jnp.sum(posterior**2, 1), 0)
    # A condition counts by the share of its posterior variance that comes from the sample, not the prior.
    weights = claimed / variances
    ratios = jnp.minimum(shifts**2 / (claimed + 1e-300), c.LARGEST_ERROR_RATIO)
    inflation = (jnp.sum(weights * ratios) + c.POWER_PRIOR_RUNS * c.USUAL_INFLATION) / (
        weights.sum() + c.POWER_PRIOR_RUNS
    )
    return 1 / jnp.maximum(1, inflation)


def _slopes(stack: Stack, table: Table, conditions: Array) -> Array:
    """[condition, summary, checked run]: the mean's slope, or its step to the next level."""
    x = table.x[:, table.checked]

    def add(condition: Array, slopes: Array) -> Array:
        here, levels = x[condition], table.levels[condition]
        up = jnp.where(levels > 0, jnp.where(here + 1 < levels, here + 1, 0), here + c.SLOPE_STEP)
        down = jnp.where(levels > 0, here, here - c.SLOPE_STEP)
        points = jnp.hstack([x, x]).at[condition].set(jnp.append(up, down))
        above, below = jnp.split(stack.predict(points.T)[0].T, 2, axis=1)
        return slopes.at[condition].set((above - below) / jnp.where(levels > 0, 1, 2 * c.SLOPE_STEP))

    return jax.lax.fori_loop(0, conditions, add, jnp.zeros((len(x), len(table.y), x.shape[1])))
