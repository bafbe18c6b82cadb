"""Fitting the forward models of several studies: each compiled step is run on all of them, in turn."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxbass import runtime
from jaxbass.basics.progress import Report
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Forward, Runs
from jaxbass.methods.joint.forward.linear import linear_terms
from jaxbass.methods.joint.forward.members import SmoothBasis, SplineDraws
from jaxbass.methods.joint.forward.noise import NoiseModel, normalisers
from jaxbass.methods.joint.forward.splines import FORM, run_chains, start_chains
from jaxbass.methods.joint.forward.stack import Stack
from jaxbass.methods.joint.forward.table import Table
from jaxbass.methods.joint.forward.tuning import tuning_runs
from jaxbass.methods.joint.forward.weighing import MEMBERS, Weighing, smooth_bases, weigh
from jaxbass.runtime import pad, round_up
from jaxbass.spline.basis import Terms
from jaxbass.spline.chain import Draws
from jaxbass.spline.sampler import FIRST_SLOTS, Schedule, join, sample

BYTES_A_RUN = 50_000  # what either program holds at once


class Fitted(NamedTuple):
    forward: Forward  # its fields are [draw, ...], and a stack is one draw
    parts: list[Draws]  # the spline's draws, if it is a member
    converged: bool


def fit_stacks(
    studies: Sequence[Runs], members: Sequence[str], iterations: int, chains: int, report: Report
) -> list[Fitted]:
    """A forward model of each study, from the named `MEMBERS`."""
    tables, chains = [Table.of(runs) for runs in studies], round_up(chains, c.PARTS)
    size = BYTES_A_RUN * max(len(table.weights) for table in tables)
    pairs = list(zip(studies, tables, strict=True))
    with runtime.rehearsing(partial(_briefly, chains), pairs if "bass" in members else []):
        places = [(table, tuning_runs(table)) for table in tables]
        bases = runtime.in_batches(runtime.compiled(smooth_bases), places, size)
        # The smooth members are weighed first. That tells the spline how noisy each run is.
        pilots = [_pilot(*pair, each, chains) for pair, each in zip(pairs, bases, strict=True)]
        noises = [noise for _, noise in runtime.in_batches(runtime.compiled(weigh), pilots, size)]
    splines: list[tuple[Draws | None, bool]] = [(None, True)] * len(studies)
    if "bass" in members:
        starts = [start_chains(*pair, noise, chains) for pair, noise in zip(pairs, noises, strict=True)]
        ended = run_chains(starts, [runs.y.shape[1] for runs in studies], iterations, report)
        splines = [(join(draws), converged) for draws, converged in ended]
    finals = [_final(*each, np.isin(MEMBERS, members)) for each in zip(pilots, noises, splines, strict=True)]
    stacks = [stack for stack, _ in runtime.in_batches(runtime.compiled(weigh), finals, size)]
    return [_fitted(*each) for each in zip(studies, stacks, splines, strict=True)]


def _first_guess(table: Table) -> NoiseModel:
    """Summaries are scaled so that a straight line leaves each a variance of 1."""
    return NoiseModel(np.eye(len(table.y)), dof=None, trend=None, shrinkage=1.0, weights=table.weights)


def _briefly(chains: int, pairs: Sequence[tuple[Runs, Table]]) -> None:
    """One block of each of the splines' chains."""
    if starts := [
        each for runs, table in pairs for each in start_chains(runs, table, _first_guess(table), chains)
    ]:
        sample(starts, FORM, Schedule.of(1, 1))


def _pilot(runs: Runs, table: Table, bases: SmoothBasis, chains: int) -> Weighing:
    # All zeros is the constant.
    linear = Terms(
        *(pad(np.vstack([0 * field[:1], field]), len(table.columns)) for field in linear_terms(runs.levels))
    )
    shape = c.PARTS, chains // c.PARTS * c.AVERAGED_DRAWS_A_CHAIN
    terms = Terms(*(pad(field, round_up(len(field), c.TERMS_STEP)) for field in linear))
    spline = SplineDraws(terms, np.full((*shape, 1 + FIRST_SLOTS), -1), np.zeros(shape))
    guess, allowed = _first_guess(table), np.array(MEMBERS) != "bass"
    return Weighing(
        table, normalisers(*runs.y.shape), bases, spline, allowed, np.True_, guess.covariance, guess.weights
    )


def _final(
    pilot: Weighing, noise: NoiseModel, spline: tuple[Draws | None, bool], allowed: np.ndarray
) -> Weighing:
    draws = (
        pilot.spline if spline[0] is None else _some_draws(spline[0], pilot.spline, len(pilot.table.columns))
    )
    return pilot._replace(
        spline=draws, allowed=allowed, is_pilot=np.False_, covariance=noise.covariance, weights=noise.weights
    )


def _some_draws(draws: Draws, blank: SplineDraws, linear: int) -> SplineDraws:
    """From the end of each chain, as many different draws as fit among the stack's terms."""
    chains = blank.log_g.size // c.AVERAGED_DRAWS_A_CHAIN
    length = len(draws.log_g) // chains
    firsts = length * np.arange(chains).reshape(-1, c.PARTS).T[..., None]
    for count in range(c.AVERAGED_DRAWS_A_CHAIN, 0, -1):
        within = np.linspace(length - 1, (length - 1) // 4, count).astype(int)
        chosen = (firsts + np.resize(within, c.AVERAGED_DRAWS_A_CHAIN)).reshape(blank.log_g.shape)
        active = draws.active[chosen]
        terms = Terms(*(field[chosen][active] for field in draws.terms))
        keys = np.hstack(terms).view(np.dtype((np.void, 8 * 4 * len(c.TERM_ORDERS))))[:, 0]
        _, first, number = np.unique(keys, return_index=True, return_inverse=True)
        if linear + len(first) <= len(blank.terms.input):
            break
    places = np.full((*chosen.shape, 1 + round_up(active.shape[-1], FIRST_SLOTS)), -1)
    places[..., 0], places[..., 1 : 1 + active.shape[-1]][active] = 0, linear + number
    width = round_up(linear + len(first), c.TERMS_STEP)
    terms = Terms(
        *(pad(np.vstack([a[:linear], b[first]]), width) for a, b in zip(blank.terms, terms, strict=True))
    )
    return SplineDraws(terms, places, draws.log_g[chosen])


def _fitted(runs: Runs, stack: Stack, spline: tuple[Draws | None, bool]) -> Fitted:
    # With no categorical condition, a prediction need not look for subsets of levels.
    stack = stack if runs.levels.any() else stack._replace(terms=stack.terms._replace(subset=None))
    draws, converged = spline
    return Fitted(
        runtime.stack([stack.with_outputs(runs.y.shape[1])]), [] if draws is None else [draws], converged
    )
