"""The compiled steps of fitting the forward model, which weigh its members and set its noise.

The runs are dealt into parts. Kernel scales and spline terms are chosen once without each part. A run's
held-out residual uses those that were chosen without its part, and coefficients fitted without the run.
"""

from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass.basics.compiling import once
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.linear import small_inverses
from jaxbass.methods.joint.forward.members import NO_VARIANCE, Regression, SmoothBasis, SplineDraws
from jaxbass.methods.joint.forward.noise import HeldOut, NoiseModel, Normalisers, fit_noise, quantile
from jaxbass.methods.joint.forward.power import likelihood_power
from jaxbass.methods.joint.forward.stack import Stack
from jaxbass.methods.joint.forward.table import Table
from jaxbass.methods.joint.forward.tuning import tune
from jaxbass.runtime import map_small
from jaxbass.spline.marginal import cholesky, inverse_root

MEMBERS = ("none", "linear", "gp", "bass")


def smooth_bases(item: tuple[Table, Array]) -> SmoothBasis:
    """From a table and its `tuning_runs`: a basis for each part, and a last one with their mean scales."""
    table, places = item
    tuned = map_small(lambda rest: tune(table, rest), places)
    tuned = jax.tree.map(lambda logs: jnp.concatenate([logs, logs.mean(0, keepdims=True)]), tuned)
    return map_small(lambda scales: SmoothBasis.of(table, scales), tuned)


class Weighing(NamedTuple):
    """What `weigh` takes. A study is weighed twice: as a pilot with no spline, and then in full."""

    table: Table
    normalisers: Normalisers
    bases: SmoothBasis  # from `smooth_bases`
    spline: SplineDraws
    allowed: Any  # [member]
    is_pilot: Any  # if so, only the noise is wanted
    covariance: Any  # [summary, summary]: a first guess at the noise, against which errors are measured
    weights: Any  # [run]: and at each run's precision


def weigh(given: Weighing) -> tuple[Stack, NoiseModel]:
    """The weighted average of the members that has the least held-out error, and its noise."""
    table, reweighted = given.table, given.table._replace(weights=given.weights)
    smooth = map_small(lambda basis: basis.regressions(reweighted), given.bases)
    spline, by_spline = jax.lax.cond(
        given.allowed[-1],
        lambda: given.spline.averaged(reweighted),
        lambda: (
            jnp.zeros((len(table.y), len(given.spline.terms.input))),
            jnp.zeros((c.PARTS, *table.y.shape)),
        ),
    )
    # The spline's variance would be costly to compute, so the process's stands in for it.
    by_part = [*(fit.held_out for fit in smooth), HeldOut(by_spline, smooth[-1].held_out.variances)]
    residuals, variances = (
        once(jnp.stack([sum((table.part == k) * each[k] for k in range(c.PARTS)) for each in field]))
        for field in zip(*by_part, strict=True)
    )
    errors = inverse_root(given.covariance) @ residuals * jnp.sqrt(given.weights)
    shares = best_shares(errors.reshape(len(MEMBERS), -1), given.allowed)
    average = HeldOut(jnp.tensordot(shares, residuals, 1), shares @ variances)
    noise, standardised = fit_noise(average, table, given.normalisers)

    basis, fits = jax.tree.map(lambda field: field[-1], (given.bases, smooth))
    coefficients, root = _mixed(fits, shares)
    stack = Stack(
        centres=table.columns[:, basis.centres],
        roughness=table.owners @ jnp.exp(basis.tuned.process.roughness),
        bump_whitener=basis.whitener,
        terms=given.spline.terms,
        coefficients=jnp.pad(shares[-1] * spline, ((0, 0), (c.BUMPS, 0)))
        .at[:, : len(root)]
        .add(coefficients),
        root=root,
        curved=shares[2:].sum() * basis.curved,
        most_variance=jnp.maximum(
            1, c.VARIANCE_HEADROOM * quantile(average.variances, table.weights > 0, 0.9)
        ),
        noise_trend=noise.trend,
        covariance=noise.covariance,
        dof=noise.dof,
        shares=shares,
        power=jnp.ones(()),
    )
    power = jax.lax.cond(
        given.is_pilot, lambda: stack.power, lambda: likelihood_power(stack, table, standardised)
    )
    return stack._replace(power=power), noise


def best_shares(errors: Array, allowed: Array) -> Array:
    """The shares of the `allowed` members whose mix of their errors [member, error] has the least squares.

    Each subset of the members has a best mix in closed form. The answer is the best with no negative share.
    """
    subsets = np.array(list(product([False, True], repeat=len(errors)))[1:]).T  # [member, subset]
    products, identity = errors @ errors.T, jnp.eye(len(errors))
    products += jnp.diag(1e-10 * jnp.diag(products) + 1e-100)  # two members may be the same
    within = jnp.where(subsets & subsets[:, None], products[..., None], identity[..., None])
    shares = jnp.sum(small_inverses(within, len(errors)) * subsets, 1)
    usable = jnp.all((shares >= 0) & (allowed[:, None] | ~subsets), 0)
    best = shares[:, jnp.where(usable, shares.sum(0), -1).argmax()]  # a mix's squared error is 1 / that sum
    return once(best / best.sum())


def _mixed(fits: list[Regression], shares: Array) -> tuple[Array, Array]:
    """The smooth members' part of the stack's coefficients, and the stack's root."""
    size = len(fits[-1].root)
    coefficients, covariance = jnp.zeros_like(fits[-1].coefficients), jnp.zeros((size, size))
    of_variance = shares[0], shares[1], shares[2:].sum()  # the process's stands in for the spline's
    for member, (fit, first) in enumerate(zip(fits, (c.BUMPS, c.BUMPS, 0), strict=True)):
        margins = first, size - first - len(fit.root)
        coefficients += shares[member] * jnp.pad(fit.coefficients, ((0, 0), margins))
        covariance += of_variance[member] * jnp.pad(fit.root.T @ fit.root, margins)
    return coefficients, cholesky(covariance + jnp.diag(1e-12 * jnp.diag(covariance) + NO_VARIANCE)).T
