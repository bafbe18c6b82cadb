"""The pass over the data: products of the weighted columns [terms, outputs, constant], in that order."""

from functools import partial
from math import gcd
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap

from jaxbass.basics.compiling import once
from jaxbass.runtime import is_wide
from jaxbass.spline.basis import Form, Terms, basis, pick
from jaxbass.spline.marginal import Data
from jaxbass.spline.proposals import nth_true, running_total

ROWS_A_TILE, ROWS_A_WIDE_TILE = 1024, 65536
FEWEST_ROWS_TO_PACK = 1100
# A packed product is compiled for a few heights: these shares of the slots, and the most that it can need.
PACKED_SHARES = (0.48, 0.58, 0.69, 0.79, 0.92, 1.15)
HEIGHT_STEP = 5  # the rows of XLA's float64 kernel


def gram_of(terms: Terms, data: Data, form: Form) -> Array:
    slots, fixed = len(terms.input), jnp.vstack([data.y, jnp.ones_like(data.weight)])
    columns = _products(terms, terms, data, form)
    return jnp.hstack([columns, jnp.vstack([columns[slots:].T, fixed * data.weight @ fixed.T])])


def candidate_columns(
    terms: Terms, needed: Array, candidates: int, least: Array, data: Data, form: Form
) -> tuple[Array, Array]:
    """The last terms' columns of the Gram matrix, and whether each is non-zero on `least` observations.

    What is returned for a term that is not `needed` is finite, but means nothing.
    """
    last = terms.take(slice(-candidates, None))
    if is_wide() or len(data.weight) < FEWEST_ROWS_TO_PACK:
        # With its own copy of the terms, `_support` cannot share their basis, which would slow both.
        return _products(terms, last, data, form), _support(once(last), data, form) >= least

    @sequential_vmap  # a batch would take every branch
    def packed(terms: Terms, last: Terms, needed: Array, least: Array, data: Data) -> tuple[Array, Array]:
        columns = _packed_products(terms, needed, candidates, data, form)
        sums, squares = columns[-1], jnp.diag(columns[len(needed) - candidates :])
        # By Cauchy–Schwarz, a term is non-zero on a weight of sums² / squares or more: few need counting.
        surely = sums**2 > squares * (least + 1) * jnp.max(data.weight / jnp.maximum(data.count, 1))
        doubtful = needed[-candidates:] & ~surely & (squares > 0)

        def count(rank: Array, supported: Array) -> Array:
            which = nth_true(doubtful, rank[None])
            return supported.at[which[0]].set(_support(last.take(which), data, form)[0] >= least)

        return columns, jax.lax.fori_loop(0, doubtful.sum(), count, surely)

    return packed(terms, last, needed, least, data)


def _packed_products(terms: Terms, needed: Array, candidates: int, data: Data, form: Form) -> Array:
    """A product of just the needed terms, which are about two in three.

    In order, they are the candidates and then the others. The right side takes as many as it has room for,
    and the left takes the candidates and the remainder, so each candidate meets every term once or more.
    """
    size, fixed = len(needed), len(data.y) + 1
    place = jnp.maximum(running_total(needed[::-1])[::-1] - 1, 0)
    order = jnp.maximum(size - 1 - nth_true(needed[::-1], jnp.arange(size)), 0)
    live, index = needed[-candidates:].sum(), jnp.arange(size)
    skipped = candidates - live
    left = terms.take(order[jnp.minimum(jnp.where(index < live, index, index + skipped), size - 1)])
    right = terms.take(order[:candidates])

    def of_height(height: int) -> Array:
        found = _products(left.take(slice(height)), right, data, form)
        return jnp.vstack([found[:height], jnp.zeros((size - height, candidates)), found[height:]])

    steps = np.rint((np.array(PACKED_SHARES) * (size - candidates) + fixed) / HEIGHT_STEP).astype(int)
    heights = np.union1d((steps * HEIGHT_STEP - fixed).clip(1, size), size)
    branch = jnp.sum(jnp.maximum(live, needed.sum() - skipped) > heights)
    found = jax.lax.switch(branch, [partial(of_height, height) for height in heights])
    by_place = jnp.vstack([found[:candidates].T, found[jnp.arange(size - candidates) + live]])
    return jnp.vstack([by_place[place], found[-fixed:]])[:, place[-candidates:]]


def _products(left: Terms, right: Terms, data: Data, form: Form) -> Array:
    """[left, outputs, constant] by `right`.

    The basis is rebuilt a tile of rows at a time: that stays in cache, and costs less than reading it back.
    """
    rows, most = len(data.weight), ROWS_A_WIDE_TILE if is_wide() else ROWS_A_TILE
    tiles, outputs = gcd(rows, 2 ** ((rows - 1) // most).bit_length()), len(data.y)
    # Terms of all zeros are the constant. All but the last are then multiplied by an output.
    multiplier = np.concatenate([np.zeros(len(left.input), int), np.arange(1, outputs + 1), [0]])
    left = jax.tree.map(lambda field: jnp.pad(field, ((0, outputs + 1), (0, 0))), left)
    parts = data.x, jnp.vstack([jnp.ones_like(data.weight), data.y]), data.weight

    def add(tile: Any, total: Array) -> Array:
        x, y, weight = (
            jax.lax.dynamic_slice_in_dim(
                part, tile * (rows // tiles), rows // tiles, -1, allow_negative_indices=False
            )
            for part in parts
        )
        return total + (basis(left, x, form) * pick(y, multiplier)) @ (basis(right, x, form) * weight).T

    zeros = jnp.zeros((len(left.input), len(right.input)))
    return add(0, zeros) if tiles == 1 else jax.lax.fori_loop(0, tiles, add, zeros)


def _support(terms: Terms, data: Data, form: Form) -> Array:
    """On how many observations each term is non-zero."""
    return jnp.sum(jnp.where(basis(terms, data.x, form) * data.weight != 0, data.count, 0), axis=1)
