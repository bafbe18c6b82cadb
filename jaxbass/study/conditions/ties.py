"""Conditions that depend on others: parts of a constant sum, and those that some levels leave blank."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing

ROUNDING = 0.1  # a sum is constant if its SD is under this share of each part's
# Past this share of runs, blanks more likely mean "as above" or "zero" than "not recorded".
MOST_UNRECORDED = 1 / 3


class Sum(NamedTuple):
    """Conditions that add up to the same total in every run, as the parts of a mixture do."""

    parts: list[str]
    total: float


class Blank(NamedTuple):
    """A condition does not apply where the categorical condition `switch` has one of `levels`."""

    switch: str
    levels: list[str]


def constant_sums(columns: Mapping[str, np.ndarray]) -> list[Sum]:
    """The constant sums among numeric columns, which share no part.

    >>> constant_sums({"a": np.r_[1, 5, 2, 7], "b": np.r_[9, 5, 8, 3], "c": np.r_[1, 2, 3, 5]})
    [Sum(parts=['a', 'b'], total=10.0)]
    """
    names = [name for name, column in columns.items() if 0 <= column.min() < column.max()]
    if len(names) < 2:
        return []
    values = np.column_stack([columns[name] for name in names])
    centred, left, sums = values - values.mean(0), list(range(len(names))), []
    for first in range(len(names)):
        if first not in left or len(left) < 2:
            continue
        # Regressed on the others, a part has a slope of -1 on each of its fellows.
        others = np.array([i for i in left if i != first])
        slopes = np.linalg.lstsq(centred[:, others], centred[:, first])[0]
        parts = sorted([first, *others[slopes < -0.5]])
        if centred[:, parts].sum(1).std() < ROUNDING * centred[:, parts].std(0).min():
            sums.append(Sum([names[i] for i in parts], float(np.median(values[:, parts].sum(1)))))
            left = [i for i in left if i not in parts]
    return sums


def find_blanks(design: pd.DataFrame, categorical: Sequence[str]) -> dict[str, Blank]:
    """Each condition that is blank in every run of some levels, with the levels that explain most blanks."""
    blanks = {}
    for name, missing in design.isna().items():
        explained = 0
        for switch in (other for other in categorical if other != name and missing.any()):
            runs = missing.groupby(design[switch]).agg(["all", "size"])
            whole = runs[runs["all"] & (runs["size"] > 1)]  # one run's blank is no sign of a rule
            if len(whole) < len(runs) and whole["size"].sum() > explained:
                blanks[name], explained = Blank(switch, list(whole.index)), whole["size"].sum()
    # A switch that is itself blank for some level would make the rules a chain.
    return {name: blank for name, blank in blanks.items() if blank.switch not in blanks}


def unrecorded_runs(design: pd.DataFrame, blanks: dict[str, Blank]) -> dict[str, list[str]]:
    """For each condition, the runs that have no value though it applies to them."""
    unrecorded = {}
    for name, missing in design.isna().items():
        applies = ~design[blanks[name].switch].isin(blanks[name].levels) if name in blanks else missing | True
        if runs := list(design.index[missing & applies]):
            unrecorded[name] = runs
        if len(runs) > MOST_UNRECORDED * applies.sum():
            raise InputError(
                f"Condition {name!r} has no value in run{'s' * (len(runs) > 1)} {listing(runs)}. That is too "
                "many to leave out: fill them in, or leave out the condition."
            )
    return unrecorded
