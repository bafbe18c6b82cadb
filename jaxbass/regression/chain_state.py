"""A regression's chains: starting them, running them further, and what is kept in between."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.progress import reporting
from jaxbass.regression.observations import Observations
from jaxbass.regression.settings import Settings, full_prior
from jaxbass.runtime import pad, round_up
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Chain, Draws
from jaxbass.spline.kernel import BLOCK, Position
from jaxbass.spline.marginal import collapse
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

    @property
    def blocks(self) -> int:
        return int(self.stops.max(initial=0))

    @property
    def kept_iterations(self) -> np.ndarray:
        return self.stops * BLOCK


def run(sampling: Sampling, form: Form, earlier: list[Draws], progress: bool) -> tuple[Sampling, list[Draws]]:
    """Run up to `settings.iterations`. A part's draws go chain by chain, evenly thinned over the run."""
    settings, done = sampling.settings, sampling.blocks
    plan = Schedule.of(settings.iterations, max(1, settings.draws // settings.chains), settings.warmup)
    schedule = plan._replace(start=done, stops=plan.stops[plan.stops > done])
    kept = np.unique(np.searchsorted(sampling.stops, plan.stops[plan.stops <= done]))
    chains = list(_chains(sampling))
    if sampling.ends:
        chains = [
            c._replace(position=end[0], rung=end[1]) for c, end in zip(chains, sampling.ends, strict=True)
        ]
    with reporting("Fitting", progress) as expect:
        runs = sample(chains, form, schedule, expect((plan.stops[-1] - done) * BLOCK * len(chains)))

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
    x, weights, settings = sampling.observations.x, sampling.observations.weights, sampling.settings
    varies, inputs = np.ptp(x, axis=0) > 0, round_up(x.shape[1], INPUTS_STEP)
    options = settings.prior if varies.any() else {**settings.prior, "max_terms": 0}
    varies[0] |= not varies.any()
    prior = full_prior(sampling.levels[varies], len(x), options)
    prior = prior._replace(levels=pad(sampling.levels.astype(np.int32), inputs))
    # Constant and padding inputs are never proposed, and the prior has not counted them.
    aim: Any = np.zeros((len(settings.temperatures), inputs + 1))
    aim[:, np.append(np.flatnonzero(varies), -1)] = first_aim(varies.sum(), len(prior.log_layout) - 1)

    data = collapse(x, sampling.scores, weights / weights.mean(), ROWS_STEP)
    data = data._replace(x=pad(data.x, inputs))
    latents = [slice(None)] if settings.shared else [slice(i, i + 1) for i in range(len(data.y))]
    for part, own in enumerate(latents):
        share = data._replace(y=data.y[own], scatter=data.scatter[own, own])
        for number in range(settings.chains):
            key = runtime.key_data(settings.seed, part, number)
            chain = new_chain(share, prior, key, [1 / heat for heat in settings.temperatures])
            yield chain._replace(position=chain.position._replace(aim=aim))
