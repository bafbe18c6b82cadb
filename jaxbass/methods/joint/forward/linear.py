"""The straight-line fit, which sets the summaries' scale and starts the other models."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import qr

from jaxbass import runtime
from jaxbass.basics.compiling import once
from jaxbass.methods.joint.constants import TERM_ORDERS
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.spline.basis import Terms


def linear_terms(levels: np.ndarray) -> Terms:
    """A term for each numeric condition, and one for each level of the others."""
    inputs, level = _pairs(levels)
    fields = inputs, np.ones_like(inputs), np.zeros(len(inputs)), np.int32(levels[inputs] > 0) << level
    return Terms(*(runtime.pad(field[:, None], len(TERM_ORDERS), 1) for field in fields))


def linear_columns(x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The values [run, term] of `linear_terms`."""
    inputs, level = _pairs(levels)
    return np.where(levels[inputs] > 0, x[:, inputs] == level, x[:, inputs])


def independent(columns: np.ndarray) -> np.ndarray:
    """The columns that least squares can use: none that the rest imply, and one for two runs at most."""
    triangle, order = qr(columns - columns.mean(0), mode="r", pivoting=True)
    rank = np.sum(np.abs(np.diag(triangle)) > 1e-2)
    return np.sort(order[: min(rank, len(columns) // 2)])


def residual_sd(runs: Runs) -> np.ndarray:
    """The SD [summary] that a straight-line fit leaves in a run of weight 1. It is never zero."""
    columns, root = linear_columns(runs.x, runs.levels), np.sqrt(runs.weights)[:, None]
    design = root * np.column_stack([np.ones(len(root)), columns[:, independent(columns)]])
    residuals = root * runs.y - design @ np.linalg.lstsq(design, root * runs.y)[0]
    sd = np.sqrt(np.sum(residuals**2, 0) / (len(root) - design.shape[1]))
    return np.maximum(sd, 1e-4 * runs.y.std(0) + 1e-12)


def small_inverses(matrices: Array, size: Array | int) -> Array:
    """Of positive definite matrices [row, column, matrix], which are diagonal after the first `size` rows.

    Gauss–Jordan elimination runs along the matrices in vector lanes, where LAPACK would take one at a time.
    """
    index = jnp.arange(len(matrices))

    def sweep(k: Array, swept: Array) -> Array:
        row = once(jnp.where((index == k)[:, None], -1, swept[k]))
        crossed = ((index == k) | (index == k)[:, None])[..., None]
        return jnp.where(crossed, 0, swept) - row * (row / swept[k, k])[:, None]

    swept = jax.lax.fori_loop(0, size, sweep, matrices)
    return jnp.where(jnp.diag(index >= size)[..., None], 1 / swept, -swept)


def _pairs(levels: np.ndarray) -> np.ndarray:
    """Each linear term's condition and level."""
    pairs = [(i, level) for i, count in enumerate(levels) for level in range(max(1, count))]
    return np.array(pairs, np.int32).T
