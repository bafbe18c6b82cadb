"""How far to trust the likelihood: the power that makes its intervals as wide as held-out errors are.

A run often differs from its prediction as if its conditions had been a little different. Such noise lies
along the very directions that tell the conditions, and a covariance that fits all directions at once
understates it. Each held-out residual is therefore turned into the error that it would cause in the
conditions, and compared with the error that the likelihood claims.
"""

import numpy as np

from jaxbass.basics.ragged import some_of
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.members import correlations, term_values
from jaxbass.methods.joint.forward.noise import NoiseModel
from jaxbass.methods.joint.forward.stack import Stack

UNIFORM_PRECISION = 12  # of a uniform prior on [0, 1]


def likelihood_power(stack: Stack, runs: Runs, noise: NoiseModel) -> float:
    """At most 1. The mean is linearised at each run, so that its posterior has a closed form."""
    some = some_of(len(runs.x), c.MOST_TUNING_RUNS)
    slopes, errors = _slopes(stack, runs.x[some], runs.levels), noise.held_out.values[some]
    slopes /= noise.held_out.sds[some, None, None]
    weighted = slopes @ noise.held_out.precisions(some)
    information = weighted @ slopes.mT
    posterior = np.linalg.inv(information + UNIFORM_PRECISION * np.eye(len(runs.levels)))
    shifts = (posterior @ weighted @ errors[..., None])[..., 0]
    claimed = np.diagonal(posterior @ information @ posterior, axis1=1, axis2=2)
    # A condition counts by the share of its posterior variance that comes from the sample, not the prior.
    weights = claimed / np.diagonal(posterior, axis1=1, axis2=2)
    ratios = np.minimum(shifts**2 / (claimed + 1e-300), c.LARGEST_ERROR_RATIO)
    inflation = (np.sum(weights * ratios) + c.POWER_PRIOR_RUNS * c.USUAL_INFLATION) / (
        weights.sum() + c.POWER_PRIOR_RUNS
    )
    return float(1 / max(1, inflation))


def _slopes(stack: Stack, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """[run, condition, summary]: the mean's slope along a condition, or its step to the next level."""
    here, moves = x[:, None], np.eye(len(levels), dtype=bool)
    up = np.where(levels > 0, (here + 1) % np.maximum(levels, 1), here + c.SLOPE_STEP)
    down = np.where(levels > 0, here, here - c.SLOPE_STEP)
    points = np.vstack([np.where(moves, end, here).reshape(-1, len(levels)) for end in (up, down)])
    functions = np.hstack(
        [correlations(stack.kernel, points, stack.centres), term_values(stack.terms, points)]
    )
    above, below = (functions @ stack.coefficients).reshape(2, len(x), len(levels), -1)
    return (above - below) / np.where(levels > 0, 1, 2 * c.SLOPE_STEP)[:, None]
