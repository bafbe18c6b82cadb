"""Log scales: which conditions have one, and values to and from it.

A scale is given by its offset. None means a linear scale, and a number means log10(value + offset).
The offset is 0 unless the design has a zero control.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.intervals import shortest_stretch

# Pairs: a least ratio of the greatest value to the least, and how uneven the logs may then be, relative to
# the values. Over a short span, as of five doublings, the steps must be nearly geometric. Uniform random
# designs pass neither.
LOG_SPACINGS = ((15, 0.35), (50, 0.9))


def log_offsets(design: pd.DataFrame, names: Iterable[str]) -> dict[str, float]:
    """The offset of each of `names`, which puts a zero control about one step below the lowest dose.

    >>> log_offsets(pd.DataFrame({"a": [1, 3, 9], "b": [0, 2, 6]}), ["a", "b"])
    {'a': 0.0, 'b': 1.0}
    """
    offsets = {}
    for name in names:
        values = np.unique(design[name].dropna())
        if (values < 0).any():
            raise InputError(f"Condition {name!r} goes down to {values[0]:g}, so it cannot have a log scale.")
        doses = values[values > 0]
        step = max(2, np.median(doses[1:] / doses[:-1])) if len(doses) > 1 else 2
        offsets[name] = float(doses[0] / (step - 1)) if 0 < len(doses) < len(values) else 0.0
    return offsets


def is_log_spaced(values: np.ndarray) -> bool:
    """Whether the runs are spread evenly in logs, even without the lowest run or without the highest.

    >>> is_log_spaced(np.array([0, 1, 3, 10, 30, 100])), is_log_spaced(np.array([1, 2, 3, 4, 5, 600]))
    (True, False)
    """
    doses = np.sort(values[values > 0])  # which leaves out blanks too
    return not (values < 0).any() and all(map(_evener_in_logs, (doses, doses[1:], doses[:-1])))


def _evener_in_logs(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    return len(distinct) > 2 and any(
        distinct[-1] >= ratio * distinct[0] and _unevenness(np.log(distinct)) < share * _unevenness(distinct)
        for ratio, share in LOG_SPACINGS
    )


def _unevenness(ordered: np.ndarray) -> float:
    """How far the values lie from the nearest evenly spaced ones, in their own SDs."""
    offsets, even = ordered - ordered.mean(), np.arange(len(ordered)) - (len(ordered) - 1) / 2
    return math.sqrt(max(0, 1 - (offsets @ even) ** 2 / (offsets @ offsets * (even @ even))))


def to_scale(values: Any, offset: float | None) -> Any:
    """Values in the user's units, on their scale."""
    return values if offset is None else np.log10(values + offset)


def from_scale(scaled: Any, offset: float | None) -> Any:
    """The inverse of `to_scale`."""
    return scaled if offset is None else 10.0**scaled - offset


def estimate_and_interval(
    draws: np.ndarray, level: float, offset: float | None = None
) -> tuple[float, float, float]:
    """The mean and the shortest interval on the scale, in the user's units.

    A mean that a long tail pulls out of the interval is moved to the interval's nearer end.

    >>> estimate_and_interval(np.array([1.0, 10, 100]), 0.9, offset=0)
    (10.0, 1.0, 100.0)
    """
    ordered = np.sort(np.asarray(draws, float))
    scaled = to_scale(ordered, offset)
    # The ends are looked up, since a round trip through logs could move one off the level that it lies on.
    lower, upper = (float(ordered[end]) for end in shortest_stretch(scaled, level))
    return float(min(max(from_scale(scaled.mean(), offset), lower), upper)), lower, upper
