"""The compiled step that takes particles to their coordinates, and finds the wild ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass.basics.compiling import once
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.tiles import Chunk


class Placed(NamedTuple):
    """A chunk's particles, at every place of its tiles."""

    scores: Array  # [feature, place]
    coordinates: Array  # [place, axis]
    tame: Array  # [place]: neither far outside the study's values, nor far from the mean of its run


def rows_of(chunks: list[tuple[np.ndarray, Placed]], field: Callable[[Placed], Any]) -> np.ndarray:
    """A field [place, ...] of all the chunks, at the places that are marked."""
    return np.concatenate([field(placed).compress(marked, 0) for marked, placed in chunks])


def place(
    chunk: Chunk,
    scores: Any,
    reach: Array,
    centre: Array,
    axes: Array | None,
    farthest: Array,
    typical: Array,
) -> Placed:
    """`scores`, `centre` and `axes` are those of `Coordinates`, and `reach` is the scores' own.

    In a run of unit variance, squared distances from the mean are about `typical`, and stay under `farthest`.
    """
    shape = chunk.real.shape
    values = chunk.tiled().reshape(len(centre), -1)
    scored = once(scores.on_device(values))
    centred = scored - centre[:, None]
    coordinates = (centred if axes is None else once(axes.T) @ centred).reshape(-1, *shape)
    distances = _column_sums((coordinates - chunk.each_tile(chunk.means(coordinates))) ** 2)
    # A run's variance, from the geometric mean of its distances, which a few wild particles hardly move.
    variance = jnp.exp(chunk.means(jnp.log(distances + 1e-6))) / typical
    outside = _column_sums((values < reach[0, :, None]) | (values > reach[1, :, None])).reshape(shape)
    wild = once((outside > 0) | (distances > chunk.each_tile(farthest * jnp.maximum(1, variance))))
    tame = ~wild | chunk.each_tile(chunk.means(wild) > c.MOST_WILD)
    return Placed(scored, coordinates.reshape(len(coordinates), -1).T, tame.ravel())


def _column_sums(values: Array) -> Array:
    """Over the first axis. On a CPU, `sum` takes ten times as long if that axis is short."""
    ones, values = once((jnp.ones(len(values), jnp.float32), values.astype(jnp.float32)))
    return jnp.tensordot(ones, values, 1)
