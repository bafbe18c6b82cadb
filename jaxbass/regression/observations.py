"""What `fit` is given, checked and turned into arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted
from jaxbass.encoding import InputSpace, as_matrix, as_table, finite_numbers
from jaxbass.io.cells import as_numbers, with_tidy_names


@dataclass(eq=False)
class Observations:
    x: np.ndarray  # [row, input], encoded
    y: np.ndarray  # [row, output], in the user's units
    weights: np.ndarray  # [row], as given


class Distinct(NamedTuple):
    """The rows in a fixed random order, with copies counted once. It does not depend on the given order."""

    rows: np.ndarray  # [distinct row]: positions among the observations
    owner: np.ndarray  # [row]: its position in `rows`

    @classmethod
    def of(cls, seen: Observations) -> "Distinct":
        """Rows are copies if all that share their inputs also share their outputs, throughout the table.

        A copy would pass for proof that there is no noise, and would predict its own held-out twin. Where any
        replicates differ, equal ones are coincidence, as in counts, and all are kept.
        """
        # einsum rounds every row alike, which BLAS need not. A constant input, all 0, changes no key.
        key = np.einsum("ri,i->r", seen.x, np.sqrt(np.pi + np.cumsum(seen.x.any(0)) - 1))
        order = np.argsort(key)
        tied = np.diff(key[order]) == 0
        if tied.any():
            order = np.lexsort([seen.y[:, 0], *seen.x.T, key])
            tied = ~np.diff(seen.x[order], axis=0).any(1)
            tied &= not np.diff(seen.y[order], axis=0)[tied].any()
        first = np.append(True, ~tied)
        places = np.random.default_rng(0).permutation(first.sum())
        rows, owner = np.empty_like(places), np.empty_like(order)
        rows[places], owner[order] = order[first], places[np.cumsum(first) - 1]
        return cls(rows, owner)


def read_observations(
    X: Any, y: Any, weights: Any, categorical: Any
) -> tuple[InputSpace, list[str], Observations]:
    """The inputs, the outputs' names and the rows that have weight."""
    inputs, outputs = _table(X, "X"), _table(y, "y")
    if len(inputs) != len(outputs):
        raise InputError(f"X has {counted(len(inputs), 'row')}, but y has {len(outputs):,}.")
    _check_same_order(X, y, "y")
    _check_same_order(X, weights, "weights")
    weights = read_weights(weights, len(inputs))
    if not weights.all():
        inputs, outputs, weights = (part[weights > 0] for part in (inputs, outputs, weights))
    if len(inputs) < 2:
        raise InputError(f"A fit needs at least 2 rows with a weight above zero, not {len(inputs)}.")
    space = InputSpace.of(inputs, _categorical(inputs, categorical))
    values = np.column_stack([finite_numbers(column, "Output") for _, column in outputs.items()])
    return space, list(outputs.columns), Observations(space.encode(inputs), values, weights)


def read_weights(weights: Any, rows: int, what: str = "weights") -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    cells = as_matrix(weights, what)
    if cells.shape != (rows, 1) and np.ndim(weights):
        raise InputError(
            f"{what} must be one for each of the {rows:,} rows, not of shape {np.shape(weights)}."
        )
    values = finite_numbers(pd.Series(cells[:, 0], name=what), "The option")
    if np.any(values < 0):
        raise InputError(f"{what} cannot be negative, as in row {np.argmax(values < 0)}.")
    return np.broadcast_to(values, rows).copy()


def _table(values: Any, what: str) -> pd.DataFrame:
    if isinstance(values, pd.Series) and values.name is not None:
        table = values.to_frame()
    elif isinstance(values, pd.DataFrame | Mapping):
        table = as_table(values)
    else:
        cells = as_matrix(values, what)
        names = [f"{what.lower()}{i + 1}" for i in range(cells.shape[1])]
        table = pd.DataFrame(cells, columns=["y"] if names == ["y1"] else names, copy=False)
    if table.columns.empty:
        raise InputError(f"{what} has no columns.")
    return with_tidy_names(table, what)


def _check_same_order(X: Any, other: Any, what: str) -> None:
    """Rows pair up by position, which is surely not meant if their labels would pair them differently."""
    if not all(isinstance(part, pd.DataFrame | pd.Series) for part in (X, other)):
        return
    if not X.index.equals(other.index) and set(X.index) == set(other.index):
        raise InputError(
            f"X and {what} have the same row labels in a different order. "
            f"Pass {what}.loc[X.index] to pair them by label, or {what}.to_numpy() to pair them by position."
        )


def _categorical(table: pd.DataFrame, named: Any) -> list[str]:
    """Those named, by name or position, and those that can be nothing else."""
    named = [] if named is None else named
    named = [named] if isinstance(named, str) or not isinstance(named, Iterable) else named
    positions = {i: name for i, name in enumerate(table.columns) if str(i) not in table.columns}
    return [
        *(positions.get(name, name) for name in named),
        *(name for name, column in table.items() if _holds_labels(column)),
    ]


def _holds_labels(column: pd.Series) -> bool:
    # Numbers with a stray word among them are a mistake to report, not levels.
    if column.dtype == "category" or column.dtype.kind == "b":
        return True
    return column.dtype.kind in "OSU" and bool(np.isnan(as_numbers(column)).all())
