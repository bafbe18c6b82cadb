"""The conditions of a blend's two parts: draws of each part's summaries, calibrated as samples are."""

from collections.abc import Callable

import numpy as np

from jaxbass.basics.errors import InputError
from jaxbass.basics.progress import Report
from jaxbass.basics.ragged import lone, thinned
from jaxbass.methods.joint.blends.check import FEWEST_PARTICLES
from jaxbass.methods.joint.blends.unmixing import unmix
from jaxbass.methods.joint.likelihood import likelihood_of, resemblance_p
from jaxbass.methods.joint.summaries.observing import Observed
from jaxbass.methods.populations import sample_until_converged
from jaxbass.methods.protocol import BlendInference, Inference, Query
from jaxbass.study.images import renumbered

# Draws of each part's summaries that are calibrated, and the draws of conditions kept from each. Even if each
# gave a single point, a 90% interval from this many would hold 87%.
IMPUTATIONS, DRAWS_EACH = 64, 32
# The sampler's largest effort is not spent on each of them, and their errors average out. So this share of
# converged ones will do.
TRIES, CONVERGED = 2, 0.8
FEWEST_DONORS = 5  # as for training


def infer_parts(query: Query, observe: Callable[[Query], Observed], report: Report) -> BlendInference:
    """For a query whose model is a `JointModel`."""
    summariser, forward = query.model.summariser, query.model.forward
    _refuse_too_little(query)
    placed = summariser.coordinates(lone(query.sample))[0].values
    share, summaries = unmix(placed, summariser.reserve.particles, summariser.directions, query.seed)
    imputed = []
    for part, size in enumerate([share.mean(), 1 - share.mean()]):
        # As many of the sample's particles as the part has give it its sampling noise and any stated errors.
        rows = thinned(np.arange(len(query.sample)), max(2, round(size * len(query.sample))))
        images = None if query.images is None else renumbered(query.images[rows])
        like = observe(query._replace(sample=query.sample[rows], images=images))
        own = summariser.directions(lone(like.placed)).values
        drawn = np.vstack([summaries[:IMPUTATIONS, part], summaries[:, part].mean(0)])
        moves = (drawn - own) / summariser.scale
        # The gap between the parts adds to the remainder of the spread, but not to the other two.
        imputed += [
            like._replace(values=like.values + move, remainders=like.remainders * [1, 0, 1]) for move in moves
        ]
    likelihoods = [likelihood_of(forward, each) for each in imputed]
    queries = [query._replace(seed=query.seed + i) for i in range(len(imputed))]
    found, misfits = zip(*sample_until_converged(likelihoods, queries, report, TRIES), strict=True)
    chances = [
        resemblance_p(forward, observed, misfit / float(likelihood.power[0]))
        for observed, misfit, likelihood in zip(imputed, misfits, likelihoods, strict=True)
    ]

    def pooled(start: int) -> Inference:
        part = slice(start, start + IMPUTATIONS)
        converged = np.mean([each.diagnostics["converged"] for each in found[part]]) >= CONVERGED
        checks = {"converged": bool(converged), "resemblance_p": float(np.mean(chances[part]))}
        draws = np.vstack([thinned(each.draws, DRAWS_EACH) for each in found[part]])
        # A few wide draws of the summaries always lie past the study's range, so warnings go by their mean.
        return Inference(draws, checks, [], whole_sample=found[part.stop].draws)

    return BlendInference((pooled(0), pooled(IMPUTATIONS + 1)), share)


def _refuse_too_little(query: Query) -> None:
    reserve, fewest = query.model.summariser.reserve, 2 * FEWEST_PARTICLES
    if reserve is None or reserve.most_drawn < FEWEST_PARTICLES or len(reserve.summaries) < FEWEST_DONORS:
        raise InputError(
            "A blend is taken apart by how its particles scatter, so the study needs at least "
            f"{FEWEST_DONORS} runs with {FEWEST_PARTICLES} particles or more."
        )
    if len(query.sample) < fewest:
        raise InputError(
            f"Taking a blend apart needs at least {fewest} particles, and the sample has {len(query.sample)}."
        )
