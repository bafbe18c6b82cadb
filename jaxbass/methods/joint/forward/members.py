"""The stack's members. Given its scales or its terms, each is a Bayesian linear regression on a basis."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.basics.compiling import once
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.noise import HeldOut
from jaxbass.methods.joint.forward.stack import bumps
from jaxbass.methods.joint.forward.table import Table
from jaxbass.methods.joint.forward.tuning import Tuned
from jaxbass.runtime import map_small
from jaxbass.spline.basis import Terms, basis, form_of
from jaxbass.spline.marginal import inverse_root, solve_lower

NO_VARIANCE = 1e-20  # the prior variance that leaves a function out


class Regression(NamedTuple):
    """The posterior of y = coefficients @ columns + noise, under a normal prior."""

    coefficients: Array  # [summary, column]
    root: Array  # [column, column]: rootᵀ root is the coefficients' covariance, in units of the noise
    held_out: HeldOut

    @classmethod
    def fit(cls, columns: Array, precision: Array, y: Array, weights: Array) -> "Regression":
        """From columns [column, run] and y [summary, run]."""
        root = once(inverse_root(columns * weights @ columns.T + precision))
        whitened = root @ columns
        projected, variances = y * weights @ whitened.T, jnp.sum(whitened**2, 0)
        # Leaving a run out divides its residual and its variance by 1 − leverage.
        kept = jnp.maximum(1 - weights * variances, 1e-9)
        return cls(projected @ root, root, HeldOut((y - projected @ whitened) / kept, variances / kept))


class SmoothBasis(NamedTuple):
    """The functions on which "none", "linear" and "gp" are written: whitened bumps, and the linear terms.

    The Gaussian process's curved part is approximated by its values at a few of the runs, which keeps the
    cost of a prediction the same in a study of any size.
    """

    tuned: Tuned
    centres: Any  # [bump]: places of runs, padded with −1
    bumps: Any  # [bump, run], whitened

    @classmethod
    def of(cls, table: Table, tuned: Tuned) -> "SmoothBasis":
        """By a pivoted Cholesky factorisation: each centre is the run of which the earlier ones say least."""
        roughness = table.owners @ jnp.exp(tuned.process.roughness)

        def add(carry: Any) -> Any:
            number, centres, found, unexplained = carry
            run = unexplained.argmax()
            bump = bumps(table.columns[:, run, None], roughness, table.columns)[0]
            new = once((bump - found[:, run] @ found) / jnp.sqrt(unexplained[run]))
            return number + 1, centres.at[number].set(run), found.at[number].set(new), unexplained - new**2

        def unfinished(carry: Any) -> Array:
            return (carry[0] < c.BUMPS) & (carry[3].max() > c.LEAST_BUMP_VARIANCE)

        runs = jnp.arange(len(table.weights))
        candidates = jnp.any(runs == table.checked[:, None], 0).astype(float)
        start = jnp.array(0), jnp.full(c.BUMPS, -1), jnp.zeros((c.BUMPS, len(runs))), candidates
        return cls(tuned, *jax.lax.while_loop(unfinished, add, start)[1:3])

    @property
    def curved(self) -> Array:
        return jnp.exp(self.tuned.process.curved)

    @property
    def whitener(self) -> Array:
        """[bump, bump]: from the bumps at `centres` to the whitened ones."""
        used = self.centres >= 0
        triangle = jnp.where(used[:, None], self.bumps[:, self.centres].T, jnp.eye(c.BUMPS))
        return solve_lower(triangle, jnp.diag(used.astype(float)))

    def regressions(self, table: Table) -> list[Regression]:
        """Those of "none" and "linear", on the linear terms, and that of "gp", on all the functions."""

        def fit(columns: Array, variances: Array) -> Regression:
            return Regression.fit(columns, jnp.diag(1 / variances), table.y, table.weights)

        flat = jnp.where(jnp.arange(len(table.columns)) == 0, c.FLAT_VARIANCE, NO_VARIANCE)
        linear, slopes = (flat + table.owners @ jnp.exp(each.slopes) for each in self.tuned)
        process = fit(
            jnp.vstack([self.bumps, table.columns]), jnp.append(jnp.full(c.BUMPS, self.curved), slopes)
        )
        between_bumps = self.curved * jnp.maximum(0, 1 - jnp.sum(self.bumps**2, 0))
        held_out = process.held_out._replace(variances=process.held_out.variances + between_bumps)
        return [
            fit(table.columns[:1], flat[:1]),
            fit(table.columns, linear),
            process._replace(held_out=held_out),
        ]


class SplineDraws(NamedTuple):
    """Some draws of the spline's terms, from chains that each left out one part of the runs."""

    terms: Terms  # [term, factor]: the linear terms, and then the draws' distinct terms
    places: Any  # [part, draw, 1 + slot]: each draw's among those, after 0 for the constant; padded with −1
    log_g: Any  # [part, draw]

    def averaged(self, table: Table) -> tuple[Array, Array]:
        """Each draw's coefficients are fitted to all the runs, under the spline's own prior.

        Returns their mean [summary, term], and each part's mean held-out residuals [part, summary, run].
        """
        values, weights = once(basis(self.terms, table.x, form_of(self.terms))), table.weights

        def fit(draw: tuple[Array, Array]) -> tuple[Array, Array]:
            places, log_g = draw
            columns = once(values[places] * (places >= 0)[:, None])
            centred = columns - (columns @ weights / weights.sum())[:, None]
            # Zellner's prior on the terms, and a flat one on the constant and on the padding.
            precision = centred * weights @ centred.T / jnp.exp(log_g) + jnp.diag(
                (places <= 0) / c.FLAT_VARIANCE
            )
            found = Regression.fit(columns, precision, table.y, weights)
            return found.coefficients, found.held_out.residuals

        places = self.places.reshape(self.log_g.size, -1)
        coefficients, residuals = map_small(fit, (places, self.log_g.ravel()))
        on_terms = (places.reshape(-1, 1) == jnp.arange(len(values))) / len(places)
        return (
            coefficients.swapaxes(0, 1).reshape(len(table.y), -1) @ on_terms,
            residuals.reshape(*self.log_g.shape, *table.y.shape).mean(1),
        )
