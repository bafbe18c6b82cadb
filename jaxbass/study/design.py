"""A study's runs, and the conditions under which each was made."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import counted, listing
from jaxbass.io.cells import as_labels, as_levels, as_quantity
from jaxbass.io.values.numerals import MISSING
from jaxbass.io.values.quantities import Quantity

FEWEST_RUNS = 3


@dataclass(frozen=True)
class RunRows:
    """Which rows of a table belong to which run."""

    names: list[str]
    rows: np.ndarray | slice  # the table's rows, run by run; a slice if they are in that order already
    sizes: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, run: str) -> "RunRows":
        """Group the rows by the column `run`. Only an empty row may lack a run."""
        codes, names = as_labels(table[run])
        unnamed = np.flatnonzero(codes < 0)
        filled = np.zeros(len(unnamed), dtype=bool)
        for _, column in table.iloc[unnamed].items() if len(unnamed) else ():
            filled |= as_labels(column)[0] >= 0
        if filled.any():
            raise InputError(
                f"Column {run!r} is blank in {counted(filled.sum(), 'row')} with data, first in data row "
                f"{unnamed[filled][0] + 1:,}. Name the run in every row."
            )
        if len(names) < FEWEST_RUNS:
            raise InputError(
                f"Too few runs: column {run!r} names {counted(len(names), 'run')} "
                f"({listing(names) or 'the table is empty'}), and a study needs at least {FEWEST_RUNS}."
            )
        enforce("runs", len(names), "The study", f"Is {run!r} the column that names the runs?")
        places, first_seen = pd.factorize(codes[codes >= 0])
        grouped = not len(unnamed) and (np.diff(places) >= 0).all()
        rows = slice(None) if grouped else np.flatnonzero(codes >= 0)[np.argsort(places, kind="stable")]
        return cls([names[code] for code in first_seen], rows, np.bincount(places))

    @property
    def starts(self) -> np.ndarray:
        """Where each run starts in `rows`."""
        return np.cumsum(self.sizes) - self.sizes

    def at(self, place: int) -> str:
        """The run that a place in `rows` belongs to."""
        return self.names[np.searchsorted(self.starts, place, side="right") - 1]

    def extremes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each run's least and greatest of `values`, which are in the order of `rows`. NaN is skipped."""
        return np.fmin.reduceat(values, self.starts), np.fmax.reduceat(values, self.starts)

    def count(self, flags: np.ndarray) -> np.ndarray:
        """How many of each run's rows are flagged."""
        return np.add.reduceat(flags, self.starts, dtype=np.int64)

    def named(self, flags: np.ndarray) -> str:
        """'run R3' or 'runs R3, R4', from a flag for each run."""
        names = [self.names[index] for index in np.flatnonzero(flags)]
        return f"run{'s' * (len(names) > 1)} {listing(names)}"


def differ(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether values differ by more than the rounding of a spreadsheet's arithmetic."""
    return high - low > 1e-12 * np.abs(high)


def read_condition(column: pd.Series, runs: RunRows, categorical: bool) -> tuple[np.ndarray, Quantity | None]:
    """Each run's value of one condition, as floats or levels or NaN; and the column's numbers, if any."""
    what = f"Condition {column.name!r}"
    categorical = categorical or column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype)
    if not categorical and (quantity := as_quantity(column)).holds_numbers:
        if quantity.fault:
            if (row := quantity.odd_row) is not None:
                run = runs.at(int(np.argmax(np.arange(len(column))[runs.rows] == row)))
                what = f"{what} holds numbers, but {column.iloc[row]!r} in run {run}. It"
            raise InputError(f"{what} {quantity.fault} If the values are labels, declare it categorical.")
        quantity = quantity.from_first_day()
        numbers = quantity.values[runs.rows]
        _refuse_text(column, numbers, runs)
        return _one_a_run(column.name, numbers, runs), quantity
    codes, levels = as_levels(column, what)
    places = _one_a_run(column.name, np.where(codes < 0, np.nan, codes)[runs.rows], runs, levels)
    advice = f"It is read as categorical, with levels such as {listing(map(repr, levels), 3)}."
    enforce("levels", len(levels), what, advice)
    return np.array([*levels, np.nan], dtype=object)[np.nan_to_num(places, nan=-1).astype(int)], None


def refuse_constant(column: pd.Series) -> None:
    """A numeric condition must differ between the runs that have it."""
    if not differ(column.min(), column.max()):
        raise InputError(
            f"Condition {column.name!r} is {column.min():g} in every run, so nothing can be learned of it. "
            "Leave it out of the conditions."
        )


def _refuse_text(column: pd.Series, numbers: np.ndarray, runs: RunRows) -> None:
    """A slip such as '1O' for 10 must not turn a numeric condition into a categorical one."""
    unread = np.flatnonzero(np.isnan(numbers))
    codes, words = as_labels(column.iloc[runs.rows].iloc[unread])
    if text := [code for code, word in enumerate(words) if word.lower() not in MISSING]:
        first = np.argmax(np.isin(codes, text))
        run = runs.at(unread[first])
        raise InputError(
            f"Condition {column.name!r} holds numbers, but {words[codes[first]]!r} in run {run}. "
            "Correct that cell, or declare the condition categorical."
        )


def _one_a_run(name: str, values: np.ndarray, runs: RunRows, levels: list[str] | None = None) -> np.ndarray:
    low, high = runs.extremes(values)
    if np.isnan(low).all():
        raise InputError(f"Condition {name!r} has no value in {runs.named(np.isnan(low))}.")
    if (varies := differ(low, high)).any():
        first = np.argmax(varies)
        seen = [repr(levels[int(end[first])]) if levels else f"{end[first]:.12g}" for end in (low, high)]
        raise InputError(
            f"Condition {name!r} varies within {runs.named(varies)}: {runs.names[first]} has both {seen[0]} "
            f"and {seen[1]}. A condition has one value for a whole run."
        )
    return low
