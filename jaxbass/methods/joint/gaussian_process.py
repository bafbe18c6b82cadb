"""A Gaussian-process forward model, written against the same interface as a user's own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxbass.methods.joint.forward import Runs
from jaxbass.spline.marginal import inverse_root
from jaxbass.storage.records import saved_as

LEVEL_VARIANCE = 100.0  # of the constant: nearly flat
PRIOR_SD = 2.0  # of the logarithms of the kernel's scales


@saved_as("process")
class GaussianProcess(NamedTuple):
    """All summaries share one kernel, linear plus squared-exponential, and have a full noise covariance."""

    log_scales: Any  # [3, condition]: slopes, inverse lengths, and the curved part's variance
    categorical: Any
    x: Any
    whitener: Any
    whitened: Any
    covariance: Any
    dof: Any

    def predict(self, x: Array) -> tuple[Array, Array]:
        cross = _kernel(self.log_scales, self.categorical, x[:, None], self.x) @ self.whitener.T
        variance = _kernel(self.log_scales, self.categorical, x, x) - jnp.sum(cross**2, axis=1)
        return cross @ self.whitened, 1 + jnp.maximum(variance, 0)


def fit_gaussian_process(runs: Runs) -> GaussianProcess:
    """With the kernel's scales at their posterior mode."""
    arrays = runs.x, runs.y, runs.weights, runs.levels > 0
    start = np.zeros(3 * len(runs.levels))
    best = scipy.optimize.minimize(
        lambda flat: jax.device_get(_loss_and_slope(flat, *arrays)), start, jac=True, method="L-BFGS-B"
    )
    return _condition(best.x, *arrays)


def _kernel(log_scales: Array, categorical: Array, a: Array, b: Array) -> Array:
    slopes, inverse_lengths, curved = jnp.exp(log_scales)
    linear = jnp.where(categorical, (a == b) / 2, (a - 0.5) * (b - 0.5))
    distance = jnp.where(categorical, a != b, (a - b) ** 2)
    return LEVEL_VARIANCE + linear @ slopes + curved.mean() * jnp.exp(-0.5 * distance @ inverse_lengths)


@jax.jit
def _condition(flat: Array, x: Array, y: Array, weights: Array, categorical: Array) -> GaussianProcess:
    log_scales = flat.reshape(3, -1)
    whitener = inverse_root(_kernel(log_scales, categorical, x[:, None], x) + jnp.diag(1 / weights))
    whitened, dof = whitener @ y, len(x) + 2.0
    covariance = (jnp.eye(y.shape[1]) + whitened.T @ whitened) / dof
    return GaussianProcess(log_scales, categorical, x, whitener, whitened, covariance, dof)


@jax.jit
@jax.value_and_grad
def _loss_and_slope(flat: Array, x: Array, y: Array, weights: Array, categorical: Array) -> Array:
    model, outputs = _condition(flat, x, y, weights, categorical), y.shape[1]
    fit = (model.dof + outputs - 1) / 2 * jnp.linalg.slogdet(model.covariance)[1]
    return fit - outputs * jnp.log(jnp.diag(model.whitener)).sum() + jnp.sum(flat**2) / (2 * PRIOR_SD**2)
