"""Whether one method's error is really smaller than another's: a paired bootstrap."""

import numpy as np
import pandas as pd

RESAMPLES = 4000
AVERAGE = "(average)"


def compare_errors(
    first: pd.DataFrame, second: pd.DataFrame, groups: pd.Series, level: float, seed: int
) -> pd.DataFrame:
    """Compare the RMSE of two tables of errors, each [run, condition], resampling whole groups of runs."""
    labels = pd.factorize(groups)[0]
    count = labels.max() + 1
    resampled = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = resampled[:, labels]
    differences = _rmse(first, weights) - _rmse(second, weights)
    lower, upper = np.quantile(differences, [(1 - level) / 2, (1 + level) / 2], axis=0)
    first_rmse, second_rmse = (_rmse(errors, np.ones((1, len(labels))))[0] for errors in (first, second))
    columns = {
        "condition": [*first.columns, AVERAGE],
        "first": first_rmse,
        "second": second_rmse,
        "difference": first_rmse - second_rmse,
        "lower": lower,
        "upper": upper,
    }
    return pd.DataFrame(columns)


def _rmse(errors: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """[weighting, condition], with the average over conditions as a last column."""
    scored = np.maximum(weights @ errors.notna().to_numpy(float), 1)  # a condition may be blank for some runs
    rmse = np.sqrt(weights @ errors.fillna(0).to_numpy() ** 2 / scored)
    return np.column_stack([rmse, rmse.mean(axis=1)])
