"""Where the process errs more or less than its kernel expects.

A stationary kernel has one variance for a function's flat and steep parts. Its intervals are then too wide in
the first and too narrow in the second. Where held-out residuals are the fit's own errors and not noise, they
show this, and a law of the noise's form is fitted to them. It scales each draw's distance from the mean.
"""

import numpy as np

from jaxbass.gp.process import Process
from jaxbass.regression.mixture.held_out import HeldOut
from jaxbass.regression.mixture.residuals import FEWEST_ROWS, NoiseLaw, fit_noise_law, is_telling

MOST_NOISE_SHARE = 0.75  # above it, residuals say little of the function's errors, however small they are
LEAST_DOF = 3  # with fewer, the draws would have no variance, and the mean of a few of them could be anywhere
# The law may shrink a variance to this share, but no further: narrower intervals gain little, and risk much.
LEAST_SPREAD = 1 / 25
REACH = 0.1  # of an input's range. No row speaks for points this far outside it, so there nothing is shrunk.


def fit_spread(
    process: Process, x: np.ndarray, y: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> NoiseLaw | None:
    """From the checked rows. None if the residuals are noise, or are as the kernel expects."""
    held = HeldOut.of_process(process, weights)
    if len(y) < FEWEST_ROWS or is_telling(held) or held.noise_share > MOST_NOISE_SHARE:
        return None
    # The parts change places: the noise is taken as known, and the law multiplies the function's variance.
    own, noise = _parts(process, held)
    variables = np.column_stack([x, y - held.residuals])
    law = fit_noise_law(
        HeldOut(held.residuals, noise, own), variables, np.append(levels, 0), 1 / own, LEAST_DOF
    )
    return law if law.dof or law.effects else None


def spread_at(law: NoiseLaw, x: np.ndarray, mean: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """[point]: what multiplies the draws' variance, or their squared scale if the law is Student's t."""
    beyond = np.max(np.maximum(-x, x - 1), axis=1, initial=0, where=levels == 0)
    least = LEAST_SPREAD ** np.clip(1 - beyond / REACH, 0, 1)
    return np.maximum(law.variance * law.relative(np.column_stack([x, mean])), least)


def tail_scales(law: NoiseLaw, count: int, rng: np.random.Generator) -> np.ndarray:
    """[draw]: what turns normal draws into the law's. An opposite pair shares one, so the mean stays."""
    if law.dof is None:
        return np.ones(count)
    return np.repeat(np.sqrt(law.dof / rng.chisquare(law.dof, (count + 1) // 2)), 2)[:count]


def with_spread(
    held: HeldOut, process: Process, law: NoiseLaw, x: np.ndarray, y: np.ndarray, levels: np.ndarray
) -> HeldOut:
    """The process's held-out predictions of these rows, with the variance that the law gives them."""
    own, noise = _parts(process, held)
    own = own * spread_at(law, x, y - held.residuals, levels) * (law.dof / (law.dof - 2) if law.dof else 1)
    return held._replace(variances=np.maximum(own + noise - held.noise, LEAST_SPREAD * held.variances))


def _parts(process: Process, held: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """The average draw's variances of function and noise, with unresolved detail counted in the first."""
    detail = held.noise * process.unresolved / 2
    return held.variances + detail, held.noise - detail
