"""Running many chains from the host: chunks of compiled steps, with more slots whenever a chain fills up."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.runtime import pad
from jaxbass.spline.basis import Form, Terms
from jaxbass.spline.chain import Chain, Draws, advance
from jaxbass.spline.kernel import BLOCK, Position
from jaxbass.spline.marginal import Data
from jaxbass.spline.prior import Prior
from jaxbass.spline.proposals import first_aim

FIRST_SLOTS = 32
MANY_ROWS = 10_000  # they support more terms, and beside their pass an idle slot costs next to nothing
STOPS_A_CHUNK = 32
BLOCKS_A_CHUNK = 64


class Schedule(NamedTuple):
    """Counted in blocks of `BLOCK` iterations."""

    start: int
    warmup: int  # proposals adapt before this block
    stops: np.ndarray  # a draw is kept after each of these numbers of blocks

    @classmethod
    def of(cls, iterations: int, draws: int, warmup: int | None = None) -> "Schedule":
        """At most `draws` evenly spaced draws after the warm-up, which by default is the first half."""
        blocks = -(-iterations // BLOCK)
        warm = min(blocks // 2 if warmup is None else -(-warmup // BLOCK), blocks - 1)
        draws = min(draws, blocks - warm)
        return cls(0, warm, warm + np.arange(1, draws + 1) * (blocks - warm) // draws)


class Outcome(NamedTuple):
    chain: Chain  # as it ended, ready to go on
    draws: Draws
    accepted: Any
    swaps: Any


def new_chain(
    data: Data,
    prior: Prior,
    key: np.ndarray,
    temperatures: Sequence[float] = (1.0,),
    start: Terms | None = None,
) -> Chain:
    """A chain at the constant surface, or at the terms `start`, which must be linearly independent."""
    factors = len(prior.log_layout) - 1
    if start is None:
        start = Terms(*(np.zeros((0, factors), kind) for kind in (np.int32, np.int32, float, np.int32)))
    count = len(start.input)
    first = FIRST_SLOTS if len(data.weight) < MANY_ROWS else FIRST_SLOTS * 3 // 2
    slots = first * 2 ** (count // (first * 3 // 4)).bit_length()
    log_g = np.log(prior.g_scale / prior.g_shape)
    position = Position(start, np.ones(count, bool), log_g, first_aim(len(prior.levels), factors))
    replicas = runtime.stack([position] * len(temperatures))
    ladder = np.asarray(temperatures, float)
    return Chain(data, prior, key, ladder, _with_slots(replicas, slots), np.arange(len(ladder)))


def sample(
    chains: Sequence[Chain], form: Form, schedule: Schedule, report: Callable[[float], Any] = lambda _: None
) -> list[Outcome]:
    """Run every chain. `report` hears how many more iterations are done, summed over the chains."""
    largest = max(chain.data.weight.size * len(chain.rung) for chain in chains)
    working_bytes = 8 * (largest * 400 + 200_000)
    with runtime.using():
        runs = runtime.in_batches(partial(_run_stack, form, schedule, report), chains, working_bytes)
    return [run._replace(draws=_compact(run.draws)) for run in runs]


def join(parts: Sequence[Draws], axis: int = 0) -> Draws:
    """Several sets of draws, one after another along `axis`."""
    if len(parts) == 1:
        return parts[0]
    slots = max(part.active.shape[-1] for part in parts)
    widened = (_with_slots(part, slots, axis + 1) for part in parts)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *widened)


def _run_stack(form: Form, schedule: Schedule, report: Callable[[float], Any], chains: Chain) -> Outcome:
    compiled = runtime.compiled(advance, form)
    end = schedule.stops[-1]
    stops = np.union1d(schedule.stops, np.arange(schedule.start, end, BLOCKS_A_CHUNK))
    # What every chunk reads is sent once. A lone chunk sends it faster by itself.
    several = end - schedule.start > BLOCKS_A_CHUNK
    on_device = jax.device_put({"data": chains.data, "prior": chains.prior}) if several else {}
    parts, accepted, swaps = [], 0, 0
    while len(stops) > 1:
        count = min(STOPS_A_CHUNK, np.sum(stops[1:] <= stops[0] + BLOCKS_A_CHUNK))
        arguments = pad(stops[: count + 1], STOPS_A_CHUNK + 1), np.int64(count), np.int64(schedule.warmup)
        position, rung, draws, tally = runtime.to_host(compiled(chains._replace(**on_device), *arguments))
        if tally.full.any():
            doubled = 2 * chains.position.active.shape[-1]  # each size costs a compilation
            chains = chains._replace(position=_with_slots(chains.position, doubled, axis=2))
            continue
        chains = chains._replace(position=position, rung=rung)
        keep = np.flatnonzero((stops[1 : count + 1, None] == schedule.stops).any(1))
        if len(keep):
            parts.append(jax.tree.map(methodcaller("take", keep, 1), draws))
        accepted, swaps = accepted + tally.accepted, swaps + tally.swaps
        report((stops[count] - stops[0]) * BLOCK * len(rung))
        stops = stops[count:]
    return Outcome(chains, join(parts, axis=1), accepted, swaps)


def _map_slots(function: Callable[[np.ndarray], np.ndarray], holder: Any) -> Any:
    names = [name for name in ("terms", "active", "coefficients") if name in holder._fields]
    return holder._replace(**{name: jax.tree.map(function, getattr(holder, name)) for name in names})


def _with_slots(holder: Any, slots: int, axis: int = 1) -> Any:
    return _map_slots(partial(pad, size=slots, axis=axis), holder)


def _compact(draws: Draws) -> Draws:
    """The same draws with their active terms first, and only as many slots as they need."""
    order = np.argsort(~draws.active, axis=1, kind="stable")[:, : max(1, draws.active.sum(1).max())]
    places = order + draws.active.shape[1] * np.arange(len(order))[:, None]
    return _map_slots(lambda field: field.reshape(-1, *field.shape[2:]).take(places, 0), draws)
