"""A new run's noise, learned from held-out residuals: its covariance, its tails, and where it is larger."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from jaxbass.methods.joint import constants as c

# The values that are tried. Scales are relative to the one that the median run suggests.
SHRINKAGES, DOFS, SCALES = (
    np.geomspace(*c.SHRINKAGE_RANGE, 40),
    np.geomspace(*c.DOF_RANGE, 8),
    np.geomspace(0.2, 8, 40),
)


class HeldOut(NamedTuple):
    """What a model predicts of each run when it is fitted without that run."""

    residuals: np.ndarray  # [run, summary]
    variances: np.ndarray  # [run]: of the prediction, in units of the noise


class NoiseModel(NamedTuple):
    """A run of weight w has noise ~ t(dof, covariance · exp(columns @ trend) / w)."""

    covariance: np.ndarray  # [summary, summary]
    dof: float
    trend: np.ndarray  # [1 + linear term]
    shrinkage: float  # how firmly the covariance was drawn toward its diagonal, in runs' worth of belief
    weights: np.ndarray  # [run]: precisions that allow for the trend, and discount odd runs
    held_out: "_Errors"

    @classmethod
    def fit(cls, held_out: HeldOut, weights: np.ndarray, columns: np.ndarray) -> "NoiseModel":
        """`columns` [run, 1 + linear term] are the constant and the linear terms."""
        trend, discounts = np.zeros(columns.shape[1]), np.ones(len(weights))
        outputs = held_out.residuals.shape[1]
        for round_number in range(c.NOISE_ROUNDS):
            noise = np.exp(columns @ trend) / weights
            errors = _Errors.of(held_out.residuals, np.sqrt(noise + held_out.variances), discounts)
            distances = errors.distances()
            scale, dof = _student_fit(distances, outputs)
            discounts = (dof + outputs) / (dof + distances / scale)  # the Student-t's weight on each run
            if round_number == 0:
                trend = _trend(distances, outputs, columns)
        covariance = scale * errors.scatter / (len(weights) + errors.shrinkage)
        errors = errors._replace(curvatures=discounts / scale)
        return cls(covariance, dof, trend, errors.shrinkage, np.minimum(discounts, 1) / noise, errors)


class _Errors(NamedTuple):
    """Held-out residuals on a common scale, and their scatter."""

    values: np.ndarray  # [run, summary]: residuals / sds
    sds: np.ndarray  # [run]
    run_weights: np.ndarray  # [run]: each one's weight in the scatter, with mean 1
    scatter: np.ndarray  # [summary, summary], with the shrinkage added to its diagonal
    shrinkage: float
    curvatures: np.ndarray  # [run]: of the fitted log density at each run, relative to a normal's

    @classmethod
    def of(cls, residuals: np.ndarray, sds: np.ndarray, discounts: np.ndarray) -> "_Errors":
        values, runs, run_weights = residuals / sds[:, None], len(sds), discounts / discounts.mean()
        scatter = values.T * run_weights @ values
        variances = np.diag(scatter) / runs + c.LEAST_NOISE_VARIANCE
        spectrum = np.maximum(np.linalg.eigvalsh(scatter / np.sqrt(np.outer(variances, variances))) / runs, 0)
        shrinkage = min(_likeliest_shrinkage(spectrum, runs - 1), _harmless_shrinkage(spectrum, runs - 1))
        return cls(
            values, sds, run_weights, scatter + shrinkage * np.diag(variances), shrinkage, np.ones(runs)
        )

    def precisions(self, runs: np.ndarray | slice) -> np.ndarray:
        """[run, summary, summary]: the inverse covariance of `values`, as estimated without that run."""
        inverse, run_weights = np.linalg.inv(self.scatter), self.run_weights[runs, None, None]
        solved = (self.values[runs] @ inverse)[..., None]
        # The Sherman–Morrison formula takes one run out of the scatter.
        left = np.maximum(1 - run_weights * self.values[runs, None] @ solved, 1e-6)
        count = len(self.sds) + self.shrinkage - run_weights
        return (inverse + run_weights / left * solved * solved.mT) * count * self.curvatures[runs, None, None]

    def distances(self) -> np.ndarray:
        """[run]: each one's squared distance under the covariance of the others."""
        return (self.values[:, None] @ self.precisions(slice(None)) @ self.values[..., None]).ravel()


def _likeliest_shrinkage(spectrum: np.ndarray, dof: int) -> float:
    """The inverse-Wishart prior that best explains correlations with these eigenvalues."""
    outputs, tried = len(spectrum), SHRINKAGES
    before, after = outputs + 1 + tried, outputs + 1 + tried + dof
    log_dets = before * outputs * np.log(tried) - after * np.log(tried[:, None] + dof * spectrum).sum(1)
    steps = np.arange(outputs)[:, None]  # of the multivariate gamma function
    evidence = np.sum(gammaln((after - steps) / 2) - gammaln((before - steps) / 2), 0) + log_dets / 2
    return tried[np.argmax(evidence)]


def _harmless_shrinkage(spectrum: np.ndarray, dof: int) -> float:
    """A direction with far less noise than chance would give is the most telling, and must not be blurred."""
    by_chance = max(0, 1 - np.sqrt(len(spectrum) / dof)) ** 2  # the Marchenko–Pastur edge
    blurred = c.MOST_BLURRING * spectrum[0]
    return max(c.SHRINKAGE_RANGE[0], dof * blurred / (1 - blurred)) if blurred < by_chance else np.inf


def _student_fit(distances: np.ndarray, outputs: int) -> tuple[float, float]:
    """A multivariate t's scale and degrees of freedom, as posterior means given squared distances."""
    dofs = DOFS[:, None]
    scales = (np.median(distances) / outputs + 1e-12) * SCALES
    constant = gammaln((dofs + outputs) / 2) - gammaln(dofs / 2) - outputs / 2 * np.log(dofs * scales)
    tails = np.log1p(distances / (dofs * scales)[..., None]).sum(-1)
    logs = len(distances) * constant - (dofs + outputs) / 2 * tails
    chances = softmax(logs)
    return float(np.sum(chances * scales)), float(1 / np.sum(chances / dofs))


def _trend(distances: np.ndarray, outputs: int, columns: np.ndarray) -> np.ndarray:
    """Slopes of the log variance, kept only where they stand out. It is 0 at the quietest corner."""
    # The offset keeps a residual that happens to be near zero from dominating the logarithms.
    logs = np.log(distances + distances.mean() / (2 * outputs) + 1e-300)
    logs, centred = logs - logs.mean(), columns[:, 1:] - columns[:, 1:].mean(0)
    squares = np.maximum(np.sum(centred**2, 0), 1e-12)
    slopes = logs @ centred / squares
    explained = slopes**2 * squares
    ratios = explained / np.maximum(logs @ logs - explained, 1e-12) * (len(logs) - 2)
    slopes *= np.maximum(0, 1 - (c.TREND_THRESHOLD + 2 * np.log(len(slopes))) / np.maximum(ratios, 1e-12))
    # Conditions that vary together would each claim the same slope.
    joint = centred @ slopes
    slopes *= min(1, logs @ joint / max(joint @ joint, 1e-12))
    return np.append(-np.minimum(slopes, 0).sum(), slopes)
