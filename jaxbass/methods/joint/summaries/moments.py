"""A run's moments: where its particles lie, how they spread, and the shape of single features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass.basics.compiling import in_order, once
from jaxbass.basics.ragged import Ragged
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.tiles import Chunk, over_chunks
from jaxbass.runtime import pad, round_up

MEAN, LOG_SD, SKEW, TAILS = range(4)  # the order of `shape_statistics`
DIRECTIONS_A_PASS = 4


class Moments(NamedTuple):
    """Of runs in `Coordinates`. Each is on about the same scale for a run of any size."""

    mean: np.ndarray  # [run, axis]
    spread: np.ndarray  # [run, SPREAD_AXES²]: the matrix logarithm of the leading axes' covariance
    minor_variance: np.ndarray  # [run]: the mean variance along the other axes


def measure(runs: Ragged, along: np.ndarray) -> tuple[Moments, np.ndarray]:
    """The runs' moments, and their `shape_statistics` along the directions [axis, direction]."""
    (count, axes), directions = (len(runs.counts), len(along)), along.shape[1]
    if runs.counts.max() == 1:  # as spectra have: there is no spread to compile for
        moments = Moments(
            runs.values.astype(float), np.zeros((count, min(axes, c.SPREAD_AXES) ** 2)), np.zeros(count)
        )
        return moments, shape_statistics(runs.holding(moments.mean @ along))
    # Room for a direction for each feature, so that training and all that follows it share one program.
    room = round_up(max(directions, min(axes, c.MOST_FEATURES) + c.MOST_AXES_FOR_SKEW), DIRECTIONS_A_PASS)
    passes = np.int32(-(-directions // DIRECTIONS_A_PASS))
    chunks = over_chunks(
        _sums,
        runs.holding(np.asarray(runs.values, np.float32)),
        pad(along.T, room).astype(np.float32),
        passes,
    )
    mean, scatter, minor, shapes = (
        np.concatenate(
            [found[i][..., : chunk.owners.max() + 1] for chunk, found in chunks], -1, dtype=float
        ).T
        for i in range(4)
    )
    dof = runs.counts - 1
    moments = Moments(
        mean, _log_covariance(scatter, dof), minor / np.maximum(1, dof * (axes - c.SPREAD_AXES))
    )
    return moments, _with_log_sd(shapes[:, :directions].mT)


def _sums(chunk: Chunk, along: Array, passes: Array) -> tuple[Array, ...]:
    """Each as [..., run]: the mean, the leading axes' scatter, the minor axes' squares, and the shapes."""
    values = chunk.tiled()
    mean = chunk.means(values)
    leading, minor = jnp.split(
        chunk.masked(values - chunk.each_tile(mean)), [min(len(values), c.SPREAD_AXES)]
    )
    leading = in_order(leading.swapaxes(0, 1))
    scatter = chunk.totals(once((leading @ leading.mT).transpose(1, 2, 0)))

    def add(number: Array, shapes: Array) -> Array:
        first = number * DIRECTIONS_A_PASS
        columns = once(
            jnp.tensordot(jax.lax.dynamic_slice_in_dim(along, first, DIRECTIONS_A_PASS), values, 1)
        )
        found = _shapes(columns, chunk.counts, chunk.sums, chunk.each_tile)
        return jax.lax.dynamic_update_slice_in_dim(shapes, jnp.stack(found), first, 1)

    shapes = jax.lax.fori_loop(0, passes, add, jnp.zeros((4, len(along), len(chunk.filled)), values.dtype))
    return mean, scatter, chunk.totals(jnp.sum(minor**2, (0, 2))), shapes


def shape_statistics(runs: Ragged) -> np.ndarray:
    """[run, statistic, column]: the mean, log SD, skewness and kurtosis of columns whose SD is about 1."""
    found = _shapes(runs.values, runs.counts[:, None], lambda each: runs.holding(each).sums(), runs.each_row)
    return _with_log_sd(np.stack(found, axis=1))


def _shapes(
    values: Any, counts: Any, sums: Callable[[Any], Any], to_values: Callable[[Any], Any]
) -> list[Any]:
    """The same with the variance, in NumPy or JAX. `sums` is over each run, and `to_values` goes back."""
    mean = sums(values) / counts
    offsets = values - to_values(mean)
    # A few particles say little of their own variance, so two of unit variance are counted with them.
    variance = (sums(offsets**2) + 2) / (counts + 1)
    standard = offsets * to_values(variance**-0.5)
    near, far = (standard.clip(-limit, limit) for limit in (c.SKEW_CLIP, c.KURTOSIS_CLIP))
    return [mean, variance, sums(near * near**2) / counts, sums((far**2) ** 2) / counts]


def _with_log_sd(shapes: np.ndarray) -> np.ndarray:
    shapes[:, LOG_SD] = np.log(shapes[:, LOG_SD] + c.SPREAD_FLOOR) / 2
    return shapes


def _log_covariance(scatter: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Nearly unbiased at any size: a small run's covariance is shrunk toward the identity, so that it has a
    logarithm, and that logarithm is then scaled back up."""
    size, counted = scatter.shape[-1], np.maximum(dof, 1)[:, None]
    trust = np.minimum(1, counted / (c.PARTICLES_AN_AXIS * size))
    variances, axes = np.linalg.eigh(scatter)
    shrunk = (variances * trust / counted + 1 - trust + c.SPREAD_FLOOR) / (1 + c.SPREAD_FLOOR)
    # The logarithm of a sample covariance is too low by about (size + 1) / (2 dof).
    logs = (np.log(shrunk) / trust + trust * (size + 1) / (2 * counted)) * (dof[:, None] > 0)
    return ((axes * logs[:, None]) @ axes.mT).reshape(len(dof), -1)
