"""Sampling the terms of one spline surface for all summaries, and picking the draws that the stack uses."""

from collections.abc import Sequence

import numpy as np

from jaxbass import runtime
from jaxbass.basics import mixing
from jaxbass.basics.progress import Report
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.linear import independent, linear_columns, linear_terms
from jaxbass.methods.joint.forward.members import SplineDraws
from jaxbass.methods.joint.forward.noise import NoiseModel
from jaxbass.methods.joint.forward.table import Table
from jaxbass.runtime import pad, round_up
from jaxbass.spline.basis import Form, Terms
from jaxbass.spline.chain import Chain, Draws
from jaxbass.spline.marginal import collapse
from jaxbass.spline.prior import make_prior
from jaxbass.spline.proposals import first_aim
from jaxbass.spline.sampler import FIRST_SLOTS, Schedule, new_chain, sample

FORM = Form(categorical=True)  # also for numeric conditions, so that all studies share one program


def start_chains(runs: Runs, table: Table, noise: NoiseModel, count: int) -> list[Chain]:
    """Chains at the straight-line fit, each without one part of the runs.

    Their prior on Σ leans to the diagonal of the pilot's `noise`.
    """
    size, conditions = runs.x.shape
    outputs, factors, inputs = runs.y.shape[1], len(c.TERM_ORDERS), round_up(conditions, 16)
    x, y, weights = pad(runs.x, inputs, 1), table.y.T[:size], noise.weights[:size]
    linear, columns = linear_terms(runs.levels), linear_columns(runs.x, runs.levels)
    scale = noise.shrinkage * np.where(np.arange(len(table.y)) < outputs, np.diag(noise.covariance), 1)
    scale = np.maximum(scale, 1e-12 * np.sum(y**2, 0))  # an exact fit still leaves rounding errors
    aim = np.zeros((1, inputs + 1))
    aim[0, [*range(conditions), -1]] = first_aim(conditions, factors)

    def start(number: int) -> Chain:
        rest = np.flatnonzero(table.part[:size] != number % c.PARTS)
        prior = make_prior(
            runs.levels,
            len(rest),
            orders=c.TERM_ORDERS,
            edge=c.EDGE_CHANCE,
            count_shape=1,
            count_rate=1 / c.EXPECTED_TERMS,
            g_scale=c.G_SCALE_A_RUN * len(rest),
            noise_dof=outputs + 1 + noise.shrinkage,
        )
        # Padding conditions and factors are never proposed, or have no prior mass.
        layout = np.append(prior.log_layout, np.full(factors + 1 - len(prior.log_layout), -np.inf))
        prior = prior._replace(levels=pad(prior.levels, inputs), log_layout=layout, noise_scale=scale)
        data, terms = (
            collapse(x[rest], y[rest], weights[rest], step=128),
            linear.take(independent(columns[rest])),
        )
        chain = new_chain(data, prior, runtime.key_data(runs.seed, number), start=terms)
        # More slots would cost a second compilation, and only a large study has the terms to fill them.
        most_terms = np.float64(max(chain.position.active.shape[-1], len(rest) // c.RUNS_A_TERM))
        return chain._replace(
            prior=prior._replace(max_terms=most_terms), position=chain.position._replace(aim=aim)
        )

    return [start(number) for number in range(count)]


def _without_padding(draws: Draws, outputs: int) -> Draws:
    return draws._replace(
        intercept=draws.intercept[:, :outputs],
        coefficients=draws.coefficients[..., :outputs],
        noise=draws.noise[:, :outputs, :outputs],
    )


def run_chains(
    groups: Sequence[Sequence[Chain]], outputs: Sequence[int], iterations: int, report: Report
) -> list[tuple[list[Draws], bool]]:
    """Each group's draws, chain by chain, and whether they converged. If not, it first runs on for longer."""
    schedule = Schedule.of(iterations, c.DRAWS_A_CHAIN, iterations // 3)
    results: dict[int, tuple[list[Draws], bool]] = {}
    waiting = dict(enumerate(groups))
    for _ in range(c.SPLINE_ROUNDS):
        chains = [chain for group in waiting.values() for chain in group]
        outcomes = iter(sample(chains, FORM, schedule, report(len(chains) * iterations)))
        for i, group in waiting.items():
            ended = [next(outcomes) for _ in group]
            draws = [_without_padding(outcome.draws, outputs[i]) for outcome in ended]
            results[i], waiting[i] = (draws, _converged(draws)), [outcome.chain for outcome in ended]
        waiting = {i: group for i, group in waiting.items() if not results[i][1]}
        if not waiting:
            break
        done = schedule.stops[-1]
        schedule = Schedule(done, schedule.warmup, done + schedule.stops * 2)
    return [results[i] for i in range(len(groups))]


def _converged(chains: Sequence[Draws]) -> bool:
    """Whether the noise has settled. The chains see different runs, so each one's halves are compared."""
    logs = np.array([np.linalg.slogdet(draws.noise)[1] for draws in chains]).T
    if len(logs) < c.DRAWS_A_CHAIN:
        return False
    return bool(np.mean(np.asarray(mixing.rhat(logs.reshape(2, -1, len(chains))))) <= c.LARGEST_SPLINE_RHAT)


def no_draws(runs: Runs, table: Table, chains: int) -> SplineDraws:
    """The linear terms alone, with room for the draws of so many chains."""
    width = round_up(len(table.columns), c.TERMS_STEP)
    # All zeros is the constant, which comes first and is also the padding.
    terms = Terms(*(pad(np.vstack([0 * field[:1], field]), width) for field in linear_terms(runs.levels)))
    shape = c.PARTS, chains // c.PARTS * c.AVERAGED_DRAWS_A_CHAIN
    return SplineDraws(terms, np.full((*shape, 1 + FIRST_SLOTS), -1), np.zeros(shape))


def some_draws(draws: Draws, blank: SplineDraws, linear: int) -> SplineDraws:
    """From the end of each chain, as many different draws as fit after the `linear` terms of `no_draws`.

    `draws` has the chains one after another. Where few fit, they are repeated, so that the shape stays.
    """
    chains = blank.log_g.size // c.AVERAGED_DRAWS_A_CHAIN
    length = len(draws.log_g) // chains
    starts = length * np.arange(chains).reshape(-1, c.PARTS).T[..., None]  # [part, its chain, 1]
    for count in range(c.AVERAGED_DRAWS_A_CHAIN, 0, -1):
        within = np.linspace(length - 1, (length - 1) // 4, count).astype(int)
        chosen = (starts + np.resize(within, c.AVERAGED_DRAWS_A_CHAIN)).reshape(blank.log_g.shape)
        active = draws.active[chosen]
        terms = Terms(*(field[chosen][active] for field in draws.terms))
        # A chain's draws share many terms. As bytes, they are compared ten times as fast as rows would be.
        rows = np.hstack(terms)
        keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
        _, distinct, numbers = np.unique(keys, return_index=True, return_inverse=True)
        if linear + len(distinct) <= len(blank.terms.input):
            break
    slots, width = active.shape[-1], round_up(linear + len(distinct), c.TERMS_STEP)
    places = np.full((*chosen.shape, 1 + round_up(slots, FIRST_SLOTS)), -1)
    places[..., 0], places[..., 1 : 1 + slots][active] = 0, linear + numbers
    fields = (
        np.vstack([first[:linear], later[distinct]]) for first, later in zip(blank.terms, terms, strict=True)
    )
    return SplineDraws(Terms(*(pad(field, width) for field in fields)), places, draws.log_g[chosen])
