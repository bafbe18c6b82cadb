"""How sure an evaluation's scores are, and whether one method's error is really smaller than another's."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from jaxbass.calibration.scores import LEVELS, keys_of, on_their_scales

RESAMPLES = 4000
AVERAGE = "(average)"
ENDS = [0.025, 0.975]  # of a score's error bar


def coverage_by_level(details: pd.DataFrame) -> pd.DataFrame:
    """Each method's coverage at each of `LEVELS`, over all conditions, with a bootstrap interval."""
    keys, rows = keys_of(details, "method"), []
    scored = details.reindex(columns=[*keys, "group", "covered_from"]).dropna()
    for key, cases in scored.groupby(keys, sort=False):
        held = pd.DataFrame({level: cases["covered_from"] <= level for level in LEVELS})
        groups = held.groupby(cases["group"])
        weights = _resampled(groups.size().index.to_series(), 0)
        shares = weights @ groups.sum().to_numpy() / (weights @ groups.size().to_numpy())[:, None]
        rows += [(*key, *row) for row in zip(LEVELS, held.mean(), *np.quantile(shares, ENDS, 0), strict=True)]
    return pd.DataFrame(rows, columns=[*keys, "level", "coverage", "lower", "upper"])


def score_intervals(details: pd.DataFrame) -> pd.DataFrame:
    """95% intervals for `rmse_over_sd`, by the bootstrap, and for `coverage`, by Jeffreys's rule."""
    keys, rows = keys_of(details, "method", "condition"), []
    for key, runs in on_their_scales(details).dropna(subset="truth").groupby(keys, sort=False):
        if runs["truth"].nunique() > 1:
            errors = (runs["estimate"] - runs["truth"]) / runs["truth"].std()
            resampled = _rmse(errors.to_frame(), _resampled(runs["group"], 0))[:, 0]
            held = runs["truth"].between(runs["lower"], runs["upper"])
            covered = betaincinv(held.sum() + 0.5, (~held).sum() + 0.5, ENDS)
            rows.append((*key, *np.quantile(resampled, ENDS), *covered))
    ends = [f"{score}_{end}" for score in ("rmse_over_sd", "coverage") for end in ("lower", "upper")]
    return pd.DataFrame(rows, columns=[*keys, *ends])


def _resampled(groups: pd.Series, seed: int) -> np.ndarray:
    """[resample, run]: how often each run's group is drawn."""
    labels = pd.factorize(groups)[0]
    count = labels.max() + 1
    return np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, labels]


def compare_errors(
    first: pd.DataFrame, second: pd.DataFrame, groups: pd.Series, level: float, seed: int
) -> pd.DataFrame:
    """Compare the RMSE of two tables of errors, each [run, condition], resampling whole groups of runs."""
    weights = _resampled(groups, seed)
    differences = _rmse(first, weights) - _rmse(second, weights)
    lower, upper = np.quantile(differences, [(1 - level) / 2, (1 + level) / 2], axis=0)
    first_rmse, second_rmse = (_rmse(errors, np.ones((1, len(groups))))[0] for errors in (first, second))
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
