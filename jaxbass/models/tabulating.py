"""Draws as a table of estimates and intervals."""

import numpy as np
import pandas as pd

from jaxbass.models.posterior import check_level, highest_density


def summarised(draws: np.ndarray, level: float) -> pd.DataFrame:
    """The mean and highest-density interval over the first axis, a row for each element of the others."""
    check_level(level)
    rows = [(column.mean(), *highest_density(column, level)) for column in draws.reshape(len(draws), -1).T]
    return pd.DataFrame(rows, columns=["estimate", "lower", "upper"], dtype=float)
