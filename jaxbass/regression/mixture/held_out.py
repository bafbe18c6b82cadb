"""Predictions of training rows as if each had been left out, and the share of the draws that they earn."""

from typing import NamedTuple

import numpy as np
from scipy.special import erf

from jaxbass.gp.process import Process
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.spline.predict import Splines, predict

CHECKED_ROWS = 4096  # the most that are held out: enough to tell a score to about 2%
VALUES_CHECKED = 2**17  # rows × draws of the spline; with many rows, a row's leverage hardly matters
SMALLEST_SHARE = 0.02  # a smaller one changes no score, and its few draws would only be stray ones
# The SD of the best share about the one that the models' own variances imply. It was chosen on 36 functions,
# each with three levels of noise; from 0.15 to 0.3 did about as well.
SHARE_SD = 0.2
MOST_LOG_RATIO = 6  # of those variances; a spline with one draw has none


class HeldOut(NamedTuple):
    """One latent output's predictions. Every field is [checked row]."""

    residuals: np.ndarray
    variances: np.ndarray  # of the function
    noise: np.ndarray  # variance

    @classmethod
    def of_process(cls, process: Process, weights: np.ndarray) -> "HeldOut":
        return cls(process.residuals, process.variances, process.noise / weights)

    @classmethod
    def of_spline(
        cls, part: Draws, own: int, form: Form, x: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> "HeldOut":
        """For output `own` of a part, with no refit.

        A row's leverage, ∂E[f]/∂y, equals f's posterior variance over the noise's, whether the row moves the
        coefficients or the terms. To first order, the residual grows by that share without the row.
        A linear fit's 1 / (1 − leverage) overstates a spline's errors on new points.
        """
        splines = Splines.of([part]).spaced(VALUES_CHECKED // len(x))
        means = predict(splines, x, form, np.zeros(1), np.eye(part.intercept.shape[1])[:, [own]])[..., 0]
        noise, variances = part.noise[:, own, own].mean() / weights, means.var(0)
        growth = 1 + np.minimum(variances / noise, 1)
        return cls((y - means.mean(0)) * growth, variances * growth, noise)

    @property
    def noise_share(self) -> float:
        """Of a typical residual's variance."""
        return float(np.median(self.noise / (self.noise + self.variances)))

    def mixed(self, other: "HeldOut", share: float) -> "HeldOut":
        """The moments of a mixture that draws `share` of the time from `other`."""
        residuals, variances, noise = (a + share * (b - a) for a, b in zip(self, other, strict=True))
        gap = self.residuals - other.residuals
        return HeldOut(residuals, variances + share * (1 - share) * gap**2, noise)


def process_share(spline: HeldOut, process: HeldOut, weights: np.ndarray) -> float:
    """The process's share of the mixture that has the least held-out CRPS (stacking).

    The CRPS is a quadratic in the share. Its minimum is noisy where the two differ by less than the noise,
    or where a few rows decide it. So the result is a posterior mean, given that minimum and its sampling
    error. The prior favours the model that is surer at a typical row: if both were calibrated, and their
    errors had a correlation of ½, the best share would be about (1 + log(spline's variance / process's)) / 2.
    """
    ours, theirs = spline.variances + spline.noise, process.variances + process.noise
    between = _mean_size(spline.residuals - process.residuals, ours + theirs)
    within = _mean_size(0, 2 * ours), _mean_size(0, 2 * theirs)
    slope = _mean_size(process.residuals, theirs) - _mean_size(spline.residuals, ours) + within[0] - between
    slope, curvature = np.sqrt(weights) * [slope, 2 * between - sum(within)]
    best, shares = -slope.sum() / max(curvature.sum(), 1e-300), np.linspace(0, 1, 201)
    error = np.linalg.norm(slope + np.clip(best, 0, 1) * curvature) / max(curvature.sum(), 1e-300)
    ratios = np.log(spline.variances + 1e-300) - np.log(process.variances + 1e-300)
    expected = (1 + np.clip(ratios, -MOST_LOG_RATIO, MOST_LOG_RATIO).mean()) / 2
    misfit = (((shares - best) / max(error, 1e-6)) ** 2 + ((shares - expected) / SHARE_SD) ** 2) / 2
    share = float(np.average(shares, weights=np.exp(misfit.min() - misfit)))
    return share if min(share, 1 - share) >= SMALLEST_SHARE else float(round(share))


def _mean_size(mean: np.ndarray | float, variance: np.ndarray) -> np.ndarray:
    """E|N(mean, variance)|"""
    z = mean / np.sqrt(2 * variance)
    return mean * erf(z) + np.sqrt(2 * variance / np.pi) * np.exp(-(z**2))
