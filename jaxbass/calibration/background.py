"""The study behind an answer, in the words that a report gives it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbass.basics.names import listing
from jaxbass.calibration.wording import with_unit
from jaxbass.study.study import Study

# A condition counts as told when its error is under this share of guessing's.
TOLD_BELOW = 0.9


@dataclass
class Background:
    """Plain text, so that an answer can be reported without its emulator.

    Attributes:
        name: the study's, or "" if it has none.
        runs: how many the study has.
        ranges: each condition's range or levels, under its name and unit.
        features: their names and units.
        record: a sentence on each condition's track record, under the same names as in `ranges`.
    """

    name: str
    runs: int
    ranges: dict[str, str]
    features: list[str]
    record: dict[str, str]

    @classmethod
    def of(
        cls,
        name: str,
        design: pd.DataFrame,
        features: Sequence[str],
        units: Mapping[str, str],
        track_record: pd.DataFrame | None = None,
    ) -> "Background":
        """From a design in the user's units, and a track record of 90% intervals if there is one."""
        units = dict(units)
        ranges = {with_unit(each, units): _range(column.dropna()) for each, column in design.items()}
        rows = [] if track_record is None else track_record.itertuples()
        record = {with_unit(row.condition, units): _record(row) for row in rows}
        return cls(name, len(design), ranges, [with_unit(each, units) for each in features], record)


def study_name(study: Study) -> str:
    """The name of the study's file, or of the folder that holds its files; "" for a table in memory."""
    return Path(os.path.commonpath(map(os.path.abspath, study.sources))).name if study.sources else ""


def _range(values: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(values):
        return f"{values.min():g} to {values.max():g}"
    return listing(values.sort_values().unique(), 20)


def _record(row: Any) -> str:
    if pd.notna(row.accuracy):
        return (
            f"Right in {row.accuracy:.0%} of runs, where guessing was right in {row.baseline_accuracy:.0%}."
        )
    told = (
        f"The error was {1 - row.rmse / row.baseline_rmse:.0%} smaller than that of guessing the mean."
        if row.rmse < TOLD_BELOW * row.baseline_rmse
        else "Could not be told: the error was no clear gain on guessing the mean."
    )
    return f"{told} The 90% intervals held the truth in {row.coverage:.0%} of runs."
