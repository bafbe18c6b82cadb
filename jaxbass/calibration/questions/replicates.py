"""One answer from several runs of one recipe."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing
from jaxbass.basics.progress import silent
from jaxbass.calibration.inference import make_posterior
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.questions.asking import Asking, refuse_copies
from jaxbass.calibration.questions.batches import by_sentence, read_each
from jaxbass.calibration.wording import seems_blended
from jaxbass.inverse.evidence import Explored, log_ratios_of_pairs
from jaxbass.inverse.replicates import combined, shared_noise
from jaxbass.methods.populations import sample_until_converged

# Two replicates disagree if they favour different recipes by this factor, times the number of pairs.
DISAGREEING = 10


def calibrate_together(asking: Asking, samples: Any, column: str) -> Posterior:
    """See `Emulator.calibrate_together`."""
    replicates, failed = read_each(asking, samples, column)
    for name, reason in failed.items():
        raise InputError(f"Replicate {name} cannot be used. {reason}")
    refuse_copies(replicates)
    if len({np.isnan(each.sample.particles[0]).tobytes() for each in replicates.values()}) > 1:
        raise InputError("The replicates do not have the same features. Leave out those that some lack.")
    posteriors, explored = asking.calibrate_and_explore(list(replicates.values()))
    apart = dict(zip(replicates, posteriors, strict=True))
    first = next(iter(apart.values()))
    if len(apart) == 1:
        first.diagnostics["replicates"] = 1
        first.diagnostics["notes"].append("Only one replicate was found.")
        return first
    queries = [asking.query(each.sample) for each in replicates.values()]
    exact: Sequence[Any] = [each.likelihood for each in explored]
    sharing = exact
    if any(query.shifted or query.unsized for query in queries):
        # An instrument's errors are the same for every replicate, so they neither average out nor scatter.
        # They are given the same effect on each, or chance differences in it would seem to tell their size.
        common: dict[str, Any] = {"shifted": queries[0].shifted, "unsized": queries[0].unsized}
        sharing = asking.likelihoods([query._replace(sharing=len(queries), **common) for query in queries])
        exact = asking.likelihoods([query._replace(shifted=[], unsized=None) for query in queries])
    with runtime.using(asking.device):
        together = combined(sharing, shared_noise(exact))
        ((found, _),) = sample_until_converged([together], queries[:1], silent)
        disagreements = _disagreements(list(apart), explored)
        # Each replicate is a further chance of a false alarm, so the worst one's p-value is scaled up.
        chances = [each.diagnostics["resemblance_p"] for each in apart.values()]
        found.diagnostics["resemblance_p"] = min(1.0, len(chances) * min(chances))
        # Likewise, the odds that the likeliest one is a blend are scaled down.
        blended = max(each.diagnostics["blend_probability"] for each in apart.values())
        found.diagnostics["blend_probability"] = blended / (blended + len(apart) * (1 - blended))
        del found.diagnostics["log_evidence"]  # the combined likelihood is known only up to a factor
        posterior = make_posterior(asking.premises, queries[0], found, detailed=False)
    posterior.cautions += disagreements + asking.premises.cautions(queries[0], found)
    notes = posterior.diagnostics["notes"]
    own = {
        name: [note for note in each.diagnostics["notes"] if note not in notes]
        for name, each in apart.items()
    }
    notes += [f"This answer combines {len(apart)} replicates: {listing(apart)}.", *by_sentence(own)]
    if unlike := [name for name, each in apart.items() if not each.diagnostics["resembles_study"]]:
        notes.append(f"Replicates that by themselves do not resemble the study: {listing(unlike)}.")
    if mixed := [name for name, each in apart.items() if seems_blended(each.diagnostics)]:
        notes.append(f"Replicates that by themselves seem to be blends: {listing(mixed)}.")
    posterior.diagnostics |= {
        "particles": sum(len(query.sample) for query in queries),
        "replicates": len(apart),
        "replicates_agree": not disagreements,
    }
    posterior.background = first.background
    worst = list(apart.values())[int(np.argmin(chances))]
    if worst.explanation is not None:
        posterior.explanation = worst.explanation
        posterior.diagnostics["at_fault"] = worst.diagnostics["at_fault"]
    return posterior


def _disagreements(names: list[str], explored: list[Explored]) -> list[str]:
    ratios = log_ratios_of_pairs(explored)
    least = -np.log(DISAGREEING * len(ratios))
    pairs = [f"{names[i]} against {names[j]}" for (i, j), ratio in ratios.items() if ratio < least]
    warning = (
        f"The replicates disagree: they point to different conditions ({listing(pairs, 4)}). The combined "
        "answer may be true of none of them. Calibrate each by itself."
    )
    return [warning] if pairs else []
