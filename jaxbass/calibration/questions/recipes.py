"""Reading candidate recipes, each as a prior on the conditions."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, listing, match_name, tidy
from jaxbass.beliefs import Beliefs, check_ties
from jaxbass.calibration.wording import with_unit
from jaxbass.encoding import InputSpace
from jaxbass.io.cells import with_tidy_names
from jaxbass.io.reading import read_table

# "20 to 30", "20..30", or "20-30" with any dash. A date has two dashes, and so is no range.
_RANGE = re.compile(r"(.+?)(?:\s+to\s+|\s*\.{2,3}\s*)(.+)|([-−]?[\d.,]+)\s*[-–—]\s*([\d.,]+[^-–—]*)")
_ALTERNATIVES = re.compile(r"\s+or\s+|\|")


def read_recipes(recipes: Any, inputs: InputSpace, common: Beliefs) -> dict[str, Beliefs]:
    """Each recipe under its name. What it does not say is taken from `common`."""
    if isinstance(recipes, str | os.PathLike):
        recipes = read_table(recipes, text=inputs.names)
    if isinstance(recipes, pd.DataFrame):
        rows = _rows(recipes, inputs)
    elif isinstance(recipes, Mapping) and all(hasattr(each, "items") for each in recipes.values()):
        rows = list(recipes.items())
    else:
        raise InputError('The recipes must be a table, a file, or a dict such as {"A": {"x1": 20}}.')
    found: dict[str, Beliefs] = {}
    for label, stated in rows:
        if (name := tidy(label)) in found:
            raise InputError(f"Two recipes are named {name!r}.")
        try:
            found[name] = _recipe(stated, inputs, common)
        except InputError as error:
            raise InputError(f"Recipe {name}: {error}") from None
    if not found:
        raise InputError("There are no recipes to weigh.")
    return found


def _rows(table: pd.DataFrame, inputs: InputSpace) -> list[tuple[Any, Any]]:
    """Names come from a column `recipe`, a first column of names that is no condition, or the index."""
    units, table = table.attrs.get("units", {}), with_tidy_names(table, "The recipes' table")
    conditions, first = Names(inputs.names), table.columns[:1]
    column = Names(table.columns).find("recipe") or next(
        (name for name in first if not conditions.find(name) and table[name].dtype.kind == "O"), None
    )
    if column is not None:
        if table[column].isna().any():
            raise InputError(f"A recipe has no name in column {column!r}.")
        table = table.set_index(column)
    elif isinstance(table.index, pd.RangeIndex):
        table = table.set_axis(table.index + 1)
    for name, unit in units.items():  # a unit under a heading is checked as one in a cell is
        if name in table and (condition := conditions.find(name)) in inputs.units:
            inputs.number(str(condition), f"1 {unit}", f"The recipes' column {name!r}")
    return list(zip(table.index, table.to_dict("records"), strict=True))


def _recipe(stated: Any, inputs: InputSpace, common: Beliefs) -> Beliefs:
    own = Beliefs({}, {}, {})
    for key, value in stated.items():
        name = match_name(key, inputs.names, "condition")
        if np.ndim(value) == 0 and (pd.isna(value) or not tidy(value)):
            continue
        values = _levels(name, value, inputs) if name in inputs.levels else _numbers(name, value, inputs)
        if name in common.known and values != [common.known[name]]:
            raise InputError(f"It gives {name} as {listing(values)}, but {common.known[name]} is known.")
        if len(values) == 1:
            own.known[name] = values[0]
        elif name in inputs.levels:
            own.prior[name] = dict.fromkeys(inputs.levels[name], 0.0) | dict.fromkeys(values, 1 / len(values))
        else:
            own.bounds[name] = (values[0], values[1])
    named = {name for part in own for name in part}
    if not named:
        raise InputError(f"It names none of the conditions, which are {listing(inputs.names)}.")
    for part, rest in zip(own, common, strict=True):
        part.update({name: value for name, value in rest.items() if name not in named})
    check_ties(inputs, own.known)
    return own


def _levels(name: str, value: Any, inputs: InputSpace) -> list[Any]:
    levels = Names(inputs.levels[name])
    if isinstance(value, str) and not levels.find(value):
        value = _ALTERNATIVES.split(value)
    several = isinstance(value, list | tuple | set | np.ndarray)
    if several and not len(value):
        raise InputError(f"The list of levels of {name} is empty.")
    return sorted({levels.match(each, f"{name!r} level") for each in (value if several else [value])})


def _numbers(name: str, value: Any, inputs: InputSpace) -> list[Any]:
    """One value, or the two ends of a range."""
    if isinstance(value, str) and (ends := _RANGE.fullmatch(value.strip())):
        value = [end for end in ends.groups() if end is not None]
    if np.ndim(value) == 0:
        if ":" in str(value) and name not in inputs.units:  # it would be read as a time of day
            raise InputError(f"Cannot read {value!r} for {name}. Write a range as '20 to 30'.")
        return [inputs.number(name, value, f"The value of {name}")]
    numbers = [inputs.number(name, end, f"An end of the range of {name}") for end in value]
    if len(numbers) != 2 or numbers[0] > numbers[1]:
        raise InputError(f"The range of {name} must be a pair (low, high), not {value!r}.")
    return sorted(set(numbers))


def described(recipe: Beliefs, inputs: InputSpace) -> str:
    """A recipe as it was understood, such as 'feed = solid; x1 = 20 to 30'."""
    values = {name: value if name in inputs.levels else f"{value:g}" for name, value in recipe.known.items()}
    values |= {name: f"{low:g} to {high:g}" for name, (low, high) in recipe.bounds.items()}
    for name in recipe.prior.keys() & inputs.levels.keys():
        values[name] = " or ".join(str(level) for level, chance in recipe.prior[name].items() if chance)
    return "; ".join(
        f"{with_unit(name, inputs.units)} = {values[name]}" for name in inputs.names if name in values
    )
