"""Forward models for the joint method: from a run's conditions to its summaries."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array
from scipy.linalg import qr

from jaxbass import runtime
from jaxbass.basics.progress import Report
from jaxbass.methods.joint.shrinkage import best_strength, floored_diagonal, harmless_strength
from jaxbass.spline import marginal
from jaxbass.spline.basis import Form, Terms, basis, form_of
from jaxbass.spline.chain import Chain, Draws
from jaxbass.spline.gram import gram_of
from jaxbass.spline.marginal import Data
from jaxbass.spline.prior import Prior, make_prior
from jaxbass.spline.sampler import Schedule, join, new_chain, sample
from jaxbass.storage.records import saved_as

CHAINS, ITERATIONS, DRAWS = 4, 6000, 32
EXPECTED_TERMS = 10
ORDERS, EDGE, G_DIVISOR = (0.55, 0.35, 0.10), 0.5, 20
PILOT_DRAWS, PILOT_PRIOR_RUNS = 4, 3


class Runs(NamedTuple):
    """What a forward model learns from.

    Attributes:
        x: [run, condition]; numeric ones scaled to [0, 1], categorical ones as their level's position.
        y: [run, summary], centred and scaled to about unit noise.
        weights: [run], with mean 1; a run's noise covariance is that of a typical run over its weight.
        levels: [condition]; how many levels each has, or 0 if it is numeric.
        seed: for any randomness.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    levels: np.ndarray
    seed: int


class Forward(Protocol):
    """A fitted forward model: a NamedTuple of arrays, so that JAX can batch it.

    A typical new run's summaries are Student-t on `dof` degrees of freedom, about the mean that `predict`
    gives, with scale matrix `covariance` times the factor that it gives.
    """

    @property
    def covariance(self) -> Any: ...

    @property
    def dof(self) -> Any: ...

    def predict(self, x: Array) -> tuple[Array, Array]:
        """From x [point, condition], in JAX: the mean [point, summary], and a factor [point] of 1 or more."""


@saved_as("spline")
class SplineForward(NamedTuple):
    """Given the terms and g, with the coefficients and the noise covariance integrated out."""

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


def fit_splines(
    tables: Sequence[Runs], iterations: int | None, chains: int | None, report: Report
) -> list[tuple[SplineForward, Draws]]:
    """One surface for all of each table's summaries, with shared terms."""
    chains, iterations = chains or CHAINS, iterations or ITERATIONS
    form = Form(categorical=any(runs.levels.any() for runs in tables))
    advance = report(len(tables) * chains * iterations)

    def run(starts: list[list[Chain]], schedule: Schedule) -> tuple[list[list[Chain]], list[Draws]]:
        done = sample([chain for group in starts for chain in group], form, schedule, advance)
        groups = [done[i : i + chains] for i in range(0, len(done), chains)]
        return [[each.chain for each in group] for group in groups], [
            join([each.draws for each in group]) for group in groups
        ]

    problems = [_problem(runs, *linear_noise(runs), PILOT_PRIOR_RUNS) for runs in tables]
    starts = [
        [new_chain(*problem, runtime.key_data(runs.seed, chain), start=terms) for chain in range(chains)]
        for runs, problem, terms in zip(tables, problems, map(linear_terms, tables), strict=True)
    ]
    # The noise prior is set part-way through warm-up: a linear fit would take curvature for noise.
    pilot = Schedule.of(max(1, iterations // 4), PILOT_DRAWS)
    starts, draws = run(starts, pilot._replace(warmup=pilot.stops[-1]))
    problems = [
        _problem(runs, each.noise.mean(0), max(1, len(runs.x) - 1 - each.active.sum(1).mean()))
        for runs, each in zip(tables, draws, strict=True)
    ]
    starts = [
        [chain._replace(prior=prior) for chain in group]
        for group, (_, prior) in zip(starts, problems, strict=True)
    ]
    rest, done = (
        Schedule.of(iterations - iterations // 4, -(-DRAWS // chains), iterations // 12),
        pilot.stops[-1],
    )
    _, draws = run(starts, Schedule(done, done + rest.warmup, done + rest.stops))
    forwards = _integrate(problems, [(each.terms, each.active, each.log_g) for each in draws], form)
    return list(zip(forwards, draws, strict=True))


def fit_linear(tables: Sequence[Runs]) -> list[SplineForward]:
    """The surface that has a straight line for each condition and nothing else."""
    terms = [jax.tree.map(lambda field: field[None], linear_terms(runs)) for runs in tables]
    fixed = [
        (each, np.ones(each.sign.shape[:2], bool), np.log([len(runs.x)]))
        for each, runs in zip(terms, tables, strict=True)
    ]
    return _integrate([_problem(runs, *linear_noise(runs)) for runs in tables], fixed, Form(categorical=True))


def linear_terms(runs: Runs) -> Terms:
    """A term for each numeric condition and level, less any that the rest imply or the runs cannot fit."""
    pairs = [
        (i, level) for i, count in enumerate(runs.levels) for level in (range(1, count) if count else [0])
    ]
    inputs, level = np.array(pairs, np.int32).reshape(-1, 2).T
    columns = np.where(level > 0, runs.x[:, inputs] == level, runs.x[:, inputs])
    triangle, order = qr(columns - columns.mean(0), mode="r", pivoting=True)
    rank = np.sum(np.abs(np.diag(triangle)) > 1e-2)
    keep = np.sort(order[: min(rank, len(columns) // 2)])
    fields = inputs, np.ones_like(inputs), np.zeros(len(inputs)), (level > 0) << level
    return Terms(*(runtime.pad(field[keep, None], min(len(ORDERS), len(runs.levels)), 1) for field in fields))


def linear_noise(runs: Runs) -> tuple[np.ndarray, int]:
    """The covariance that the linear terms leave, and its degrees of freedom."""
    inputs, _, _, subset = (field[:, 0] for field in linear_terms(runs))
    columns = np.where(subset > 0, 2.0 ** runs.x[:, inputs] == subset, runs.x[:, inputs])
    root = np.sqrt(runs.weights)[:, None]
    design = root * np.column_stack([np.ones(len(root)), columns])
    residuals = root * runs.y - design @ np.linalg.lstsq(design, root * runs.y)[0]
    dof = len(root) - design.shape[1]
    return residuals.T @ residuals / dof, dof


def _problem(runs: Runs, noise: np.ndarray, dof: float, firmest: float = np.inf) -> tuple[Data, Prior]:
    """The prior on Σ leans to the diagonal of `noise`, an estimate of it on `dof` degrees of freedom."""
    count, outputs = runs.y.shape
    strength = min(firmest, best_strength(noise, dof), harmless_strength(*linear_noise(runs)))
    prior = make_prior(
        runs.levels,
        count,
        orders=ORDERS,
        edge=EDGE,
        count_shape=1,
        count_rate=1 / EXPECTED_TERMS,
        g_scale=count / G_DIVISOR,
        noise_dof=outputs + 1 + strength,
    )
    return marginal.collapse(runs.x, runs.y, runs.weights), prior._replace(
        noise_scale=strength * floored_diagonal(noise)
    )


def _integrate(
    problems: Sequence[tuple[Data, Prior]], draws: Sequence[Any], form: Form
) -> list[SplineForward]:
    sizes = runtime.padded_sizes([active.shape[1] for _, active, _ in draws], 8)
    items = [
        (
            *problem,
            *jax.tree.map(lambda field, size=size: runtime.pad(field, size, 1), (terms, active)),
            log_g,
        )
        for problem, (terms, active, log_g), size in zip(problems, draws, sizes, strict=True)
    ]
    with runtime.using():
        working_bytes = 50 * DRAWS * max(sizes) * max(data.weight.size for data, _ in problems)
        forwards = runtime.in_batches(runtime.compiled(_predictive, form), items, working_bytes)
    return [
        forward if prior.levels.any() else forward._replace(terms=forward.terms._replace(subset=None))
        for forward, (_, prior) in zip(forwards, problems, strict=True)
    ]


def _predictive(form: Form, item: tuple[Data, Prior, Terms, Array, Array]) -> SplineForward:
    data, prior, *draws = item

    def one(draw: Any) -> SplineForward:
        terms, active, log_g = draw
        given = marginal.conditional(gram_of(terms, data, form), active, log_g, data, prior)
        dof = given.dof - len(data.y) + 1
        posterior = given.term_means, given.output_means, given.mean, given.root
        return SplineForward(terms, *posterior, 1 + 1 / given.total_weight, given.scatter / dof, dof)

    # Batched LAPACK calls share out work to a thread pool that concurrent callers can exhaust.
    return jax.vmap(one)(draws) if runtime.is_wide() else jax.lax.map(one, draws)
