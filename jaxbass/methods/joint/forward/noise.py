"""A new run's noise, learned from held-out residuals: its covariance, its tails, and where it is larger."""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from jaxbass.basics.compiling import factorised, once
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.table import Table

# The values that are tried. Scales are relative to the one that the median run suggests.
SHRINKAGES, DOFS, SCALES = (
    np.geomspace(*c.SHRINKAGE_RANGE, 40),
    np.geomspace(*c.DOF_RANGE, 8)[:, None],
    np.geomspace(0.2, 8, 40),
)


class HeldOut(NamedTuple):
    """What a model predicts of each run when it is fitted without that run."""

    residuals: Array  # [summary, run]
    variances: Array  # [run]: of the prediction, in units of the noise


class Normalisers(NamedTuple):
    """The parts of two log likelihoods that depend only on the study's size, and so need not be compiled."""

    shrinkage: Any  # [shrinkage]
    student: Any  # [dof, scale]


@lru_cache
def normalisers(runs: int, outputs: int) -> Normalisers:
    before, steps = (
        outputs + 1 + SHRINKAGES,
        np.arange(outputs)[:, None],
    )  # of the multivariate gamma function
    gammas = gammaln((before + runs - 1 - steps) / 2) - gammaln((before - steps) / 2)
    student = gammaln((DOFS + outputs) / 2) - gammaln(DOFS / 2) - outputs / 2 * np.log(DOFS * SCALES)
    return Normalisers(gammas.sum(0) + before * outputs * np.log(SHRINKAGES) / 2, runs * student)


class NoiseModel(NamedTuple):
    """A run of weight w has noise ~ t(dof, covariance · exp(trend @ linear terms) / w)."""

    covariance: Any  # [summary, summary]
    dof: Any
    trend: Any  # [linear term]
    shrinkage: Any  # how firmly the covariance was drawn toward its diagonal, in runs' worth of belief
    weights: Any  # [run]: precisions that allow for the trend, and discount odd runs


class Errors(NamedTuple):
    """Held-out residuals on a common scale, and each one's precision as it is estimated without that run.

    By the Sherman–Morrison formula, that is curvatures · (inverse + boosts · solved solvedᵀ).
    """

    inverse: Array  # [summary, summary]: of their scatter
    values: Array  # [summary, run]: residuals / sds
    sds: Array  # [run]
    solved: Array  # [summary, run]: inverse @ values
    boosts: Array  # [run]
    curvatures: Array  # [run]

    def times_precision(self, vectors: Array) -> Array:
        """Each run's vector [..., summary, run], multiplied by its precision."""
        along = jnp.sum(self.solved * vectors, -2, keepdims=True)
        return self.curvatures * (self.inverse @ vectors + self.boosts * along * self.solved)


def fit_noise(held_out: HeldOut, table: Table, constants: Normalisers) -> tuple[NoiseModel, Errors]:
    real = table.weights > 0
    runs, outputs = real.sum(), table.outputs

    def refine(number: Array, carry: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        trend, discounts, _ = carry
        precisions = table.weights * jnp.exp(-trend @ table.columns)
        sds = jnp.sqrt(1 / jnp.where(real, precisions, 1) + held_out.variances)
        values, run_weights = once((real * held_out.residuals / sds, discounts * runs / discounts.sum()))
        scatter, shrinkage = _shrunk(values * run_weights @ values.T, runs, outputs, constants)
        inverse = factorised(jnp.linalg.inv, scatter)
        solved = inverse @ values
        lengths, count = jnp.sum(values * solved, 0), runs + shrinkage - run_weights
        boosts = run_weights / jnp.maximum(1 - run_weights * lengths, 1e-6)
        distances = once(count * lengths * (1 + boosts * lengths))  # under the covariance of the others
        scale, dof = _student_fit(distances, real, outputs, constants)
        discounts = real * (dof + outputs) / (dof + distances / scale)  # the Student-t's weight on each run
        covariance = scale * scatter / (runs + shrinkage)
        found = (
            NoiseModel(covariance, dof, trend, shrinkage, jnp.minimum(discounts, 1) * precisions),
            Errors(inverse, values, sds, solved, boosts, count * discounts / scale),
        )
        return jnp.where(number == 0, _trend(distances, table), trend), discounts, found

    (summaries, rows), trend = table.y.shape, jnp.zeros(len(table.columns))
    square, each, wide, one = map(jnp.zeros, [(summaries, summaries), rows, (summaries, rows), ()])
    blank = NoiseModel(square, one, trend, one, each), Errors(square, wide, each, wide, each, each)
    return jax.lax.fori_loop(0, c.NOISE_ROUNDS, refine, (trend, real.astype(float), blank))[2]


def quantile(values: Array, real: Array, share: float) -> Array:
    """Of the values that are `real`, without interpolation."""
    return jnp.sort(jnp.where(real, values, jnp.inf))[(share * real.sum()).astype(int)]


def _shrunk(scatter: Array, runs: Array, outputs: Array, constants: Normalisers) -> tuple[Array, Array]:
    """The scatter with so many runs' worth of its own diagonal added, and that number."""
    variances, dof = jnp.diag(scatter) / runs + c.LEAST_NOISE_VARIANCE, runs - 1
    correlations = scatter / jnp.sqrt(jnp.outer(variances, variances)) / runs
    spectrum = jnp.maximum(factorised(jnp.linalg.eigvalsh, correlations), 0)
    padding = len(spectrum) - outputs  # its eigenvalues are zeros, and so come first
    # The inverse-Wishart prior that best explains correlations with these eigenvalues.
    log_dets = jnp.log(SHRINKAGES[:, None] + dof * spectrum) @ (jnp.arange(len(spectrum)) >= padding)
    evidence = constants.shrinkage - (outputs + runs + SHRINKAGES) * log_dets / 2
    likeliest = jnp.asarray(SHRINKAGES)[evidence.argmax()]
    # A direction with far less noise than chance would give is the most telling, and must not be blurred.
    by_chance = jnp.maximum(0, 1 - jnp.sqrt(outputs / dof)) ** 2  # the Marchenko–Pastur edge
    blurred = c.MOST_BLURRING * spectrum[padding]
    harmless = jnp.maximum(c.SHRINKAGE_RANGE[0], dof * blurred / (1 - blurred))
    shrinkage = once(jnp.where(blurred < by_chance, jnp.minimum(likeliest, harmless), likeliest))
    return scatter + shrinkage * jnp.diag(variances), shrinkage


def _student_fit(
    distances: Array, real: Array, outputs: Array, constants: Normalisers
) -> tuple[Array, Array]:
    """A multivariate t's scale and degrees of freedom, as posterior means given squared distances."""
    usual = quantile(distances, real, 0.5) / outputs + 1e-12
    # These logarithms are most of the cost of fitting the noise, and float32 takes them ten times as fast.
    relative = once((distances / usual).astype(jnp.float32))
    tails = jnp.log(1 + relative * (1 / (DOFS * SCALES))[..., None].astype(np.float32)).sum(-1)
    chances = jax.nn.softmax(constants.student - (DOFS + outputs) / 2 * tails, axis=None)
    return once((usual * jnp.sum(chances * SCALES), 1 / jnp.sum(chances / DOFS)))


def _trend(distances: Array, table: Table) -> Array:
    """Slopes of the log variance, kept only where they stand out. It is 0 at the quietest corner."""
    real = table.weights > 0
    runs, terms = real.sum(), table.owners.any(1).sum()
    # The offset keeps a residual that happens to be near zero from dominating the logarithms.
    logs = jnp.log(distances + distances.sum() / (2 * runs * table.outputs) + 1e-300)
    both = jnp.vstack([logs, table.columns[1:]])
    logs, centred = jnp.split(once(real * (both - (both @ real / runs)[:, None])), [1])
    squares = jnp.maximum(jnp.sum(centred**2, 1), 1e-12)
    slopes = centred @ logs[0] / squares
    explained = slopes**2 * squares
    ratios = explained / jnp.maximum(jnp.sum(logs**2) - explained, 1e-12) * (runs - 2)
    slopes *= jnp.maximum(0, 1 - (c.TREND_THRESHOLD + 2 * jnp.log(terms)) / jnp.maximum(ratios, 1e-12))
    # Conditions that vary together would each claim the same slope.
    joint = slopes @ centred
    slopes *= jnp.minimum(1, logs[0] @ joint / jnp.maximum(joint @ joint, 1e-12))
    return jnp.append(-jnp.minimum(slopes, 0).sum(), slopes)
