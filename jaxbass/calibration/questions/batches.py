"""Many samples at once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from jaxbass import runtime
from jaxbass.basics.answer import Answer, percent
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, as_list, counted, listing
from jaxbass.basics.progress import reporting
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.questions.asking import Asking, Read
from jaxbass.calibration.wording import brief_answers, with_unit
from jaxbass.storage.records import Saveable, saved_as
from jaxbass.study.batch import split_samples

BYTES_A_SAMPLE = 40e6  # what a method holds for a sample while its batch is in flight


@saved_as("answers")
@dataclass(eq=False, repr=False)
class Answers(Mapping[str, Posterior], Saveable):
    """The answers for many samples, as a mapping from each one's name to its `Posterior`.

    Attributes:
        posteriors: those of the samples that could be calibrated.
        failed: for each of the others, the reason.

    >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
    >>> list(Answers({"S1": Posterior("joint", draws, draws)}, {"S2": "The sample has no particles."}))
    ['S1']
    """

    posteriors: dict[str, Posterior]
    failed: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: object) -> Posterior:
        if isinstance(name, str) and name in self.posteriors:
            return self.posteriors[name]
        found = Names([*self.posteriors, *self.failed]).find(name)
        if found is None or found in self.failed:
            raise KeyError(name if found is None else f"{found} was not calibrated. {self.failed[found]}")
        return self.posteriors[found]

    def __iter__(self) -> Iterator[str]:
        return iter(self.posteriors)

    def __len__(self) -> int:
        return len(self.posteriors)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every sample's `Posterior.summary` at this `level`, indexed by sample and condition.

        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> Answers({"S1": Posterior("joint", draws, draws)}).summary().loc["S1", "x1"].tolist()
        [2.0, 1.0, 3.0]
        """
        return pd.concat({name: each.summary(level) for name, each in self.items()}, names=["sample"])

    @property
    def probabilities(self) -> pd.Series:
        """Every sample's `Posterior.probabilities`, indexed by sample, condition and level.

        >>> draws = pd.DataFrame({"feed": pd.Categorical(["solid", "solution"])})
        >>> print(Answers({"S1": Posterior("joint", draws, draws)}).probabilities["S1", "feed", "solid"])
        0.5
        """
        return pd.concat({name: each.probabilities for name, each in self.items()}, names=["sample"])

    @property
    def diagnostics(self) -> pd.DataFrame:
        """A row a sample: its `Posterior.diagnostics`, its `warnings` as text, and the `error` if it failed.

        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> Answers({"S1": Posterior("joint", draws, draws)}, {"S2": "Empty."}).diagnostics["error"].tolist()
        ['', 'Empty.']
        """
        rows = {
            name: each.diagnostics
            | {"notes": " ".join(each.diagnostics.get("notes", [])), "warnings": " ".join(each.warnings)}
            for name, each in self.items()
        }
        table = pd.DataFrame([*rows.values(), *[{"notes": "", "warnings": ""}] * len(self.failed)])
        table["error"] = [""] * len(rows) + list(self.failed.values())
        return table.set_axis(pd.Index([*rows, *self.failed], name="sample"))

    @property
    def warnings(self) -> list[str]:
        """Each failure and each warning once, with the names of the samples that it concerns.

        >>> Answers({}, {"S2": "The sample has no particles."}).warnings
        ['S2: Not calibrated. The sample has no particles.']
        """
        failures = {name: [f"Not calibrated. {reason}"] for name, reason in self.failed.items()}
        return by_sentence(failures | {name: each.warnings for name, each in self.items()})

    def __repr__(self) -> str:
        return batch_answer(self).text()

    def _repr_html_(self) -> str:
        return batch_answer(self).html()


def by_sentence(said: Mapping[str, list[str]]) -> list[str]:
    """Each distinct sentence, after the names of the samples of which it is said."""
    samples: dict[str, list[str]] = {}
    for name, sentences in said.items():
        for sentence in sentences:
            samples.setdefault(sentence, []).append(name)
    return [f"{listing(names)}: {sentence}" for sentence, names in samples.items()]


def batch_answer(answers: Answers, level: float = 0.95) -> Answer:
    """A batch in plain words, with a row a sample."""
    table = pd.DataFrame([brief_answers(each, level) for each in answers.values()]).fillna("")
    checks = ["warning" if each.warnings else "passed" for each in answers.values()]
    table.insert(0, "checks", checks, allow_duplicates=True)
    table.insert(0, "sample", list(answers), allow_duplicates=True)
    sentences = [
        f"{len(answers):,} of {counted(len(answers) + len(answers.failed), 'sample')} calibrated, "
        f"{checks.count('warning'):,} with a warning. Each shows its estimate and {percent(level)} interval."
    ]
    first = next(iter(answers.values()), None)
    if first is not None and first.known:
        given = [f"{with_unit(name, first.units)} = {value}" for name, value in first.known.items()]
        sentences.append(f"Given as known: {', '.join(given)}.")
    key = (
        "A condition is 'not told' where the answer only repeats what was assumed beforehand. A few ordinary "
        "samples in a hundred get a warning by chance."
    )
    notes = by_sentence({name: each.diagnostics.get("notes", []) for name, each in answers.items()})
    return Answer(answers.warnings, sentences, table, key, notes)


def read_each(asking: Asking, samples: Any, column: str) -> tuple[dict[str, Read], dict[str, str]]:
    """The samples that can be used, and for each of the others the reason."""
    usable, failed = {}, {}
    for name, opener in split_samples(samples, column, asking.guide, as_list(asking.sheet)).items():
        try:
            usable[name] = asking.read(opener())
        except InputError as error:
            failed[name] = str(error)
    if not usable:
        reasons = by_sentence({name: [reason] for name, reason in failed.items()})
        raise InputError(" ".join(["There is no sample that can be calibrated.", *reasons[:3]]))
    return usable, failed


def calibrate_each(asking: Asking, samples: Any, column: str) -> Answers:
    """See `Emulator.calibrate_each`. All samples get the same seed, so none depends on the others."""
    usable, failed = read_each(asking, samples, column)
    # The samples carry their correction, so the reference is not read again.
    waiting, quiet = list(usable.values()), replace(asking, progress=False, reference=None)
    posteriors: list[Posterior] = []
    with runtime.using(asking.device), reporting("Calibrating", asking.progress) as report:
        size, advance = runtime.batch_size(BYTES_A_SAMPLE), report(len(waiting))
        for start in range(0, len(waiting), size):
            posteriors += quiet.calibrate(waiting[start : start + size])
            advance(size)
    return Answers(dict(zip(usable, posteriors, strict=True)), failed)
