"""The density of a sample's summaries as a function of its conditions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from scipy.special import gammaln

from jaxbass.basics.compiling import map_leading
from jaxbass.runtime import pad


class StudentMixture(NamedTuple):
    """An equal mixture of Student-t densities; every field is [draw, ...].

    `forward.predict(x)` gives the summaries' mean, and a factor c ≥ 1 on the emulator's covariance at x.
    The residual `observed − transform @ mean` has uncorrelated coordinates, whose squared scales are
    1 + share · (c − 1). `share` is the emulator's part of each; the rest is the sample's own noise.
    A `forward` of one draw may serve all the draws of the other fields.
    """

    forward: Any
    transform: Any  # [summary, summary]
    observed: Any  # [summary]
    share: Any  # [summary]
    log_scale: Any  # the log density at a residual of zero, where c = 1
    dof: Any
    outputs: Any  # the number of summaries, less any padding
    power: Any  # to which the density is raised, where the model is known to claim too much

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
        return cls(
            forward,
            transform * slope,
            transform @ values,
            np.clip(share, 0, 1),
            log_scale,
            dof,
            np.full_like(dof, outputs),
            np.ones_like(dof),
        )

    def widened(self, forward: Any, width: int) -> "StudentMixture":
        """The same density, with the summaries padded to those of a `forward` that gives `width` of them."""
        transform, observed, share = (
            pad(part, width, -1) for part in (self.transform, self.observed, self.share)
        )
        return self._replace(
            forward=forward, transform=pad(transform, width, -2), observed=observed, share=share
        )

    def at(self, x: Array) -> tuple[Array, Array]:
        """As `smc.Likelihood.at`."""
        log_density, misfit = self.log_density(x)
        return self.power[0] * log_density, self.power[0] * misfit

    def log_density(self, x: Array) -> tuple[Array, Array]:
        """The same without `power`, so that the density integrates to 1 over the summaries."""
        logs, distances = self.each_draw(x)
        misfit = jnp.sum(jax.nn.softmax(logs, axis=0) * distances, 0)
        return logsumexp(logs, axis=0) - jnp.log(len(logs)), misfit

    def each_draw(self, x: Array) -> tuple[Array, Array]:
        """[draw, point]: each draw's log density, and its squared distance."""
        if len(jax.tree.leaves(self.forward)[0]) == len(self.dof):
            return map_leading(lambda draw: _one_draw(draw, *draw.forward.predict(x.T)), self)
        predicted = jax.tree.map(lambda leaf: leaf[0], self.forward).predict(x.T)
        return jax.vmap(lambda draw: _one_draw(draw, *predicted))(self._replace(forward=None))


def _one_draw(draw: StudentMixture, mean: Array, factor: Array) -> tuple[Array, Array]:
    variances = 1 + draw.share[:, None] * (factor - 1)
    distance = jnp.sum((draw.observed[:, None] - draw.transform @ mean.T) ** 2 / variances, 0)
    tails = (draw.dof + draw.outputs) * jnp.log1p(distance / draw.dof)
    return draw.log_scale - (jnp.sum(jnp.log(variances), 0) + tails) / 2, distance
