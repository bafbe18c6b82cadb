"""Likelihood ratios: a recipe against the prior, and one recipe against two."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.inference import WELL_OUTSIDE, extrapolating
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.priors import make_space
from jaxbass.calibration.questions.asking import Asking, explore, refuse_copies
from jaxbass.calibration.questions.batches import by_sentence
from jaxbass.calibration.questions.recipes import described, read_recipes
from jaxbass.calibration.wording import faults_in_words, seems_blended
from jaxbass.inverse.evidence import Explored, log_ratios_of_pairs, with_idle_unknowns
from jaxbass.methods.protocol import Query

# A recipe does not explain a sample that the prior as a whole makes ten times as probable.
LEAST_EXPLAINING = -1.0
NONE_EXPLAINS = (
    "None of the recipes explains the sample. Their probabilities only rank them: do not take the likeliest "
    "for the sample's recipe."
)
UNLIKE = "It does not resemble the study: no conditions in range explain it. Do not rely on the ratios."
MIXED = "It seems to be a blend, and the ratios suppose one recipe. Do not rely on them."
UNSETTLED = "The sampler did not converge, so the ratios may be wrong."


class Ratio(float):
    """The log10 of a likelihood ratio, as a float that also says what it rests on.

    Attributes:
        bound: the largest size that the study supports, log10(runs + 1). The ratio is held within it.
        warnings: plain sentences on what speaks against it; empty if nothing does.
        posteriors: each sample's own `Posterior`, under "first" and "second".

    >>> 10 ** Ratio(2.0)
    100.0
    """

    def __new__(cls, value: float, *_: Any, **__: Any) -> "Ratio":
        return super().__new__(cls, value)

    def __init__(
        self,
        value: float,
        bound: float = np.inf,
        warnings: Sequence[str] = (),
        posteriors: dict[str, Posterior] | None = None,
    ) -> None:
        self.bound, self.warnings, self.posteriors = bound, list(warnings), posteriors or {}


def largest_ratio(runs: int) -> float:
    """In log10. A study of n runs cannot show that misleading evidence is rarer than 1 in n + 1."""
    return float(np.log10(runs + 1))


def bounded(log_ratios: Any, runs: int) -> Any:
    """Natural logs of ratios as log10, held within what a study of so many runs supports."""
    return np.clip(log_ratios / np.log(10), -largest_ratio(runs), largest_ratio(runs))


def weigh(asking: Asking, sample: Any, recipes: Any) -> pd.DataFrame:
    """See `Emulator.weigh`."""
    inputs, x = asking.emulator.inputs, asking.emulator.x
    candidates = read_recipes(recipes, inputs, asking.beliefs)
    read = asking.read(sample)
    (posterior,), (whole,) = asking.calibrate_and_explore([read])
    query = asking.query(read.sample)
    with runtime.using(asking.device):
        logs, converged = _log_ratios(asking, list(candidates.values()), query, whole)
    ratios, doubt = bounded(logs, len(x)), 1 / (len(x) + 1)
    explains = (logs / np.log(10) > LEAST_EXPLAINING) & posterior.diagnostics["resembles_study"]
    columns = {
        "log10_ratio": ratios,
        # Bounded ratios would tie good recipes with better ones, so the same doubt is spread over them all.
        "probability": (1 - doubt) * softmax(logs) + doubt / len(logs),
        "explains": explains,
        "bounded": np.abs(ratios) == largest_ratio(len(x)),
    }
    weights = pd.DataFrame(columns, pd.Index(list(candidates), name="recipe"))
    outside = {
        f"Recipe {name}": [extrapolating(inputs, each) for each in recipe.beyond(inputs, WELL_OUTSIDE)]
        for name, recipe in candidates.items()
    }
    warnings = [NONE_EXPLAINS] * (not explains.any())
    warnings += _warnings(asking, {"The sample": posterior}, converged) + by_sentence(outside)
    weights.attrs = {
        "warnings": warnings,
        "notes": posterior.diagnostics["notes"],
        "recipes": {name: described(recipe, inputs) for name, recipe in candidates.items()},
        "known": posterior.known,
        "stated_prior": [*asking.beliefs.bounds | asking.beliefs.prior],
        "bound": largest_ratio(len(x)),
        "background": asdict(asking.emulator._background()),
    }
    return weights


def _log_ratios(
    asking: Asking, recipes: list[Beliefs], query: Query, whole: Explored
) -> tuple[np.ndarray, bool]:
    """Each recipe's natural log ratio, and whether every sampler converged."""
    inputs, x = asking.emulator.inputs, asking.emulator.x
    logs, converged = np.empty(len(recipes)), whole.converged
    exact = [i for i, recipe in enumerate(recipes) if not recipe.unknown(inputs)]
    if exact:
        logs[exact] = whole.log_ratios(inputs.encode(pd.DataFrame([recipes[i].known for i in exact])).T)
    if rest := [i for i, recipe in enumerate(recipes) if recipe.unknown(inputs)]:
        spaces = [make_space(inputs, x, recipes[i], follow_design=True) for i in rest]
        queries = [query._replace(space=with_idle_unknowns(space, len(query.space.mean))) for space in spaces]
        found = explore([whole.likelihood] * len(rest), queries)
        logs[rest] = [each.log_evidence - whole.log_evidence for each in found]
        converged &= all(each.converged for each in found)
    return logs, converged


def same_conditions(asking: Asking, first: Any, second: Any) -> Ratio:
    """See `Emulator.same_conditions`."""
    samples, runs = {}, len(asking.emulator.x)
    for name, source in {"first": first, "second": second}.items():
        try:
            samples[name] = asking.read(source)
        except InputError as error:
            raise InputError(f"The {name} sample cannot be used. {error}") from None
    refuse_copies(samples)
    own, found = asking.calibrate_and_explore(list(samples.values()))
    posteriors = dict(zip(samples, own, strict=True))
    with runtime.using(asking.device):
        ratio = bounded(log_ratios_of_pairs(found)[0, 1], runs)
    named = {f"The {name} sample": posterior for name, posterior in posteriors.items()}
    warnings = _warnings(asking, named, all(each.converged for each in found))
    return Ratio(ratio, largest_ratio(runs), warnings, posteriors)


def _warnings(asking: Asking, posteriors: dict[str, Posterior], converged: bool) -> list[str]:
    """What speaks against any ratio for these samples."""
    checks = {name: each.diagnostics for name, each in posteriors.items()}
    unlike = {name: faults_in_words(each) for name, each in checks.items() if not each["resembles_study"]}
    return [
        *(UNLIKE.replace("It", name, 1) + faults for name, faults in unlike.items()),
        *(
            MIXED.replace("It", name, 1)
            for name, each in posteriors.items()
            if seems_blended(each.diagnostics)
        ),
        *[UNSETTLED] * (not converged),
        *asking.emulator._doubts(asking.premises.unknown),
        *asking.premises.design_warnings,
    ]
