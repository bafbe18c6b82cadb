"""The fitted forward model: a weighted sum of several regressions, written on one list of basis functions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.basics.compiling import once
from jaxbass.methods.joint.constants import CONDITIONS_STEP
from jaxbass.runtime import pad
from jaxbass.spline.basis import Terms, basis, form_of
from jaxbass.storage.records import saved_as


@saved_as("stack")
class Stack(NamedTuple):
    """A `Forward`. Its basis functions are the whitened bumps at `centres`, and then `terms`.

    The terms are a `Table`'s linear terms, and then the spline's. The bumps and the linear terms are the
    smooth functions, and the mean's variance is computed from those alone.
    """

    centres: Any  # [linear term, bump]
    roughness: Any  # [linear term]
    bump_whitener: Any  # [bump, bump]: makes the bumps uncorrelated under the process's prior
    terms: Terms  # [term, factor]
    coefficients: Any  # [summary, function]
    root: Any  # [smooth function, smooth function]: a root of their coefficients' covariance
    curved: Any  # the prior variance of which the bumps carry a part
    most_variance: Any  # of the mean, in units of the noise
    noise_trend: Any  # [linear term]: coefficients of the noise's log variance
    covariance: Any  # [summary, summary]
    dof: Any
    shares: Any  # [member]: the weights of "none", "linear", "gp" and "bass"
    power: Any  # to which a sample's likelihood is raised: see `power.py`

    def with_outputs(self, outputs: int) -> "Stack":
        """With summaries that are always 0 added or dropped. Padding lets studies share a program."""
        covariance = pad(pad(self.covariance[..., :outputs, :outputs], outputs, -1), outputs, -2)
        coefficients = pad(self.coefficients[..., :outputs, :], outputs, -2)
        return self._replace(coefficients=coefficients, covariance=covariance)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean μ(x), and the factor c(x) = h(x) + v(x) of docs/model.md."""
        terms = once(basis(self.terms, x.T, form_of(self.terms)))
        linear = terms[: len(self.roughness)]
        whitened = self.bump_whitener @ bumps(self.centres, self.roughness, linear)
        mean = (
            self.coefficients[:, : len(whitened)] @ whitened + self.coefficients[:, len(whitened) :] @ terms
        )
        between_bumps = jnp.maximum(0, 1 - jnp.sum(whitened**2, 0))
        variance = jnp.sum((self.root @ jnp.vstack([whitened, linear])) ** 2, 0) + self.curved * between_bumps
        # Unbounded, the variance would let conditions far outside the study explain any odd sample.
        variance = jnp.minimum(variance, self.most_variance)
        # Beyond the study's range, the noise stays as it is at the edge.
        return mean.T, jnp.exp(self.noise_trend @ jnp.clip(linear, 0, 1)) + variance


def bumps(centres: Array, roughness: Array, linear: Array) -> Array:
    """[bump, point]: the process's squared-exponential kernel, from the linear terms [term, point].

    As a matrix product it would round too much in float32.
    """

    def add(total: Array, each: tuple[Array, ...]) -> tuple[Array, None]:
        centre, rough, term = each
        return total + rough * (centre[:, None] - term) ** 2, None

    zeros = jnp.zeros((centres.shape[1], linear.shape[1]), jnp.result_type(centres, linear))
    return jnp.exp(-0.5 * jax.lax.scan(add, zeros, (centres, roughness, linear), unroll=CONDITIONS_STEP)[0])
