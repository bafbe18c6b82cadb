"""Fitting the forward models of several studies: each compiled step is run on all of them, in turn."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.basics.progress import Report
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Forward, Runs
from jaxbass.methods.joint.forward.members import SmoothBasis
from jaxbass.methods.joint.forward.noise import NoiseModel, normalisers
from jaxbass.methods.joint.forward.splines import FORM, no_draws, run_chains, some_draws, start_chains
from jaxbass.methods.joint.forward.stack import Stack
from jaxbass.methods.joint.forward.table import Table
from jaxbass.methods.joint.forward.tuning import tuning_runs
from jaxbass.methods.joint.forward.weighing import MEMBERS, Weighing, smooth_bases, weigh
from jaxbass.runtime import round_up
from jaxbass.spline.chain import Draws
from jaxbass.spline.sampler import Schedule, join, sample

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
    draws: list[Draws | None] = [None] * len(studies)
    converged = [True] * len(studies)
    if "bass" in members:
        starts = [start_chains(*pair, noise, chains) for pair, noise in zip(pairs, noises, strict=True)]
        ended = run_chains(starts, [runs.y.shape[1] for runs in studies], iterations, report)
        draws, converged = [join(each) for each, _ in ended], [settled for _, settled in ended]
    finals = [_final(*each, np.isin(MEMBERS, members)) for each in zip(pilots, noises, draws, strict=True)]
    stacks = [stack for stack, _ in runtime.in_batches(runtime.compiled(weigh), finals, size)]
    return [_fitted(*each) for each in zip(studies, stacks, draws, converged, strict=True)]


def _first_guess(table: Table) -> NoiseModel:
    """Summaries are scaled so that a straight line leaves each a variance of 1."""
    return NoiseModel(np.eye(len(table.y)), dof=None, trend=None, shrinkage=1.0, weights=table.weights)


def _briefly(chains: int, pairs: Sequence[tuple[Runs, Table]]) -> None:
    """One block of each of the splines' chains."""
    starts = [
        each for runs, table in pairs for each in start_chains(runs, table, _first_guess(table), chains)
    ]
    if starts:
        sample(starts, FORM, Schedule.of(1, 1))


def _pilot(runs: Runs, table: Table, bases: SmoothBasis, chains: int) -> Weighing:
    guess, allowed, spline = _first_guess(table), np.array(MEMBERS) != "bass", no_draws(runs, table, chains)
    constants = normalisers(*runs.y.shape)
    return Weighing(table, constants, bases, spline, allowed, np.True_, guess.covariance, guess.weights)


def _final(pilot: Weighing, noise: NoiseModel, draws: Draws | None, allowed: np.ndarray) -> Weighing:
    spline = pilot.spline if draws is None else some_draws(draws, pilot.spline, len(pilot.table.columns))
    return pilot._replace(
        spline=spline, allowed=allowed, is_pilot=np.False_, covariance=noise.covariance, weights=noise.weights
    )


def _fitted(runs: Runs, stack: Stack, draws: Draws | None, converged: bool) -> Fitted:
    if not all(np.isfinite(field).all() for field in jax.tree.leaves(stack)):  # JAX raises nothing itself
        raise InputError("The forward model cannot be fitted to this study: its equations have no solution.")
    if not runs.levels.any():  # a prediction then need not look for subsets of levels
        stack = stack._replace(terms=stack.terms._replace(subset=None))
    forward = runtime.stack([stack.with_outputs(runs.y.shape[1])])
    return Fitted(forward, [] if draws is None else [draws], converged)
