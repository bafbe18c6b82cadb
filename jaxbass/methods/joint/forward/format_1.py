"""The forward models in emulators that jaxbass 0.1 saved. Nothing trains these, but they must still open."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbass.gp import exact
from jaxbass.gp.kernel import Kernel
from jaxbass.spline.basis import Terms, basis, form_of
from jaxbass.storage.records import saved_as

LEVEL_VARIANCE = 100.0  # of the process's constant; the files do not hold it


@saved_as("spline")
class SavedSpline(NamedTuple):
    terms: Terms
    term_means: Any
    level: Any
    coefficients: Any
    root: Any
    least_factor: Any
    covariance: Any
    dof: Any

    def predict(self, x: Array) -> tuple[Array, Array]:
        columns = basis(self.terms, x.T, form_of(self.terms)) - self.term_means[:, None]
        mean = self.level[:, None] + self.coefficients.T @ columns
        return mean.T, self.least_factor + sum(row**2 for row in self.root @ columns)


@saved_as("process")
class SavedProcess(NamedTuple):
    log_scales: Any  # [3, condition]: the kernel's slopes, roughness and curved variance
    categorical: Any
    x: Any
    whitener: Any
    whitened: Any
    covariance: Any
    dof: Any

    def predict(self, x: Array) -> tuple[Array, Array]:
        slopes, roughness, curved = jnp.exp(self.log_scales)
        kernel = Kernel(self.categorical, LEVEL_VARIANCE, slopes, curved.mean(), roughness)
        mean, variance = exact.predict(exact.Conditioned(kernel, self.x, self.whitener, self.whitened), x)
        return mean, 1 + variance
