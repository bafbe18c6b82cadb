"""Fitting the forward model: its members are weighed, and its noise is set, by held-out residuals.

The runs are dealt into parts. Kernel scales and spline terms are chosen once without each part. A run's
held-out residual uses those that were chosen without its part, and coefficients fitted without the run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy.optimize import nnls

from jaxbass import runtime
from jaxbass.basics.progress import Report
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Forward, Runs
from jaxbass.methods.joint.forward.linear import linear_terms
from jaxbass.methods.joint.forward.members import SmoothBasis, SplineAverage, constant_and_linear
from jaxbass.methods.joint.forward.noise import HeldOut, NoiseModel
from jaxbass.methods.joint.forward.power import likelihood_power
from jaxbass.methods.joint.forward.splines import run_chains, start_chain
from jaxbass.methods.joint.forward.stack import Stack
from jaxbass.methods.joint.forward.tuning import Tuned, tune
from jaxbass.runtime import pad, round_up
from jaxbass.spline.chain import Chain, Draws
from jaxbass.spline.sampler import join

MEMBERS = ("none", "linear", "gp", "bass")


class Fitted(NamedTuple):
    forward: Forward  # its fields are [draw, ...], and a stack is one draw
    parts: list[Draws]  # the spline's draws, if it is a member
    converged: bool


class _Pilot(NamedTuple):
    """A study once its smooth members are weighed. That tells the spline how noisy each run is."""

    runs: Runs
    part: np.ndarray  # [run]
    bases: list[SmoothBasis]  # tuned without each part
    noise: NoiseModel

    @classmethod
    def of(cls, runs: Runs, part: np.ndarray, tuned: Sequence[Tuned]) -> "_Pilot":
        bases = [SmoothBasis.of(runs, each) for each in tuned]
        return cls(runs, part, bases, _weigh(runs, _smooth_held_out(runs, part, bases), np.ones(3, bool))[1])

    @property
    def reweighted(self) -> Runs:
        return self.runs._replace(weights=self.noise.weights)

    def chains(self, count: int) -> list[Chain]:
        return [
            start_chain(self.reweighted.where(self.part != number % c.PARTS), self.noise, number)
            for number in range(round_up(count, c.PARTS))
        ]


def fit_stacks(
    tables: Sequence[Runs], members: Sequence[str], iterations: int, chains: int, report: Report
) -> list[Fitted]:
    """A forward model of each table, from the named `MEMBERS`."""
    parts = [np.random.default_rng(runs.seed).permutation(len(runs.x)) % c.PARTS for runs in tables]
    pairs = list(zip(tables, parts, strict=True))
    tuned = iter(tune([runs.where(part != k) for runs, part in pairs for k in range(c.PARTS)]))
    studies = [(runs, part, [next(tuned) for _ in range(c.PARTS)]) for runs, part in pairs]
    pilots = runtime.in_threads(lambda study: _Pilot.of(*study), studies)
    splines: list[tuple[list[Draws], bool]] = [([], True)] * len(pilots)
    if "bass" in members:
        outputs = [runs.y.shape[1] for runs in tables]
        splines = run_chains([pilot.chains(chains) for pilot in pilots], outputs, iterations, report)

    def finish(i: int) -> Fitted:
        draws, converged = splines[i]
        stack = _stack(pilots[i], draws, np.isin(MEMBERS, members))
        parts = [join(draws)] if draws else []
        return Fitted(runtime.stack([stack]), parts, converged)

    return runtime.in_threads(finish, range(len(pilots)))


def _stack(pilot: _Pilot, chains: list[Draws], allowed: np.ndarray) -> Stack:
    runs = pilot.reweighted
    held_out = _smooth_held_out(runs, pilot.part, pilot.bases)
    if chains:
        spline = SplineAverage.of(runs, chains)
        by_part = np.array([np.mean(spline.residuals[k :: c.PARTS], 0) for k in range(c.PARTS)])
        # The spline's variance would be costly to compute, so the process's stands in for it.
        held_out.append(HeldOut(by_part[pilot.part, np.arange(len(runs.x))], held_out[-1].variances))
    shares, noise = _weigh(pilot.runs, held_out, allowed[: len(held_out)], pilot.noise)
    shares = pad(shares, len(MEMBERS))

    tuned = jax.tree.map(lambda *scales: np.mean(scales, 0), *(basis.tuned for basis in pilot.bases))
    smooth = SmoothBasis.of(runs, tuned)
    fits, variance_shares = smooth.regressions(runs), [*shares[:2], shares[2:].sum()]
    coefficients = np.tensordot(shares[:-1], [fit.coefficients for fit in fits], 1)
    roots = [np.sqrt(share) * fit.root for share, fit in zip(variance_shares, fits, strict=True)]
    variances = shares[: len(held_out)] @ np.array([each.variances for each in held_out])
    linear = linear_terms(runs.levels)
    terms = jax.tree.map(lambda field: np.vstack([0 * field[:1], field]), linear)  # all zeros is the constant
    if shares[-1]:
        terms = jax.tree.map(lambda *fields: np.vstack(fields), terms, spline.terms)
        coefficients[c.BUMPS] += shares[-1] * spline.level
        coefficients = np.vstack([coefficients, shares[-1] * spline.coefficients])
    width = round_up(len(terms.input), c.TERMS_STEP)
    terms = jax.tree.map(lambda field: pad(field, width), terms)
    stack = Stack(
        kernel=smooth.kernel,
        centres=smooth.centres,
        terms=terms,
        coefficients=pad(coefficients, c.BUMPS + width),
        root=np.linalg.qr(np.vstack(roots), mode="r"),
        bump_whitener=smooth.whitener,
        curved=variance_shares[-1] * smooth.curved,
        most_variance=max(1.0, c.VARIANCE_HEADROOM * np.quantile(variances, 0.9)),
        noise_trend=noise.trend,
        covariance=noise.covariance,
        dof=noise.dof,
        shares=shares,
        power=1.0,
    )
    power = likelihood_power(stack, runs, noise)
    # With no categorical condition, a prediction need not look for subsets of levels.
    return stack._replace(power=power, terms=terms if runs.levels.any() else terms._replace(subset=None))


def _smooth_held_out(runs: Runs, part: np.ndarray, bases: Sequence[SmoothBasis]) -> list[HeldOut]:
    """For "none", "linear" and "gp", with each run's from the basis that was tuned without it."""
    by_part = [[fit.held_out for fit in basis.regressions(runs)] for basis in bases]
    return jax.tree.map(lambda *each: np.array(each)[part, np.arange(len(part))], *by_part)


def _weigh(
    runs: Runs, members: list[HeldOut], allowed: np.ndarray, pilot: NoiseModel | None = None
) -> tuple[np.ndarray, NoiseModel]:
    """The members' shares in the weighted average that has the least held-out error, and its noise."""
    residuals, variances = (np.array(field) for field in zip(*members, strict=True))

    def noise_of(shares: np.ndarray) -> NoiseModel:
        average = HeldOut(np.tensordot(shares, residuals, 1), shares @ variances)
        return NoiseModel.fit(average, runs.weights, constant_and_linear(runs))

    # Errors are measured against the noise of a first guess: the pilot's, or else the process's.
    noise = pilot or noise_of(np.eye(len(members))[-1])
    whitener = np.linalg.inv(np.linalg.cholesky(noise.covariance))
    errors = residuals[allowed] @ whitener.T * np.sqrt(noise.weights)[:, None]
    errors = errors.reshape(len(errors), -1).T
    # With a last row of ones, the solution is proportional to the one whose shares add up to 1.
    system = np.vstack([errors / np.linalg.norm(errors, axis=0).min(), np.ones(errors.shape[1])])
    shares = np.zeros(len(members))
    shares[allowed] = nnls(system, np.arange(len(system)) == len(system) - 1)[0]
    shares /= shares.sum()
    return shares, noise_of(shares)
