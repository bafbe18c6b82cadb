"""The parts of a report, and the tables that several kinds have in common."""

from dataclasses import dataclass

import pandas as pd

from jaxbass.basics.answer import Answer
from jaxbass.calibration.background import Background
from jaxbass.calibration.wording import chance_in_words
from jaxbass.report.folder import Content
from jaxbass.report.page import Picture
from jaxbass.report.style import FORMATS

_CHECKS = {
    "sample": "sample",
    "part": "part",
    "run": "run",
    "method": "method",
    "replicates": "replicates",
    "replicates_agree": "the replicates agree",
    "particles": "particles",
    "resembles_study": "resembles the study",
    "resemblance_p": "chance that a run of the study fits as badly",
    "blend_probability": "probability that it is a blend",
    "converged": "the sampler converged",
    "rhat": "agreement of its repeats (1 is perfect)",
    "ess": "worth in independent draws",
    "warned": "had a warning",
    "device": "computed on",
}


@dataclass
class Parts:
    """`kind` names the result in messages, and a folder holds results of one kind."""

    kind: str
    answer: Answer
    pictures: dict[str, Picture]
    tables: dict[str, pd.DataFrame]
    files: dict[str, Content]
    options: dict
    background: Background | None


def image_files(*names: str) -> list[str]:
    return [f"{name}.{suffix}" for name in names for suffix in FORMATS]


def in_plain_words(diagnostics: pd.DataFrame) -> pd.DataFrame:
    """The checks that a reader can use, under headings that say what they are."""
    table = diagnostics[[name for name in _CHECKS if name in diagnostics]].copy()
    for name in table.columns.intersection(["resemblance_p", "blend_probability"]):
        table[name] = table[name].map(chance_in_words, na_action="ignore")
    return table.rename(columns=_CHECKS)


def figure_title(title: str | None, answer: Answer) -> str:
    """Users copy figures out of a report, so they carry its warning too."""
    alarm = "Warning: this result failed a check; see the report" if answer.warnings else None
    return ". ".join(filter(None, [title, alarm]))
