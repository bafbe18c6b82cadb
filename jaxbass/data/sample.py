"""Reading a sample, and checking it against the features of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.data.cells import as_numbers, with_tidy_names
from jaxbass.data.features import complete_rows
from jaxbass.data.locate import list_files
from jaxbass.data.names import Names, listing
from jaxbass.data.reading import read_table
from jaxbass.errors import InputError


@dataclass(frozen=True)
class FeatureGuide:
    """A study's features and how large their values are."""

    features: list[str]
    typical: np.ndarray

    @classmethod
    def of(cls, particles: Sequence[np.ndarray], features: Sequence[str]) -> "FeatureGuide":
        """From each run's array [particle, feature]."""
        return cls(list(features), np.median(np.abs([run[0] for run in particles]), axis=0))


def read_sample(
    sample: Any, guide: FeatureGuide, *, check_units: bool = True
) -> tuple[np.ndarray, list[str]]:
    """A sample as a finite array [particle, feature], and notes on what was left out."""
    if isinstance(sample, np.ndarray):
        sample = pd.DataFrame(np.atleast_2d(sample), columns=guide.features)
    elif isinstance(sample, pd.Series | Mapping):
        sample = pd.DataFrame([dict(sample)])
    elif not isinstance(sample, pd.DataFrame):
        sample = pd.concat(map(read_table, list_files(sample)))
    table = with_tidy_names(sample, "The sample")
    names = Names(table.columns)
    if lacking := [name for name in guide.features if names.find(name) is None]:
        raise InputError(f"The sample lacks {listing(lacking)}.")
    columns = {name: as_numbers(table[names.find(name)]) for name in guide.features}
    complete, notes = complete_rows(columns)
    return np.column_stack(list(columns.values()))[complete], notes
