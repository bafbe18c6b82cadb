"""A block of proposals: changes to distinct terms, then births and deaths.

A fresh factor takes its input, or stays unused, by the weights `aim`, and all else from the prior. A birth
is a term of fresh factors. A change is symmetric or makes one factor fresh. So for every move the prior and
proposal densities come to `log_weight` of the term added less that of the term removed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass.spline.basis import Terms, is_edge
from jaxbass.spline.prior import Prior, draw_factors, log_layout_prior

# Cumulative shares of the changes: shift a knot, mirror a factor, redraw its knot; the rest take a new input.
SHIFT, MIRROR, REDRAW = 0.45, 0.55, 0.7
SHORTEST_SHIFT, LONGEST_SHIFT = 0.01, 0.5
UNIFORMS_A_STEP = 7  # and two for each factor


class Block(NamedTuple):
    """Every field is [step, ...]."""

    candidates: Terms
    adds: Array
    removes: Array
    target: Array  # the slot that a change replaces, or −1: the term at `pick` among those active by then
    pick: Array
    log_uniform: Array


def first_aim(inputs: int, factors: int) -> np.ndarray:
    """Proposal weights [input + 1] that favour no input; the last leaves a factor unused."""
    used = min(1.6, 0.65 + 0.35 * factors) / factors
    return np.append(np.full(inputs, used / inputs), max(0, 1 - used))


def usage(terms: Terms, active: Array, offered: Array) -> Array:
    """Proposal weights that lean to the inputs in use, among those `offered` [input]."""
    inputs, factors = len(offered), terms.input.shape[-1]
    used, unused = first_aim(1, factors)
    choice = jnp.where(terms.sign != 0, terms.input, inputs)
    counts = jnp.sum((choice[..., None] == jnp.arange(inputs + 1)) & active[:, None, None], axis=(0, 1))
    weights = counts + 4 * factors * jnp.append(used * offered / offered.sum(), unused)
    return weights / weights.sum()


def log_weight(terms: Terms, aim: Array, prior: Prior) -> Array:
    """log prior(term) / q(term), where q draws every factor fresh."""
    choice = jnp.where(terms.sign != 0, terms.input, len(aim) - 1)
    return log_layout_prior(terms, prior) - jnp.log(aim)[choice].sum(-1)


def nth_true(mask: Array, rank: Array) -> Array:
    """The position of each `rank`-th true entry of `mask`, or its length where there is none."""
    return jnp.sum(running_total(mask) <= rank[:, None], axis=1, dtype=jnp.int32)


def running_total(values: Array) -> Array:
    # One fused reduction; `cumsum` of so few values costs several kernels.
    index = jnp.arange(len(values))
    return jnp.sum(jnp.where(index <= index[:, None], values, 0), axis=1)


def propose(
    uniform: Array,
    shuffle: Array,
    terms: Terms,
    active: Array,
    aim: Array,
    prior: Prior,
    squares: bool = False,
) -> Block:
    """A block from uniform numbers [step, UNIFORMS_A_STEP + 2 factors] and [slot].

    The first half of the steps keeps the number of terms. Each changes a different term, so that no
    candidate depends on an earlier step's outcome; with too few terms, the rest swap one for a fresh one.
    """
    step = jnp.arange(len(uniform))
    kind, pick, accept = uniform[:, :3].T
    choices, places = jnp.split(uniform[:, UNIFORMS_A_STEP:], 2, axis=1)
    inputs = jnp.sum(running_total(aim)[:-1] <= choices[..., None], axis=-1, dtype=jnp.int32)
    used = inputs < len(prior.levels)
    fresh = draw_factors(jnp.where(used, inputs, 0), used, places, prior, squares)

    rank = jnp.sum(active & (shuffle < shuffle[:, None]), axis=1)
    target = jnp.argmax(active & (rank == step[:, None]), axis=1)
    keeps_count = step < len(step) // 2
    changes = keeps_count & (step < active.sum())
    old = terms.take(target)
    changed = _change(old, fresh, kind, uniform[:, 3:7], prior, squares)
    # Such as shifting an edge knot: accepting would cost an update and lead to the same state.
    same = jax.tree.reduce(jnp.logical_and, jax.tree.map(jnp.equal, changed, old))
    idle = changes & jnp.all(same | ((changed.sign == 0) & (old.sign == 0)), axis=1)
    return Block(
        candidates=_where(changes[:, None], changed, fresh),
        adds=keeps_count | (kind < 0.5),
        removes=keeps_count | (kind >= 0.5),
        target=jnp.where(changes, target, -1),
        pick=pick,
        log_uniform=jnp.where(idle, jnp.inf, jnp.log(accept)),
    )


def _change(old: Terms, fresh: Terms, kind: Array, uniform: Array, prior: Prior, squares: bool) -> Terms:
    kind = kind[:, None]
    which, length, direction, place = uniform.T[..., None]
    used = old.sign != 0
    redrawn = draw_factors(old.input, used, place, prior, squares)

    moved = old.knot + (2 * direction - 1) * SHORTEST_SHIFT * (LONGEST_SHIFT / SHORTEST_SHIFT) ** length
    shifted = old._replace(knot=jnp.where(is_edge(old), old.knot, 1 - jnp.abs(1 - jnp.abs(moved))))
    mirrored = old._replace(sign=-old.sign, knot=jnp.where(is_edge(old), 1 - old.knot, old.knot))
    new = _where(kind < SHIFT, shifted, mirrored)
    new = _where((kind >= MIRROR) | (old.subset > 0), redrawn, new)
    new = _where(kind >= REDRAW, fresh, new)

    eligible = used | (kind >= REDRAW)
    rank = jax.vmap(running_total)(eligible)
    return _where(eligible & (rank - 1 == (which * rank[:, -1:]).astype(rank.dtype)), new, old)


def _where(condition: Array, yes: Terms, no: Terms) -> Terms:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
