"""Accepting or rejecting a block's proposals in turn, without touching the data again.

The Gram matrix of [terms, candidates, outputs] is swept on the active terms. It then holds −G⁻¹ among
them, every other column's regression on them, and the residual products among the rest, so a move is
scored from a few entries and made by a rank-two update. All steps still to come are scored at once and the
first accepted one is made: the chain is the same as if they were tried one at a time.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.basics.compiling import once
from jaxbass.spline.prior import Prior, log_count_ratio
from jaxbass.spline.proposals import Block, nth_true

# A basis counts as singular, with prior zero, once a term is this many times its own residual in variance.
LARGEST_INFLATION = 1e8


class Scoring(NamedTuple):
    """What stays fixed through a block. Vectors run over [terms, candidates]."""

    log_weight: Array
    squares: Array  # each column's centred sum of squares
    log_g: Array
    dof: Array
    outputs: Array  # less any padding
    temperature: Array


class Sweep(NamedTuple):
    matrix: Array  # [terms + candidates, terms + candidates + outputs]
    precision: Array  # S⁻¹
    active: Array
    log_likelihood: Array
    step: Array
    accepted: Array


def swept(gram: Array, root: Array, projected: Array, outputs: int) -> Array:
    """A centred Gram matrix swept on the active terms, from `marginal.project`'s factors."""
    slots = len(root)
    factor = jnp.concatenate([-root, projected], axis=1)
    later = jnp.arange(len(gram)) >= slots
    return (
        jnp.where(later & later[:-outputs, None], gram[:-outputs], 0) - once(factor[:, :-outputs].T) @ factor
    )


def run_block(start: Sweep, block: Block, scoring: Scoring, prior: Prior) -> Sweep:
    return jax.lax.while_loop(
        lambda sweep: sweep.step < len(block.adds),
        lambda sweep: _next_move(sweep, block, scoring, prior),
        start,
    )


def _next_move(sweep: Sweep, block: Block, scoring: Scoring, prior: Prior) -> Sweep:
    matrix, active = sweep.matrix, sweep.active
    size, steps = len(active), len(block.adds)
    count = active.sum()
    picked = jnp.minimum(nth_true(active, (block.pick * count).astype(jnp.int32)), size - 1)
    old, new = jnp.where(block.target < 0, picked, block.target), jnp.arange(size - steps, size)

    # Removing a term adds lost·lostᵀ to S, and adding one takes gained·gainedᵀ from it.
    shrinkage = jax.nn.sigmoid(scoring.log_g)
    release = jnp.where(block.removes, -1 / matrix[old, old], 0)
    link, coefficient = matrix[old, new], matrix[old, size:]
    residual = matrix[new, new] + release * link**2
    lost = coefficient * jnp.sqrt(shrinkage * release)[:, None]
    gained = matrix[size - steps :, size:] + (release * link)[:, None] * coefficient
    gained = jnp.where(block.adds[:, None], gained * jnp.sqrt(shrinkage / residual)[:, None], 0)
    lost_solved, gained_solved = _times(lost, sweep.precision), _times(gained, sweep.precision)
    grown, cross = 1 + jnp.sum(lost * lost_solved, 1), jnp.sum(lost * gained_solved, 1)
    determinant = grown * (1 - jnp.sum(gained * gained_solved, 1)) + cross**2

    change = block.adds.astype(jnp.int32) - block.removes
    penalty = scoring.outputs / 2 * jax.nn.softplus(scoring.log_g)
    log_likelihood = -change * penalty - scoring.dof / 2 * jnp.log(determinant)
    log_ratio = (
        scoring.temperature * log_likelihood
        + jnp.where(block.adds, scoring.log_weight[new], 0)
        - jnp.where(block.removes, scoring.log_weight[old], 0)
        + jnp.where(change == 0, 0, change * log_count_ratio(count - block.removes, prior))
    )
    possible = (~block.removes | (count > 0)) & (
        ~block.adds | (residual * LARGEST_INFLATION > scoring.squares[new])
    )
    passes = possible & (block.log_uniform < log_ratio) & (jnp.arange(steps) >= sweep.step)
    first = jnp.min(jnp.where(passes, jnp.arange(steps), steps))

    k = jnp.minimum(first, steps - 1)
    index = jnp.arange(matrix.shape[1])
    leaves, enters = block.removes[k] & (index == old[k]), block.adds[k] & (index == new[k])
    old_row = matrix[old[k]]
    new_row = jnp.where(enters, -1, matrix[new[k]] + release[k] * link[k] * old_row)
    now_active = (active & ~leaves[:size]) | enters[:size]
    absorb = jnp.where(block.adds[k], 1 / residual[k], 0)
    diagonal = jnp.diag(matrix) + release[k] * old_row[:size] ** 2 - absorb * new_row[:size] ** 2
    singular = jnp.any(active & now_active & (-diagonal * scoring.squares > LARGEST_INFLATION))
    moves = (first < steps) & ~(singular & block.adds[k])

    # As a product: XLA would recompute these rows for every entry of an elementwise update.
    rows = jnp.where(moves, jnp.stack([old_row, new_row]), 0)
    weights = jnp.where(moves, jnp.stack([release[k], -absorb]), 0)
    updated = matrix + (rows[:, :size].T * weights) @ rows
    # Unless this step's candidate has entered, its row and column are never read again.
    entered = -weights[1] * rows[1]
    updated = jax.lax.dynamic_update_index_in_dim(updated, entered, new[k], 0)
    updated = jax.lax.dynamic_update_index_in_dim(updated, entered[:size], new[k], 1)
    adjusted = gained_solved[k] - lost_solved[k] * cross[k] / grown[k]
    precision = (
        sweep.precision
        - jnp.outer(lost_solved[k], lost_solved[k]) / grown[k]
        + jnp.outer(adjusted, adjusted) * grown[k] / determinant[k]
    )
    moved = Sweep(
        updated,
        precision,
        now_active,
        sweep.log_likelihood + log_likelihood[k],
        first + 1,
        sweep.accepted + 1,
    )
    chosen = jax.tree.map(partial(jnp.where, moves), moved, sweep._replace(step=first + 1))
    return chosen._replace(matrix=updated)


def _times(rows: Array, matrix: Array) -> Array:
    return rows * matrix if len(matrix) == 1 else rows @ matrix
