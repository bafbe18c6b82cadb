"""The conditions that a sampler explores, and their prior, on arrays of shape [condition, point]."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri

WIDEST_SCORE = 6.0
SCORES = np.linspace(-WIDEST_SCORE, WIDEST_SCORE, 1025)


class Sums(NamedTuple):
    """Conditions whose shares of a total add up to 1. A value x has the share weight × (x − zero)."""

    weights: Any  # [sum, condition]: 0 for a condition that is no part of it
    zero: Any  # [condition]
    movable: Any  # [round, sum, condition]: 1 for the parts that each round scales to fit the total


class Blanks(NamedTuple):
    """Conditions that do not apply at some levels of another, and are held at one value there."""

    switch: Any  # [condition, condition]: 1 where the second is the one that the first depends on
    levels: Any  # [level, condition]: the positions of those levels, padded with -1
    fill: Any  # [condition]


class Space(NamedTuple):
    """Each unknown condition is a rising function of a normal score, and the scores are jointly normal.

    `quantiles` tabulates that function at `SCORES`. Where every prior is uniform it may hold just the two
    ends, which for a categorical condition are 0 and its number of levels. What numeric ends reach past
    [0, 1] is mass on those bounds.
    """

    known: Any  # [condition]: 0 for the unknown ones
    placement: Any  # [condition, unknown]: 1 where the two are the same
    discrete: Any  # [unknown]
    quantiles: Any  # [unknown, score]
    log_density: Any  # [unknown, score]
    mean: Any  # [unknown]
    root: Any  # [unknown, unknown]: lower-triangular root of the scores' covariance
    sums: Sums | None = None
    blanks: Blanks | None = None


def at_scores(space: Space, scores: Array) -> Array:
    if space.quantiles.shape[1] == 2:
        return at_ranks(space, ndtr(scores))[0]
    return _look_up(space.quantiles, space.discrete, scores)


def at_ranks(space: Space, ranks: Array) -> tuple[Array, Array]:
    """The values that lie these shares of the way through their priors, and the log prior density there."""
    if space.quantiles.shape[1] > 2:
        scores = ndtri(jnp.clip(ranks, 1e-7, 1 - 1e-7))
        return at_scores(space, scores), _look_up(space.log_density, space.discrete, scores).sum(0)
    low, high = space.quantiles[:, :1], space.quantiles[:, 1:]
    values = low + ranks * (high - low)
    levels = jnp.minimum(jnp.floor(values), high - 1)
    return jnp.where(space.discrete[:, None], levels, jnp.clip(values, 0, 1)), jnp.zeros(
        ranks.shape[1], ranks.dtype
    )


def with_known(space: Space, values: Any, xp: Any = jnp) -> Any:
    """All conditions, from the unknown ones, with their ties kept. `xp` is NumPy for finished draws."""
    # A product, not a gather: XLA would fuse that into the basis and redo all before it for every term.
    x = xp.column_stack([space.placement, space.known]) @ xp.vstack([values, xp.ones_like(values[0])])
    if space.sums is not None:
        weights, zero = space.sums.weights, space.sums.zero[:, None]
        for movable in space.sums.movable:
            # Scaling keeps each part's sign. The tiny addition lets parts that are all zero grow.
            amounts = x - zero + 1e-9
            rest = xp.maximum(1 - (weights * (1 - movable)) @ (x - zero), 0)
            factor = rest / xp.maximum((weights * movable) @ amounts, 1e-20)
            x = xp.where(movable.any(0)[:, None], zero + amounts * (movable.T @ factor), x)
    if space.blanks is not None:
        blank = (xp.abs(space.blanks.switch @ x - space.blanks.levels[..., None]) < 0.5).any(0)
        x = xp.where(blank, space.blanks.fill[:, None], x)
    return x


def _look_up(table: Array, discrete: Array, scores: Array) -> Array:
    cells = table.shape[1] - 1
    place = jnp.clip((scores / WIDEST_SCORE + 1) * cells / 2, 0, cells - 0.01)
    cell = place.astype(jnp.int32)
    below, above = (jnp.take_along_axis(table, cell + k, axis=1, mode="clip") for k in (0, 1))
    part = place - cell
    return below + jnp.where(discrete[:, None], jnp.round(part), part) * (above - below)
