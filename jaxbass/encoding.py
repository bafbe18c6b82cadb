"""Inputs by name and in the user's units, to and from the unit arrays that surfaces work on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, counted, listing, tidy
from jaxbass.io.cells import as_levels, as_quantity, with_tidy_names
from jaxbass.io.values.quantities import Quantity
from jaxbass.io.values.times import DAYS_SINCE
from jaxbass.study.conditions.scales import from_scale, to_scale
from jaxbass.study.conditions.ties import Blank, Sum
from jaxbass.study.study import Study

ZERO_ON_A_LOG_SCALE = 1e-3  # of the least value: where 0 is put, if the study has no zero control


@dataclass(eq=False)
class InputSpace:
    """The inputs of a surface or the conditions of a study, and the scale on which each is encoded.

    A numeric input x is encoded as (x - low) / (high - low), and a categorical one as its level's position.
    On a log scale, x, low and high are first replaced by log10(x + offset) and so on.

    Attributes:
        names: the inputs, in the order of an encoded array's columns.
        levels: each categorical input's levels.
        low: each input's least value; 0 for a categorical one.
        high: each input's greatest value; the position of the last level for a categorical one.
        units: the unit of each input that has one.
        log: the offset of each input on a log scale.
        ordered: the categorical inputs whose levels have an order.
        sums: the inputs that keep a constant sum.
        blanks: the inputs that do not apply at some levels of another. There they are encoded as `fill`.

    >>> space = InputSpace.of(pd.DataFrame({"x1": [10, 30], "feed": ["a", "b"]}), ["feed"])
    >>> space.encode({"feed": "b", "x1": 15})
    array([[0.25, 1.  ]])
    """

    names: list[str]
    levels: dict[str, list[str]]
    low: np.ndarray
    high: np.ndarray
    units: dict[str, str] = field(default_factory=dict)
    log: dict[str, float] = field(default_factory=dict)
    ordered: list[str] = field(default_factory=list)
    sums: list[Sum] = field(default_factory=list)
    blanks: dict[str, Blank] = field(default_factory=dict)

    @classmethod
    def of(
        cls, frame: pd.DataFrame, categorical: Iterable[str] = (), units: Mapping[str, str] | None = None
    ) -> "InputSpace":
        """The ranges and levels that the columns of `frame` take, with the `units` given or in its cells."""
        stated = {**frame.attrs.get("units", {}), **(units or {})}
        frame = with_tidy_names(frame, "The inputs' table")
        chosen = {Names(frame.columns).match(name, "input") for name in categorical}
        levels, found, ranges = {}, {}, []
        for name, column in frame.items():
            if name in chosen:
                _spellings(column)  # refuses blanks
                levels[name] = as_levels(column, f"Input {name!r}")[1]
                enforce("levels", len(levels[name]), f"The categorical input {name!r}")
                ranges.append((0, len(levels[name]) - 1))
                continue
            quantity = _finite(column, as_quantity(column).from_first_day(), "Input")
            ranges.append((quantity.values.min(), quantity.values.max()))
            if unit := quantity.unit or stated.get(name):
                found[name] = unit
        low, high = np.array(ranges, float).T.copy()
        return cls(list(frame.columns), levels, low, high, found)

    @classmethod
    def of_study(cls, study: Study) -> "InputSpace":
        """A study's conditions, with their scales, orders and ties."""
        design, levels = study.design, study.levels
        blanks = {
            name: Blank(switch, [level for level in absent if level in levels[switch]])
            for name, (switch, absent) in study.blanks.items()
            if name in design and design[name].isna().any()
        }
        for name, each in levels.items():
            enforce("levels", len(each), f"The categorical input {name!r}")
        ranges = {name: (0, len(each) - 1) for name, each in levels.items()}
        ranges |= {name: (np.nanmin(values), np.nanmax(values)) for name, values in study.numbers.items()}
        names, ordered = list(study.conditions), [name for name in levels if name in study.ordered]
        low, high = np.array([ranges[name] for name in names], float).T.copy()
        units = {name: unit for name in names if (unit := study.units.get(name))}
        return cls(names, levels, low, high, units, study.log, ordered, study.sums, blanks)

    def to_unit(self, name: str, values: Any) -> Any:
        """A numeric input's values on the unit scale."""
        i, offset = self.names.index(name), self.log.get(name)
        low, high = to_scale(np.array([self.low[i], self.high[i]]), offset)
        if offset is not None:
            if np.any(values < 0):
                raise InputError(f"{name} has a log scale, so it cannot be {np.nanmin(values):g}.")
            values = np.where(values == 0, ZERO_ON_A_LOG_SCALE * self.low[i], values)
        return (to_scale(values, offset) - low) / (high - low or 1)

    def from_unit(self, name: str, unit: np.ndarray) -> np.ndarray:
        """The inverse of `to_unit`. The study's bounds and zero come back exactly."""
        i, offset = self.names.index(name), self.log.get(name)
        low, high = to_scale(np.array([self.low[i], self.high[i]]), offset)
        values = from_scale(low + unit * (high - low), offset)
        # Samplers work in single precision, which would leave a draw at zero just to one side of it.
        if (floor := self.floor(name)) > -np.inf:
            values = np.where(np.abs(unit - floor) <= 2e-7 * abs(floor), 0.0, values)
        return np.where(unit == 0, self.low[i], np.where(unit == 1, self.high[i], values))

    def floor(self, name: str) -> float:
        """Zero on the unit scale, if a numeric input is never negative and can reach it; else -inf."""
        is_date = self.units.get(name, "").startswith(DAYS_SINCE)
        if is_date or self.low[self.names.index(name)] < 0 or self.log.get(name) == 0:
            return -np.inf
        return float(self.to_unit(name, np.float64(0)))

    def fill(self, name: str) -> float:
        """What an input is encoded as where it does not apply: mid-range, or its first level."""
        return 0.0 if name in self.levels else 0.5

    def masked(self, unit: np.ndarray) -> np.ndarray:
        """Encoded points [point, input], with NaN wherever an input does not apply."""
        masked = np.array(unit, float)
        for name in self.blanks:
            masked[self._blank_rows(name, unit), self.names.index(name)] = np.nan
        return masked

    def _blank_rows(self, name: str, unit: np.ndarray) -> np.ndarray:
        switch, absent = self.blanks[name]
        return np.isin(
            np.rint(unit[:, self.names.index(switch)]), list(map(self.levels[switch].index, absent))
        )

    def number(self, name: str, value: Any, what: str) -> float:
        """One value of a numeric input, in any spelling that a table may have; `what` starts any message.

        >>> space = InputSpace.of(pd.DataFrame({"cast": ["2024-03-01", "2024-03-20"], "heat": [-5, 40]}))
        >>> space.number("cast", "2024-03-11", "The date"), space.number("heat", "−1,5 °C", "The heat")
        (10.0, -1.5)
        """
        quantity = self._in_own_unit(name, pd.Series([value if np.ndim(value) == 0 else None])).checked(what)
        if np.isnan(quantity.values[0]) or len(quantity.censored):
            raise InputError(f"{what} must be a finite number, not {value!r}.")
        return float(quantity.values[0])

    def _in_own_unit(self, name: str, column: pd.Series) -> Quantity:
        unit = self.units.get(name, "")
        return as_quantity(column, unit).in_unit(unit)

    @property
    def level_counts(self) -> np.ndarray:
        """Each input's number of levels, or 0 if it is numeric."""
        return np.array([len(self.levels.get(name, ())) for name in self.names])

    def encode(self, points: Any) -> np.ndarray:
        """[point, input], from a table or mapping matched by name, or an array in the order of `names`."""
        frame = self._table(points)
        columns = Names(frame.columns)
        unit = np.empty((len(frame), len(self.names)))
        for name in sorted(self.names, key=self.blanks.__contains__):  # switches before what they blank
            i = self.names.index(name)
            unit[:, i] = self.fill(name)
            if name not in self.blanks:
                unit[:, i] = self._encoded(name, frame[columns.match(name, "column for the input")])
            elif (rows := ~self._blank_rows(name, unit)).any():
                unit[rows, i] = self._encoded(name, frame[columns.match(name, "column for the input")][rows])
        return unit

    def _encoded(self, name: str, column: pd.Series) -> np.ndarray:
        if name not in self.levels:
            return self.to_unit(name, _finite(column, self._in_own_unit(name, column), "Input").values)
        codes, labels = _spellings(column)
        known = Names(self.levels[name])
        return np.array([self.levels[name].index(known.match(label, f"{name!r} level")) for label in labels])[
            codes
        ]

    def decode(self, unit: np.ndarray, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Unit values [point, one of `names`] as a table in the user's units. All inputs by default."""
        columns = {}
        for name, values in zip(self.names if names is None else names, np.transpose(unit), strict=True):
            values = np.asarray(values, float)
            if name in self.levels:
                codes = np.rint(np.nan_to_num(values, nan=-1)).astype(int)
                columns[name] = pd.Categorical.from_codes(codes, self.levels[name], name in self.ordered)
            else:
                columns[name] = self.from_unit(name, values)
        return pd.DataFrame(columns, index=range(len(unit)), copy=False)

    def _table(self, points: Any) -> pd.DataFrame:
        if not is_named(points, self.names):
            cells = as_matrix(points, "The points")
            if np.ndim(points) == 1 and len(self.names) > 1:
                cells = cells.T
            if cells.shape[1] != len(self.names):
                raise InputError(
                    f"The points have {counted(cells.shape[1], 'column')}, but there are "
                    f"{counted(len(self.names), 'input')}: {listing(self.names)}."
                )
            return pd.DataFrame(cells, columns=self.names, copy=False)
        return with_tidy_names(
            as_table(dict(points) if isinstance(points, pd.Series) else points), "The table"
        )


def is_named(points: Any, names: Sequence[str]) -> bool:
    """Whether `points` name their inputs. A Series does, unless it is the column of the only input."""
    if isinstance(points, pd.Series):
        return len(names) > 1 or list(points.index) == list(names)
    return isinstance(points, pd.DataFrame | Mapping)


def as_table(columns: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Named columns as a DataFrame. A single value is repeated down its column."""
    if isinstance(columns, pd.DataFrame):
        return columns
    one_row = all(np.ndim(value) == 0 for value in columns.values())
    try:
        return pd.DataFrame([dict(columns)] if one_row else dict(columns))
    except ValueError as error:
        raise InputError(f"The values given by name do not make a table: {error}.") from error


def as_matrix(values: Any, what: str) -> np.ndarray:
    """[row, column]; a flat sequence is one column."""
    try:
        cells = np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what}: the rows are not all equally long.") from error
    if cells.ndim > 2:
        raise InputError(f"{what} must be [row, column], not of shape {cells.shape}.")
    return cells if cells.ndim == 2 else cells.reshape(-1, 1)


def finite_numbers(column: pd.Series, what: str) -> np.ndarray:
    """The column in float64, or an error that names its first other cell."""
    return _finite(column, as_quantity(column), what).values


def _finite(column: pd.Series, quantity: Quantity, what: str) -> Quantity:
    quantity.checked(f"{what} {column.name!r}")
    if len(bad := np.union1d(np.flatnonzero(np.isnan(quantity.values)), quantity.censored)):
        raise InputError(
            f"{what} {column.name!r} is NaN, infinite or not a number in {counted(len(bad), 'row')}, "
            f"first in row {column.index[bad[0]]}: {tidy(column.iloc[bad[0]])!r}."
        )
    return quantity


def finite_matrix(values: Any, what: str) -> np.ndarray:
    """[row, column] in float64, or an error that names the first cell that is no finite number."""
    table = pd.DataFrame(as_matrix(values, what))
    return np.column_stack([finite_numbers(column, f"In {what}, column") for _, column in table.items()])


def _spellings(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the column's distinct cells, and those cells. A blank is refused."""
    codes, cells = pd.factorize(column)
    labels = [tidy(cell) for cell in cells]
    if len(blank := np.flatnonzero(np.array([*labels, ""])[codes] == "")):
        raise InputError(f"Input {column.name!r} has no level in row {column.index[blank[0]]}.")
    return codes, labels
