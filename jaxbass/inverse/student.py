"""The density of a sample's summaries as a function of its conditions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from scipy.special import gammaln


class StudentMixture(NamedTuple):
    """An equal mixture of Student-t densities; every field is [draw, ...].

    `forward.predict(x)` gives the summaries' mean, and a factor c ≥ 1 on the emulator's covariance at x.
    The residual `observed − transform @ mean` has uncorrelated coordinates, whose squared scales are
    1 + share · (c − 1). `share` is the emulator's part of each; the rest is the sample's own noise.
    """

    forward: Any
    transform: Any  # [summary, summary]
    observed: Any  # [summary]
    share: Any  # [summary]
    log_scale: Any  # the log density at a residual of zero, where c = 1
    dof: Any

    @classmethod
    def of(
        cls, forward: Any, values: np.ndarray, slope: np.ndarray, own: np.ndarray, added: np.ndarray, dof: Any
    ) -> "StudentMixture":
        """values ~ t(slope · mean(x), c(x) · own + added), with `own` as [draw, summary, summary].

        The two matrices are made diagonal together, so that no point needs a factorisation of its own.
        """
        outputs, dof = len(values), np.asarray(dof, float)
        root = np.linalg.cholesky(own + added + 1e-9 * np.eye(outputs))
        whitener = np.linalg.inv(root)
        share, axes = np.linalg.eigh(whitener @ own @ whitener.mT)
        transform = axes.mT @ whitener
        constant = gammaln((dof + outputs) / 2) - gammaln(dof / 2) - outputs / 2 * np.log(np.pi * dof)
        log_scale = constant - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(1)
        return cls(forward, transform * slope, transform @ values, np.clip(share, 0, 1), log_scale, dof)

    def at(self, x: Array) -> tuple[Array, Array]:
        """As `smc.Likelihood.at`."""
        logs, distances = jax.vmap(_one_draw, (0, None))(self, x)
        misfit = jnp.sum(jax.nn.softmax(logs, axis=0) * distances, 0)
        return logsumexp(logs, axis=0) - jnp.log(len(logs)), misfit


def _one_draw(draw: StudentMixture, x: Array) -> tuple[Array, Array]:
    mean, factor = draw.forward.predict(x.T)
    # XLA fuses this loop into one pass. The determinant is built from ratios to the largest variance,
    # which is `factor`, so that it cannot overflow.
    distance, ratio, outputs = jnp.zeros_like(factor), jnp.ones_like(factor), len(draw.share)
    for observed, fitted, share in zip(draw.observed, draw.transform @ mean.T, draw.share, strict=True):
        variance = 1 + share * (factor - 1)
        distance += (observed - fitted) ** 2 / variance
        ratio *= variance / factor
    log_det = jnp.log(ratio + 1e-37) + outputs * jnp.log(factor)
    return draw.log_scale - (log_det + (draw.dof + outputs) * jnp.log1p(distance / draw.dof)) / 2, distance
