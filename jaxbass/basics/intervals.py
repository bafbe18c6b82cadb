"""Draws as estimates, intervals and a score."""

from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.checks import check_level


def summarised(draws: np.ndarray, level: float) -> pd.DataFrame:
    """The mean and highest-density interval over the first axis, a row for each element of the others."""
    check_level(level)
    rows = [(column.mean(), *highest_density(column, level)) for column in draws.reshape(len(draws), -1).T]
    return pd.DataFrame(rows, columns=["estimate", "lower", "upper"], dtype=float)


def highest_density(draws: np.ndarray, level: float) -> tuple[float, float]:
    """The shortest interval that holds `level` of the draws."""
    ordered = np.sort(draws)
    first, last = shortest_stretch(ordered, level)
    return float(ordered[first]), float(ordered[last])


def shortest_stretch(ordered: np.ndarray, level: float) -> tuple[int, int]:
    """The places of that interval's ends among draws in rising order."""
    check_level(level)
    inside = int(np.ceil(level * len(ordered)))
    start = int(np.argmin(ordered[inside - 1 :] - ordered[: len(ordered) - inside + 1]))
    return start, start + inside - 1


def crps(draws: np.ndarray, truth: Any) -> Any:
    """The continuous ranked probability score E|X − truth| − E|X − X'| / 2, over the first axis."""
    errors = np.sort(np.asarray(draws, dtype=float) - truth, axis=0)
    ranks = 2 * np.arange(len(errors)) - len(errors) + 1
    return np.abs(errors).mean(0) - (errors.T @ ranks).T / len(errors) ** 2
