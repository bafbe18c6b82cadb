"""The fitted forward model: a weighted sum of several regressions, written on one list of basis functions."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbass.gp.kernel import Kernel, covariance
from jaxbass.runtime import pad
from jaxbass.spline.basis import Terms, basis, form_of
from jaxbass.storage.records import saved_as


@saved_as("stack")
class Stack(NamedTuple):
    """A `Forward`. Its basis functions are a bump at each of `centres`, and then `terms`.

    The terms are the constant, the linear terms and the spline's, in that order. The bumps, the constant and
    the linear terms are the smooth functions, and the mean's variance is computed from those alone.
    """

    kernel: Kernel  # a bump is its curved part, with a variance of 1
    centres: Any  # [bump, condition]
    terms: Terms  # [term, factor]
    coefficients: Any  # [function, summary]
    root: Any  # [smooth function, smooth function]: a root of their coefficients' covariance
    bump_whitener: Any  # [bump, bump]: makes the bumps uncorrelated under the process's prior
    curved: Any  # the prior variance of which the bumps carry a part
    most_variance: Any  # of the mean, in units of the noise
    noise_trend: Any  # [1 + linear term]: coefficients of the noise's log variance
    covariance: Any  # [summary, summary]
    dof: Any
    shares: Any  # [member]: the weights of "none", "linear", "gp" and "bass"
    power: Any  # to which a sample's likelihood is raised: see `power.py`

    def widened(self, outputs: int) -> "Stack":
        """With summaries that are always 0 added, so that studies of like size share a compiled program."""
        covariance = pad(pad(self.covariance, outputs, -1), outputs, -2)
        return self._replace(coefficients=pad(self.coefficients, outputs, -1), covariance=covariance)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean μ(x), and the factor c(x) = h(x) + v(x) of docs/model.md."""
        bumps, form, centres = (
            covariance(self.kernel, self.centres, x),
            form_of(self.terms),
            len(self.centres),
        )
        # The first terms are computed again: XLA fuses `basis` well only where its result has one reader.
        linear = basis(self.terms.take(slice(len(self.noise_trend))), x.T, form)
        mean = self.coefficients[:centres].T @ bumps + self.coefficients[centres:].T @ basis(
            self.terms, x.T, form
        )
        between_bumps = jnp.maximum(0, 1 - jnp.sum((self.bump_whitener @ bumps) ** 2, 0))
        variance = jnp.sum((self.root @ jnp.vstack([bumps, linear])) ** 2, 0) + self.curved * between_bumps
        # Unbounded, the variance would let conditions far outside the study explain any odd sample.
        variance = jnp.minimum(variance, self.most_variance)
        # Beyond the study's range, the noise stays as it is at the edge.
        return mean.T, jnp.exp(self.noise_trend @ jnp.clip(linear, 0, 1)) + variance
