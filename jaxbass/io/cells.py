"""A DataFrame's columns as numbers or as labels, whatever types they came in."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce_shape
from jaxbass.basics.names import folded, listing, natural_order, tidy
from jaxbass.io.values import times
from jaxbass.io.values.numerals import MISSING, decimal_mark
from jaxbass.io.values.quantities import Quantity, parse_quantity, two_readings

# Labels in which letter case carries meaning: formulas (Co, CO), genotypes (Aa, AA) and single letters.
_SYMBOL = re.compile("([A-Z][a-z]?|[^A-Za-z])+|[a-z][A-Z]?")
_IN_MINUTES = re.compile(r"(?i)(?<![a-z])(min(ute)?s?|m?m:ss)(?![a-z])")  # in a column's name


def with_tidy_names(table: pd.DataFrame, where: str) -> pd.DataFrame:
    """The same table, within the limits, and with column names that are distinct text."""
    enforce_shape(len(table), len(table.columns), where)
    given = table.columns.tolist()
    if (tidied := [tidy(name) for name in given]) == given and table.columns.is_unique:
        return table.copy(deep=False)
    names = pd.Index(tidied)
    if names.has_duplicates:
        repeated = listing(map(repr, names[names.duplicated()].unique()))
        raise InputError(f"{where} has more than one column named {repeated}. Rename or remove one.")
    return table.set_axis(names, axis=1)


def as_quantity(column: pd.Series, expected: str = "") -> Quantity:
    """The column as numbers with their unit, and NaN wherever a cell is not a finite number.

    Dates become days since 1970-01-01, and times become hours. `expected` is the unit, if it is known.
    """
    if column.dtype.kind in "fiub":
        quantity = Quantity(column.to_numpy(dtype=np.float64, na_value=np.nan))
    elif column.dtype.kind == "M":
        quantity = Quantity(times.days_since_epoch(column), times.DAYS)
    elif column.dtype.kind == "m" or pd.api.types.infer_dtype(column) == "timedelta":
        hours = pd.to_timedelta(column) / pd.Timedelta(hours=1)
        quantity = Quantity(hours.to_numpy(float, na_value=np.nan), times.HOURS)
    else:
        named_unit = times.MINUTES if _IN_MINUTES.search(str(column.name)) else ""
        quantity = _from_text(column.astype("string"), expected or named_unit)
    infinite = np.isinf(quantity.values)
    return (
        replace(quantity, values=np.where(infinite, np.nan, quantity.values)) if infinite.any() else quantity
    )


def _from_text(column: pd.Series, expected: str) -> Quantity:
    cells = pa.table({"cells": column})[0].cast(pa.string())
    quantity = parse_quantity(cells, lambda: decimal_mark([cells], ","))
    if len(quantity.doubtful):
        cell = column.iloc[quantity.doubtful[0]].strip()
        return replace(
            quantity, fault=f"has {cell!r}, which {two_readings(cell)}. Write it as a plain number."
        )
    # The first distinct cells settle most columns of text, so that a long one is not searched for dates.
    if quantity.holds_numbers or _as_times(pd.Series(column.unique()[:100]), expected) is None:
        return quantity
    return _as_times(column, expected) or quantity


def _as_times(column: pd.Series, expected: str) -> Quantity | None:
    codes, distinct = pd.factorize(column)
    texts = {place: text for place, text in enumerate(map(tidy, distinct)) if text.lower() not in MISSING}
    values = np.full(len(distinct) + 1, np.nan)  # the last is for blanks, whose code is -1
    try:
        found = times.read_times(list(texts.values()), expected)
    except InputError as error:
        return Quantity(values[codes], times.DAYS, fault=str(error))
    if found is None:
        return None
    values[list(texts)] = found[0]
    return Quantity(values[codes], found[1])


def as_numbers(column: pd.Series) -> np.ndarray:
    """The column in float64, with NaN wherever a cell is not a finite number, as <700 is not."""
    quantity = as_quantity(column)
    if not len(quantity.censored):
        return quantity.values
    return np.where(np.isin(np.arange(len(column)), quantity.censored), np.nan, quantity.values)


def all_whole(values: np.ndarray) -> bool:
    """Whether every number is whole. The first few usually settle it."""
    return not any((np.floor(part) < part).any() for part in (values[:100], values))


def as_labels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place (-1 for a blank) among the sorted labels, each in its commonest spelling."""
    codes, cells = pd.factorize(column)
    uses = np.bincount(codes[codes >= 0], minlength=len(cells))
    typed = [tidy(cell) for cell in cells]
    tally = pd.Series(uses).groupby(np.array(typed, dtype=object)).sum()
    spelling = {folded(label): label for label in tally.sort_values(kind="stable").index if label}
    labels = sorted(spelling.values(), key=natural_order)
    place = {folded(label): index for index, label in enumerate(labels)}
    return np.array([*(place.get(folded(label), -1) for label in typed), -1])[codes], labels


def as_levels(column: pd.Series, what: str) -> tuple[np.ndarray, list[str]]:
    """As `as_labels`, for the levels of a categorical condition or input; `what` starts any message.

    Solid and solid are one level. Spellings that may well be different things, as Co and CO are, are refused.
    """
    codes, levels = as_labels(column)
    spellings = defaultdict(list)
    for label in dict.fromkeys(map(tidy, pd.Series(column.unique()).dropna())):
        spellings[folded(label)].append(label)
    for alike in spellings.values():
        suspects = alike if len(levels) == 1 else list(filter(_SYMBOL.fullmatch, alike))
        if len(suspects) > len({label.lower() for label in suspects}):
            raise InputError(
                f"{what} has levels that differ only in letter case: {listing(map(repr, suspects))}. Spell "
                "them alike if they are one level. If they are not, give them names that differ by more."
            )
    return codes, levels


def recorded(column: pd.Series | np.ndarray) -> np.ndarray:
    """The values that are not blank. `dropna` takes ten times as long, and every fold needs dozens."""
    values = column.to_numpy() if isinstance(column, pd.Series) else column
    return values[pd.notna(values)]
