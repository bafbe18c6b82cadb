"""Categorical conditions whose levels have an order."""

from collections.abc import Iterable

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, folded, listing

# Words whose order is plain, from least to most.
_LADDERS = [
    [
        "none",
        "very low",
        "low",
        "lo",
        "medium",
        "med",
        "mid",
        "middle",
        "moderate",
        "high",
        "hi",
        "very high",
    ],
    ["none", "mild", "moderate", "severe"],
    ["small", "medium", "large"],
    ["short", "medium", "long"],
    ["slow", "medium", "fast"],
    ["fine", "medium", "coarse"],
    ["cold", "cool", "warm", "hot"],
]


def level_order(column: pd.Series, levels: list[str], stated: Iterable[object] | None) -> list[str] | None:
    """The levels in their order: as `stated`, as an ordered Categorical has them, or as their words imply.

    >>> level_order(pd.Series(name="heat"), ["High", "Low", "Medium"], None)
    ['Low', 'Medium', 'High']
    """
    if stated is None and isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        stated = column.cat.categories
    if stated is None:
        ladder = next((words for words in _LADDERS if set(map(folded, levels)) <= set(words)), None)
        return None if ladder is None else sorted(levels, key=lambda level: ladder.index(folded(level)))
    order = list(dict.fromkeys(filter(None, map(Names(levels).find, stated))))
    if lacking := [level for level in levels if level not in order]:
        raise InputError(
            f"The order of {column.name!r} must name all its levels, and lacks {listing(lacking)}."
        )
    return order
