"""A sample that mixes two materials."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxbass import runtime
from jaxbass.basics.answer import Answer, percent
from jaxbass.basics.checks import check_level
from jaxbass.basics.progress import reporting
from jaxbass.calibration.inference import make_posterior
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.questions.asking import Asking
from jaxbass.calibration.questions.batches import Answers, batch_answer, by_sentence
from jaxbass.calibration.wording import LIKELY_BLEND, chance_in_words
from jaxbass.methods.registry import METHODS
from jaxbass.storage.records import Saveable, saved_as
from jaxbass.study.conditions.scales import estimate_and_interval

PARTS = "larger part", "smaller part"
ABOUT_EVEN = 0.55


@saved_as("blend")
@dataclass(eq=False, repr=False)
class Blend(Saveable):
    """The two recipes of a blend, and their shares. Made by `Emulator.calibrate_blend`.

    Attributes:
        parts: a `Posterior` for each part, the larger first.
        share: draws of the first part's share of the particles. In a nearly even blend some are under 0.5.
        probability: that the sample is a blend at all. `parts` and `share` suppose that it is.

    >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
    >>> parts = Posterior("joint", draws, draws), Posterior("joint", draws + 4, draws)
    >>> Blend(parts, np.array([0.6, 0.8]), 0.9).parts[1].summary().loc["x1"].tolist()
    [6.0, 5.0, 7.0]
    """

    parts: tuple[Posterior, Posterior]
    share: np.ndarray
    probability: float

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Both parts' `Posterior.summary` at this `level`, indexed by part and condition.

        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> blend = Blend((Posterior("joint", draws, draws),) * 2, np.array([0.6, 0.8]), 0.9)
        >>> list(blend.summary().index)
        [('larger part', 'x1'), ('smaller part', 'x1')]
        """
        return as_answers(self).summary(level).rename_axis(index={"sample": "part"})

    def share_summary(self, level: float = 0.95) -> pd.Series:
        """The mean of `share`, and its shortest interval at this `level`.

        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> blend = Blend((Posterior("joint", draws, draws),) * 2, np.array([0.5, 1.0]), 0.9)
        >>> blend.share_summary().to_dict()
        {'estimate': 0.75, 'lower': 0.5, 'upper': 1.0}
        """
        check_level(level)
        return pd.Series(estimate_and_interval(self.share, level), ["estimate", "lower", "upper"])

    @property
    def warnings(self) -> list[str]:
        """Plain sentences on what speaks against either part's answer, each after the parts it concerns.

        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> Blend((Posterior("joint", draws, draws),) * 2, np.array([0.6, 0.8]), 0.9).warnings
        []
        """
        return _said_of_parts([each.warnings for each in self.parts])

    def __repr__(self) -> str:
        return blend_answer(self).text()

    def _repr_html_(self) -> str:
        return blend_answer(self).html()


def as_answers(blend: Blend) -> Answers:
    return Answers(dict(zip(PARTS, blend.parts, strict=True)))


def _said_of_parts(said: list[list[str]]) -> list[str]:
    """What holds for both parts is said once, of the whole."""
    both = [sentence for sentence in said[0] if sentence in said[1]]
    own = ([sentence for sentence in sentences if sentence not in both] for sentences in said)
    return both + by_sentence({name.capitalize(): each for name, each in zip(PARTS, own, strict=True)})


def blend_answer(blend: Blend, level: float = 0.95) -> Answer:
    """A blend in plain words, with a row a condition."""
    apart, (estimate, lower, upper) = batch_answer(as_answers(blend), level), blend.share_summary(level)
    table = apart.table.iloc[:, 2:].set_axis(list(PARTS)).T.reset_index(names="condition")
    sentences = [
        f"The probability that the sample is a blend is {chance_in_words(blend.probability)}. "
        + (
            "The answer supposes that it has just two parts."
            if blend.probability > LIKELY_BLEND
            else "The answer supposes that it is one even so. If nothing else says that it is, use calibrate."
        ),
        f"The larger part has {estimate:.0%} of the particles ({percent(level)} interval {lower:.0%} to "
        f"{upper:.0%})."
        + " The blend may be about even, so do not rely on their order."
        * bool(lower < ABOUT_EVEN),
        f"Each condition shows its estimate and {percent(level)} interval.",
        *apart.sentences[1:],
    ]
    key = (
        "A condition is 'not told' where the answer only repeats what was assumed beforehand. The more the "
        "parts' particles overlap, the less can be told of each, and least of the smaller one."
    )
    notes = _said_of_parts([each.diagnostics.get("notes", []) for each in blend.parts])
    return Answer(blend.warnings, sentences, table, key, notes)


def calibrate_blend(asking: Asking, sample: Any) -> Blend:
    """See `Emulator.calibrate_blend`."""
    # The sample is said to be a mixture, so files or labels that differ are no reason to refuse it.
    asking.pool = True
    read, premises = asking.read(sample), asking.premises
    (whole,) = replace(asking, progress=False, reference=None).calibrate([read])
    query = asking.query(read.sample)
    with runtime.using(asking.device), reporting("Calibrating", asking.progress) as report:
        found = METHODS[asking.emulator.method].calibrate_blend(query, report)
        first, second = (make_posterior(premises, query, each, False) for each in found.parts)
    for posterior, inference in zip((first, second), found.parts, strict=True):
        posterior.cautions += premises.cautions(query, inference)
        posterior.diagnostics["notes"][:0] = read.notes
        del posterior.diagnostics["blend_probability"]  # it is of the whole sample
        posterior.background = whole.background
    return Blend((first, second), found.share, whole.diagnostics["blend_probability"])
