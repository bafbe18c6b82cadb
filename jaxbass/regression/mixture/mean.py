"""The posterior mean as a pure JAX function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted
from jaxbass.encoding import InputSpace
from jaxbass.gp.kernel import covariance
from jaxbass.gp.paths import Expansion
from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.regression.output_map import OutputMap
from jaxbass.spline.predict import Average
from jaxbass.study.conditions.scales import to_scale


def mean_function(ensemble: Ensemble, inputs: InputSpace, outputs: OutputMap) -> Callable[[Any], Any]:
    """See `Surface.mean_function`."""
    offsets = [inputs.log.get(name) for name in inputs.names]
    ends = zip(inputs.low, inputs.high, strict=True)
    low, high = np.array(
        [to_scale(np.array(pair), offset) for pair, offset in zip(ends, offsets, strict=True)]
    ).T
    span = np.where((high > low) & (inputs.level_counts == 0), high - low, 1)
    constants = Average.of(ensemble.splines), low, span, outputs.centre, outputs.loadings
    shares = ensemble.from_process.mean(0).tolist()
    processes = {i: _in_float64(partial(_expanded, ensemble.paths(i).mean())) for i in ensemble.with_process}

    def mean(x: Any) -> Any:
        x = jnp.asarray(x, float)
        if x.shape[-1:] != span.shape:
            raise InputError(f"x needs a last axis of {counted(len(span), 'input')}, not shape {x.shape}.")
        for i, offset in enumerate(offsets):
            if offset is not None:
                x = x.at[..., i].set(jnp.log10(x[..., i] + offset))
        # Fresh copies: JAX remembers an array's float32 form, and would hand it to float64 code later.
        average, low, width, centre, loadings = jax.tree.map(np.copy, constants)
        unit = ((x - low) / width).reshape(-1, len(span))
        latent = average.values(unit.T, ensemble.form)
        for i, process in processes.items():
            latent = latent.at[:, i].add(shares[i] * process(unit))
        values = (centre + jnp.matmul(latent, loadings, precision="highest")).reshape(
            *x.shape[:-1], len(centre)
        )
        return values[..., 0] if outputs.scalar else values

    return mean


def _expanded(expansion: Expansion, point: Array) -> Array:
    kernel, centres, coefficients = jax.tree.map(np.copy, expansion)
    return jnp.sum(covariance(kernel, point[None], centres) * coefficients)


def _in_float64(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`function` of one point as a function of [point, input], worked out in float64, derivatives too.

    A smooth process's mean is a sum of large terms that nearly cancel, of which float32 would keep no digit.
    """

    @jax.custom_jvp
    def wrapped(x: Array) -> Array:
        with jax.enable_x64(True):
            return jax.vmap(function)(x.astype(jnp.float64)).astype(x.dtype)

    @wrapped.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        slopes = _in_float64(jax.jacrev(function))(*primals)
        return wrapped(*primals), jnp.einsum("p...i,pi->p...", slopes, *tangents, precision="highest")

    return wrapped
