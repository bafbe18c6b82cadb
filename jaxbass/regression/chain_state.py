"""A regression's chains: starting them, running them further, and what is kept in between."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.progress import Report
from jaxbass.gp.tuning import Rows
from jaxbass.regression.observations import Distinct, Observations
from jaxbass.regression.settings import Settings, full_prior
from jaxbass.runtime import pad, round_up
from jaxbass.spline.basis import Form, Terms
from jaxbass.spline.chain import Chain, Draws
from jaxbass.spline.kernel import BLOCK, Position
from jaxbass.spline.marginal import Data, collapse
from jaxbass.spline.proposals import first_aim
from jaxbass.spline.sampler import Schedule, join, new_chain, sample

# Problems are padded to multiples of these, so that most of a user's share one compilation.
INPUTS_STEP, ROWS_STEP = 16, 256


@dataclass(eq=False)
class Sampling:
    """All that a fit needs to go on. Lists run over parts, and within a part over chains."""

    observations: Observations
    scores: np.ndarray  # [row, latent], of unit variance
    levels: np.ndarray  # [input]
    settings: Settings
    stops: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # the block of each kept draw
    ends: list[tuple[Position, np.ndarray]] = field(default_factory=list)
    accepted: float = 0.0  # moves and exchanges so far, in the average chain
    swaps: Any = 0.0
    precisions: np.ndarray | None = None  # [row, latent]: multiply the weights, for noise that is not plain

    @property
    def blocks(self) -> int:
        return int(self.stops.max(initial=0))

    @property
    def kept_iterations(self) -> np.ndarray:
        return self.stops * BLOCK

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct.of(self.observations)

    def weights(self, latent: int) -> np.ndarray:
        """[row]: the weights with which a latent output is fitted, which average 1."""
        weights = self.observations.weights * (1 if self.precisions is None else self.precisions[:, latent])
        return weights / weights.mean()

    def rows(self, latent: int) -> Rows:
        """A latent output's distinct rows. Each has the weight of all its copies."""
        rows, owner = self.distinct
        weights = np.bincount(owner, self.weights(latent))
        return Rows(self.observations.x[rows], self.scores[rows, latent], weights / weights.mean())

    def afresh(self, precisions: np.ndarray) -> "Sampling":
        """Ready to start again, with other weights."""
        return Sampling(self.observations, self.scores, self.levels, self.settings, precisions=precisions)

    def part(self, part: int) -> "Sampling":
        """One part alone, before any change to its weights."""
        latents, chains = self._places(part)
        return replace(self, scores=self.scores[:, latents], ends=self.ends[chains], precisions=None)

    def with_part(self, part: int, alone: "Sampling") -> "Sampling":
        """The same, with one part's chains and weights replaced."""
        if alone.precisions is None:
            return self
        (latents, chains), ends = self._places(part), list(self.ends)
        precisions = np.ones_like(self.scores) if self.precisions is None else self.precisions.copy()
        precisions[:, latents], ends[chains] = alone.precisions, alone.ends
        return replace(self, ends=ends, precisions=precisions)

    def _places(self, part: int) -> tuple[slice, slice]:
        """A part's latent outputs, and its chains."""
        latents = slice(None) if self.settings.shared else slice(part, part + 1)
        return latents, slice(part * self.settings.chains, (part + 1) * self.settings.chains)


def run(sampling: Sampling, form: Form, earlier: list[Draws], report: Report) -> tuple[Sampling, list[Draws]]:
    """Run up to `settings.iterations`. A part's draws go chain by chain, evenly thinned over the run."""
    settings, done = sampling.settings, sampling.blocks
    plan = Schedule.of(settings.iterations, max(1, settings.draws // settings.chains), settings.warmup)
    if settings.model == "gp":
        blank = _no_terms(len(plan.stops) * settings.chains)
        return replace(sampling, stops=plan.stops, swaps=np.zeros(1)), [blank] * sampling.scores.shape[1]
    schedule = plan._replace(start=done, stops=plan.stops[plan.stops > done])
    kept = np.unique(np.searchsorted(sampling.stops, plan.stops[plan.stops <= done]))
    chains = list(_chains(sampling))
    if sampling.ends:
        chains = [
            c._replace(position=end[0], rung=end[1]) for c, end in zip(chains, sampling.ends, strict=True)
        ]
    runs = sample(chains, form, schedule, report((plan.stops[-1] - done) * BLOCK * len(chains)))

    def pieces(part: int) -> Iterator[Draws]:
        for chain in range(settings.chains):
            if len(kept):
                rows = chain * len(sampling.stops) + kept
                yield jax.tree.map(partial(np.take, indices=rows, axis=0), earlier[part])
            yield runs[part * settings.chains + chain].draws

    parts = [join(list(pieces(part))) for part in range(len(runs) // settings.chains)]
    return replace(
        sampling,
        stops=np.append(sampling.stops[kept], schedule.stops),
        ends=[(each.chain.position, each.chain.rung) for each in runs],
        accepted=sampling.accepted + float(np.mean([each.accepted for each in runs])),
        swaps=sampling.swaps + np.mean([each.swaps for each in runs], axis=0),
    ), parts


def _chains(sampling: Sampling) -> Iterator[Chain]:
    x, settings = sampling.observations.x, sampling.settings
    varies, inputs = np.ptp(x, axis=0) > 0, round_up(x.shape[1], INPUTS_STEP)
    options = settings.prior if varies.any() else {**settings.prior, "max_terms": 0}
    varies[0] |= not varies.any()
    prior = full_prior(sampling.levels[varies], len(x), options)
    prior = prior._replace(levels=pad(sampling.levels.astype(np.int32), inputs))
    # Constant and padding inputs are never proposed, and the prior has not counted them.
    aim: Any = np.zeros((len(settings.temperatures), inputs + 1))
    aim[:, np.append(np.flatnonzero(varies), -1)] = first_aim(varies.sum(), len(prior.log_layout) - 1)

    def collapsed(latent: int) -> Data:
        data = collapse(x, sampling.scores, sampling.weights(latent), ROWS_STEP)
        return data._replace(x=pad(data.x, inputs))

    data = collapsed(0)
    latents = [slice(None)] if settings.shared else [slice(i, i + 1) for i in range(len(data.y))]
    for part, own in enumerate(latents):
        if part and sampling.precisions is not None:
            data = collapsed(part)
        share = data._replace(y=data.y[own], scatter=data.scatter[own, own])
        for number in range(settings.chains):
            key = runtime.key_data(settings.seed, part, number)
            chain = new_chain(share, prior, key, [1 / heat for heat in settings.temperatures])
            yield chain._replace(position=chain.position._replace(aim=aim))


def _no_terms(count: int) -> Draws:
    """Draws of a spline that is 0, which hold the places of a process's."""
    terms = Terms(*(np.zeros((count, 1, 1), kind) for kind in (np.int32, np.int32, float, np.int32)))
    numbers = np.zeros(count), np.zeros((count, 1)), np.zeros((count, 1, 1)), np.ones((count, 1, 1))
    return Draws(terms, np.zeros((count, 1), bool), *numbers)
