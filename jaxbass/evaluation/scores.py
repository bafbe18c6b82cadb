"""Scores: of one forecast against its truth, and of a method over all runs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

# A few thousand draws resolve no smaller probability, and a level that no training run has gets zero.
SMALLEST_PROBABILITY = 1e-4
BASELINE = "baseline"
NUMERIC_SCORES = ["estimate", "lower", "upper", "crps", "interval_score"]
CATEGORICAL_SCORES = ["correct", "log_loss"]


def crps(draws: np.ndarray, truth: float) -> float:
    """The continuous ranked probability score, E|X − truth| − E|X − X'| / 2."""
    errors = np.sort(np.asarray(draws, dtype=float) - truth)
    ranks = 2 * np.arange(len(errors)) - len(errors) + 1
    return float(np.mean(np.abs(errors)) - np.sum(ranks * errors) / len(errors) ** 2)


def interval_score(lower: float, upper: float, truth: float, level: float) -> float:
    """The interval's width, plus 2 / (1 − level) times the distance by which it misses."""
    return upper - lower + 2 / (1 - level) * max(lower - truth, truth - upper, 0)


def score_numeric(
    draws: np.ndarray, interval: tuple[float, float], truth: float, level: float
) -> dict[str, float]:
    scores = (
        np.mean(draws, dtype=float),
        *interval,
        crps(draws, truth),
        interval_score(*interval, truth, level),
    )
    return dict(zip(NUMERIC_SCORES, map(float, scores), strict=True))


def score_categorical(probabilities: Mapping[str, float], truth: str) -> dict[str, float]:
    """Whether the likeliest level is the true one (a tie shares the credit), and the log loss."""
    highest = max(probabilities.values())
    likeliest = [level for level, probability in probabilities.items() if probability == highest]
    log_loss = np.log(1 / max(probabilities.get(truth, 0.0), SMALLEST_PROBABILITY))
    return {"correct": (truth in likeliest) / len(likeliest), "log_loss": float(log_loss)}


def keys_of(table: pd.DataFrame, *names: str) -> list[str]:
    """`names`, and `particles` where several sample sizes were tried."""
    return [*names, "particles"] if "particles" in table else list(names)


def metrics_of(details: pd.DataFrame) -> pd.DataFrame:
    """Each method's scores over the runs in `details`, a row a condition, beside the baseline's."""
    keys = keys_of(details, "method", "condition")
    rows = [
        dict(zip(keys, key, strict=True))
        | _over_runs(runs, "")
        | {"nothing_learned": 1 - runs["learned"].mean()}
        | _over_runs(runs, f"{BASELINE}_")
        for key, runs in details.groupby(keys, sort=False)
    ]
    return pd.DataFrame(rows)


def _over_runs(runs: pd.DataFrame, prefix: str) -> dict[str, float]:
    truth, lower, upper = runs["truth"], runs[f"{prefix}lower"], runs[f"{prefix}upper"]
    rmse = np.sqrt(((runs[f"{prefix}estimate"] - truth) ** 2).mean())
    scores = {
        "rmse": rmse,
        "rmse_over_sd": rmse / truth.std() if truth.nunique() > 1 else np.nan,
        "coverage": truth.between(lower, upper).mean() if truth.notna().any() else np.nan,
        "width": (upper - lower).mean(),
        "crps": runs[f"{prefix}crps"].mean(),
        "interval_score": runs[f"{prefix}interval_score"].mean(),
        "accuracy": runs[f"{prefix}correct"].mean(),
        "log_loss": runs[f"{prefix}log_loss"].mean(),
    }
    return {prefix + name: score for name, score in scores.items()}
