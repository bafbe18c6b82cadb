"""The law of the noise, from held-out residuals: how heavy its tails are, and how its variance varies.

A residual is modelled as t_ν · √(u + v(x) / weight), where u is the function's own held-out variance.
log v is a sum of piecewise-linear effects, each of one input or of the fitted value. Tails and effects are
kept only where the residuals clearly call for them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, chdtri, ndtri, stdtrit

from jaxbass.regression.mixture.held_out import HeldOut

FEWEST_ROWS = 30
LEAST_NOISE_SHARE = 0.25  # of a typical residual's variance; below it, residuals describe the fit instead
LEAST_NOISE = 1e-6  # of the output's variance; below it, residuals are an exact fit's rounding
DOFS = (10.0, 6.0, 4.0, 3.0, 2.0, 1.5, 1.0)
# Normal noise of constant variance passes each of these tests about once in 300 fits.
LEAST_GAIN_FOR_TAILS, FALSE_EFFECTS = 4.0, 0.003
ROWS_A_KNOT, FEWEST_KNOTS, MOST_KNOTS = 100, 3, 8
RISE_SD = 1.5  # the prior's, for the change in log v from one knot to the next
# Rows within this many SDs all keep their whole weight. A Student-t's own weights, ∝ 1 / (ν + z²), differ
# among them too, and a fit that took those as known would have intervals that are too narrow. Beyond it, the
# weights are squared. Otherwise each outlier would add ν σ² to the scatter, and refits would settle slowly.
ORDINARY = 2.5
SETTLED = 0.1  # the search for log v ends at a step of this many standard errors, however many the rows
UPPER_END = 0.975  # the quantile at which a prediction's tails are made to match the law's
MEDIAN_SQUARE = 0.455  # of a standard normal


class Effect(NamedTuple):
    variable: int  # an input's position, or the number of inputs for the fitted value
    knots: Any  # [knot]
    values: Any  # [knot]: added to log v; constant beyond the ends


class NoiseLaw(NamedTuple):
    dof: float | None  # ν, or None for normal noise
    variance: float  # the mean of v over the training rows
    effects: list[Effect]

    def relative(self, variables: np.ndarray) -> np.ndarray:
        """v / `variance` at each row of [point, input and then fitted value]."""
        each = (np.interp(variables[:, variable], knots, values) for variable, knots, values in self.effects)
        return np.exp(sum(each, np.zeros(len(variables))))

    def precisions(self, held: HeldOut, variables: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What to multiply each row's weight by, so that a fit with normal noise follows this law."""
        relative = self.relative(variables)
        if self.dof is None:
            return 1 / relative
        # An outlier that the fit has bent towards has a small residual, but a large variance of its own,
        # which must not excuse it. So each row's expected squared error is set against an ordinary row's.
        ordinary = np.median(held.variances)
        squares = held.residuals**2 + np.maximum(0, held.variances - ordinary)
        squares = squares / (ordinary + self.variance * relative / weights)
        squares = squares / np.clip(np.median(squares) / MEDIAN_SQUARE, 1e-300, 1)
        return np.minimum(1, (self.dof + ORDINARY**2) / (self.dof + squares)) ** 2 / relative

    def for_predictions(self, held: HeldOut, variables: np.ndarray, weights: np.ndarray) -> "NoiseLaw":
        """The law gives u heavy tails too, but the function's draws have none. So the noise takes them on.

        Without that, intervals would be too narrow wherever u is a large part of the residuals.
        """
        if self.dof is None:
            return self
        missing = 1 - (ndtri(UPPER_END) / stdtrit(self.dof, UPPER_END)) ** 2
        typical = np.median(held.variances * weights / self.relative(variables))
        return self._replace(variance=self.variance + float(missing * typical))


def is_telling(held: HeldOut) -> bool:
    """Whether these residuals can show what the noise is like."""
    noisy = held.noise_share >= LEAST_NOISE_SHARE and np.mean(held.residuals**2) >= LEAST_NOISE
    return len(held.residuals) >= FEWEST_ROWS and bool(noisy)


def fit_noise_law(
    held: HeldOut, variables: np.ndarray, levels: np.ndarray, weights: np.ndarray, least_dof: float = 1
) -> NoiseLaw:
    """Add the clearest effect until none is clear. `levels` [variable] is 0 for a numeric one."""
    quantiles = np.linspace(0, 1, np.clip(len(weights) // ROWS_A_KNOT, FEWEST_KNOTS, MOST_KNOTS))
    every = np.quantile(variables, quantiles, axis=0).T
    knots = [
        np.arange(count, dtype=float) if count else np.unique(own)
        for own, count in zip(every, levels, strict=True)
    ]
    ramps = {
        i: np.clip((variables[:, [i]] - own[:-1]) / np.diff(own), 0, 1)
        for i, own in enumerate(knots)
        if len(own) > 1
    }
    chosen: list[int] = []
    while True:
        design = np.hstack([np.ones((len(weights), 1)), *(ramps[i] for i in chosen)])
        normal = best = _Fit.of(held, weights, design, None)
        for dof in (dof for dof in DOFS if dof >= least_dof):
            heavier = _Fit.of(held, weights, design, dof)
            if heavier.log_posterior <= best.log_posterior:
                break
            best = heavier
        surplus = {
            i: best.score_statistic(design, ramp) - chdtri(ramp.shape[1], FALSE_EFFECTS / len(ramps))
            for i, ramp in ramps.items()
            if i not in chosen
        }
        if max(surplus.values(), default=0) <= 0:
            break
        chosen.append(max(surplus, key=surplus.__getitem__))
    best = best if best.log_posterior > normal.log_posterior + LEAST_GAIN_FOR_TAILS else normal
    variance = float(np.mean(np.exp(design @ best.coefficients)))
    offset = (best.coefficients[0] - np.log(variance)) / max(1, len(chosen))
    spread, effects, start = best.covariance(design), [], 1
    for i in chosen:
        own, at_knots = slice(start, start + ramps[i].shape[1]), np.tri(len(knots[i]), len(knots[i]) - 1, -1)
        # Where log v is uncertain, adding its variance widens an interval about as averaging would.
        centred = at_knots - ramps[i].mean(0)
        doubt = np.sum(centred @ spread[own, own] * centred, axis=1)
        effects.append(Effect(i, knots[i], offset + at_knots @ best.coefficients[own] + doubt))
        start = own.stop
    return NoiseLaw(best.dof, variance, effects)


class _Fit(NamedTuple):
    """log v = design @ coefficients at its posterior mode, for one ν."""

    dof: float | None
    coefficients: np.ndarray
    log_posterior: float
    score: np.ndarray  # [row]: the log likelihood's slope in log v
    information: np.ndarray  # [row]

    @classmethod
    def of(cls, held: HeldOut, weights: np.ndarray, design: np.ndarray, dof: float | None) -> "_Fit":
        """By Fisher scoring."""
        prior, coefficients = _prior_precision(design.shape[1]), np.zeros(design.shape[1])
        typical = np.mean if dof is None else np.median
        coefficients[0] = np.log(typical((held.residuals**2 + held.variances) * weights) + 1e-300)
        for _ in range(30):
            noise = np.exp(design @ coefficients) / weights
            total = held.variances + noise
            squares, share = held.residuals**2 / total, noise / total
            score = share * (squares * (1 if dof is None else (dof + 1) / (dof + squares)) - 1) / 2
            information = share**2 / 2 * (1 if dof is None else dof / (dof + 3))
            slope = score @ design - prior @ coefficients
            step = np.linalg.solve(design.T * information @ design + prior, slope)
            if step @ slope < SETTLED**2:
                break
            coefficients = coefficients + step / max(1, np.abs(step).max())
        log_posterior = (
            log_density(held.residuals, total, dof).sum() - coefficients @ prior @ coefficients / 2
        )
        return cls(dof, coefficients, float(log_posterior), score, information)

    def covariance(self, design: np.ndarray) -> np.ndarray:
        """Of the coefficients of these columns."""
        return np.linalg.inv(design.T * self.information @ design + _prior_precision(design.shape[1]))

    def score_statistic(self, design: np.ndarray, added: np.ndarray) -> float:
        """About twice the gain from adding these columns; at most χ² if they have no effect."""
        # The search stops short of the mode. What `design` could still gain is not these columns' doing.
        left = self.score @ design - _prior_precision(design.shape[1]) @ self.coefficients
        slope = np.append(left, self.score @ added)
        with_them = slope @ self.covariance(np.hstack([design, added])) @ slope
        return float(with_them - left @ self.covariance(design) @ left)


def log_density(residuals: np.ndarray, variance: np.ndarray, dof: float | None) -> np.ndarray:
    """Of t_dof · √variance, or of a normal if `dof` is None."""
    if dof is None:
        return -(residuals**2 / variance + np.log(2 * np.pi * variance)) / 2
    kernel = (dof + 1) * np.log1p(residuals**2 / (dof * variance))
    return -(kernel + np.log(dof * variance)) / 2 - betaln(0.5, dof / 2)


def _prior_precision(size: int) -> np.ndarray:
    return np.diag(np.append(1e-6, np.full(size - 1, RISE_SD**-2)))  # the first, the level, is nearly free
