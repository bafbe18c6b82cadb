"""How firmly to draw the summaries' noise covariance toward its diagonal, in runs' worth of belief."""

import numpy as np
from scipy.special import multigammaln

STRENGTHS = np.geomspace(1e-3, 300, 40)
LEAST_VARIANCE = 1e-3  # summaries are scaled so that a linear fit leaves about 1
MOST_INFLATION = 4


def floored_diagonal(noise: np.ndarray) -> np.ndarray:
    return np.diag(noise) + LEAST_VARIANCE


def best_strength(noise: np.ndarray, dof: float) -> float:
    """The one that best explains the correlations of an estimate on `dof` degrees of freedom."""
    outputs, scatter = len(noise), dof * _correlation_spectrum(noise)
    before, after = outputs + 1 + STRENGTHS, outputs + 1 + STRENGTHS + dof
    log_dets = before * outputs * np.log(STRENGTHS) - after * np.log(STRENGTHS[:, None] + scatter).sum(1)
    evidence = multigammaln(after / 2, outputs) - multigammaln(before / 2, outputs) + log_dets / 2
    return STRENGTHS[np.argmax(evidence)]


def harmless_strength(noise: np.ndarray, dof: float) -> float:
    """A direction far quieter than chance would make it is the most telling one, and must stay quiet."""
    quietest = _correlation_spectrum(noise)[0]
    by_chance = max(0, 1 - np.sqrt(len(noise) / dof)) ** 2  # the Marchenko–Pastur edge
    share = MOST_INFLATION * quietest
    return max(STRENGTHS[0], dof * share / (1 - share)) if share < by_chance else np.inf


def _correlation_spectrum(noise: np.ndarray) -> np.ndarray:
    sd = np.sqrt(floored_diagonal(noise))
    return np.maximum(np.linalg.eigvalsh(noise / np.outer(sd, sd)), 0)
