"""A DataFrame's columns as numbers or as labels, whatever types they came in."""

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce_shape
from jaxbass.basics.names import folded, listing, natural_order, tidy
from jaxbass.io.numerals import decimal_mark, parse_numbers


def with_tidy_names(table: pd.DataFrame, where: str) -> pd.DataFrame:
    """The same table, within the limits, and with column names that are distinct text."""
    enforce_shape(len(table), len(table.columns), where)
    names = pd.Index([tidy(name) for name in table.columns])
    if names.has_duplicates:
        repeated = listing(map(repr, names[names.duplicated()].unique()))
        raise InputError(f"{where} has more than one column named {repeated}. Rename or remove one.")
    return table.set_axis(names, axis=1)


def as_numbers(column: pd.Series) -> np.ndarray:
    """The column in float64, with NaN wherever a cell is not a finite number."""
    if column.dtype.kind in "fiub":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        cells = pa.table({"cells": column.astype("string")})[0].cast(pa.string())
        values, doubtful = parse_numbers(cells, lambda: decimal_mark([cells], ","))
        values = np.where(doubtful, np.nan, values)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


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
