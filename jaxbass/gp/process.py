"""Fitting a process to one output: its kernel, its noise, and how far its intervals can be trusted."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.gp import sparse
from jaxbass.gp.kernel import Kernel
from jaxbass.gp.tuning import LEAST_NOISE, Rows, Tuned, tune

# The kernel is tuned on this many rows in turn. A step costs rows³, and each stage starts near its answer.
STAGES = (256, 512, 1024)
# With many rows, tuning stops a stage early if the fit has at most this many parameters for each row.
SIMPLE, MANY_ROWS = 1 / 4, 2048
# A fit that is not simple gets twice as many centres as it was tuned on, up to this many rows.
MOST_ROWS_FOR_MORE_CENTRES = 10_000
# Fine detail, on this share of the kernel's lengths, may be missing from the fit: see `_unresolved`.
DETAIL = 1 / 3
SPACING_PROBES = 256


class Process(NamedTuple):
    """With its training rows, all that is needed to draw from a fitted process."""

    kernel: Kernel
    centres: int  # the most that `sparse.condition` takes
    noise: float  # σ², from the leave-one-out residuals
    widening: float  # multiplies the function's posterior variance, to allow for the kernel's own uncertainty
    unresolved: float  # the largest share of σ² that may be detail of the function, and not noise
    residuals: Any  # [checked row]: leave-one-out
    variances: Any  # [checked row]: of the function, given the other rows


def choose_kernel(rows: Rows, categorical: np.ndarray) -> Tuned:
    """The kernel for rows that come in random order."""
    varies, count = np.ptp(rows.x, axis=0) > 0, len(rows.y)
    tuned = tune(rows.take(slice(STAGES[0])), categorical, varies)
    if count > STAGES[0]:
        tuned = tune(rows.take(slice(STAGES[1])), categorical, varies, tuned.kernel)
    if count > STAGES[1] and (count <= MANY_ROWS or tuned.freedom > SIMPLE * STAGES[1]):
        tuned = tune(rows.take(slice(STAGES[2])), categorical, varies, tuned.kernel)
    return tuned


def fit_process(rows: Rows, tuned: Tuned, checked: int) -> Process:
    """The process with this kernel, scaled by the leave-one-out residuals of the first `checked` rows."""
    centres, count = len(tuned.optimism), len(rows.y)
    if tuned.freedom > SIMPLE * centres and count <= MOST_ROWS_FOR_MORE_CENTRES:
        centres = min(2 * centres, count)
    posterior = sparse.condition(tuned.kernel, rows, centres)
    residuals, variances = sparse.leave_one_out(posterior, rows, checked)
    noise = max(float(np.mean(residuals**2 / variances)), LEAST_NOISE)
    own = _of_function(variances, rows.weights[:checked])
    optimism = np.append(tuned.optimism, np.zeros(count))[: len(own)]
    widening = 1 + float(tuned.optimism.sum() / count / np.mean(own / variances))
    unresolved = _unresolved(tuned.kernel, rows.x, widening * float(np.median(own)))
    residuals = residuals * np.sqrt(1 + optimism)
    return Process(tuned.kernel, centres, noise, widening, unresolved, residuals, widening * noise * own)


def checked_throughout(process: Process, rows: Rows) -> Process:
    """The same process, with leave-one-out residuals and variances for all of its rows."""
    done = len(process.residuals)
    if done == len(rows.y):
        return process
    rest = Rows(*(part[done:] for part in rows))
    posterior = sparse.condition(process.kernel, rows, process.centres)
    residuals, variances = sparse.leave_one_out(posterior, rest, len(rest.y))
    variances = process.widening * process.noise * _of_function(variances, rest.weights)
    return process._replace(
        residuals=np.append(process.residuals, residuals), variances=np.append(process.variances, variances)
    )


def spacing(kernel: Kernel, x: np.ndarray) -> float:
    """The typical distance from a point of x to its nearest neighbour, in the kernel's lengths."""
    from scipy.spatial import KDTree  # slow to import, and only this needs it

    scaled = x * np.sqrt(kernel.roughness)
    return float(np.median(KDTree(scaled).query(scaled[:SPACING_PROBES], k=min(2, len(x)))[0].T[-1]))


def _of_function(variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Leave-one-out variances less the noise's, both over σ²."""
    return np.maximum(variances - 1 / weights, 1e-12 * variances)


def _unresolved(kernel: Kernel, x: np.ndarray, uncertainty: float) -> float:
    """Detail finer than the gaps between the rows cannot be told from noise, and so is fitted as noise.

    The share of σ² that it can make up is its decorrelation between neighbours, which is 0 with replicates.
    It is also taken to be at most a few times the function's `uncertainty` on the scales that are resolved,
    so that noise around a plain, well-determined function stays noise.
    """
    return min(-float(np.expm1(-((spacing(kernel, x) / DETAIL) ** 2) / 2)), 4 * uncertainty)
