"""Scores: of one forecast against its truth, and of a method over all runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbass.basics.intervals import crps, shortest_stretch
from jaxbass.basics.ragged import thinned
from jaxbass.calibration.posterior import Posterior, level_shares
from jaxbass.io.cells import recorded
from jaxbass.study.conditions.scales import estimate_and_interval, from_scale, to_scale
from jaxbass.study.study import Study

Row = dict[str, Any]

# A few thousand draws resolve no smaller probability, and a level that no training run has gets zero.
SMALLEST_PROBABILITY = 1e-4
STRONG = 2  # in log10: a likelihood ratio of 100
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_DRAWS = 4000  # enough to place the ends of a 99% interval
BASELINE = "baseline"
NUMERIC_SCORES = ["estimate", "lower", "upper", "crps", "interval_score"]
CATEGORICAL_SCORES = ["correct", "log_loss"]
_SCORES = [*NUMERIC_SCORES, *CATEGORICAL_SCORES]
# The columns that a `Scorer` gives. `log_offset` is NaN unless the condition is scored on a log scale.
DETAILS = [
    "truth",
    *_SCORES,
    "learned",
    *(f"{BASELINE}_{name}" for name in _SCORES),
    "log_offset",
    "covered_from",
]


def interval_score(lower: float, upper: float, truth: float, level: float) -> float:
    """The interval's width, plus 2 / (1 − level) times the distance by which it misses."""
    return upper - lower + 2 / (1 - level) * max(lower - truth, truth - upper, 0)


def score_numeric(
    draws: np.ndarray,
    answer: Sequence[float] | np.ndarray,
    truth: float,
    level: float,
    offset: float | None = None,
) -> dict[str, float]:
    """An answer (estimate, lower, upper) as it is, and its CRPS and interval score on the scale `offset`."""
    _, lower, upper, truth = to_scale(np.array([*answer, truth]), offset)
    scores = (*answer, crps(to_scale(draws, offset), truth), interval_score(lower, upper, truth, level))
    return dict(zip(NUMERIC_SCORES, map(float, scores), strict=True))


def score_categorical(probabilities: Mapping[str, float], truth: str) -> dict[str, float]:
    """Whether the likeliest level is the true one (a tie shares the credit), and the log loss."""
    highest = max(probabilities.values())
    likeliest = [level for level, probability in probabilities.items() if probability == highest]
    log_loss = np.log(1 / max(probabilities.get(truth, 0.0), SMALLEST_PROBABILITY))
    return {"correct": (truth in likeliest) / len(likeliest), "log_loss": float(log_loss)}


class Truths(NamedTuple):
    """A study's design as plain arrays. A table is too slow to look thousands of single values up in."""

    places: dict[str, int]  # of the runs
    columns: dict[str, np.ndarray]
    levels: dict[str, list[str]]
    log: dict[str, float]

    @classmethod
    def of(cls, study: Study) -> "Truths":
        places = {run: place for place, run in enumerate(study.design.index)}
        columns = {name: column.to_numpy() for name, column in study.design.items()}
        return cls(places, columns, study.levels, study.log)


class Scorer:
    """Scores the runs that one fold holds out, beside guessing from its `training` runs.

    An answer is on the scale that its own training runs chose. The whole study only sets the scale on which
    it is scored.
    """

    def __init__(self, truths: Truths, training: Study, names: Sequence[str], level: float) -> None:
        places = [truths.places[run] for run in training.design.index.to_numpy()]
        self.truths, self.level, scales = truths, level, training.log
        self.seen = {name: seen for name in names if len(seen := recorded(truths.columns[name][places]))}
        self.guesses: dict[str, Any] = {
            name: _shares(seen) if name in truths.levels else _guess(seen, level, scales.get(name))
            for name, seen in self.seen.items()
        }

    def __call__(self, run: str, posterior: Posterior | None) -> tuple[list[Row], list[Row]]:
        """Rows of scores and of levels' probabilities. Where there is no posterior, the guess stands in."""
        taught = {} if posterior is None else posterior._taught()
        details, probabilities = [], []
        for name, guessed in self.guesses.items():
            truth = self.truths.columns[name][self.truths.places[run]]
            if pd.isna(truth):
                continue
            row: Row = {"condition": name}
            inferred = posterior if name in taught else None
            if name in self.truths.levels:
                chances = guessed
                if inferred is not None:
                    draws = inferred.draws[name]
                    chances = dict(zip(draws.dtype.categories, level_shares(draws).tolist(), strict=True))
                own, guess = (score_categorical(each, truth) for each in (chances, guessed))
                probabilities += [
                    row | {"level": each, "probability": chances.get(each, 0.0), "truth": truth}
                    for each in self.truths.levels[name]
                ]
            else:
                offset = self.truths.log.get(name)
                guess = score_numeric(self.seen[name], guessed, truth, self.level, offset)
                own = guess if inferred is None else self._numeric(name, inferred, truth)
                row |= {"truth": truth, "log_offset": np.nan if offset is None else offset}
            beside = {f"{BASELINE}_{score}": value for score, value in guess.items()}
            details.append(row | own | beside | {"learned": name in taught and taught[name][2]})
        return details, probabilities

    def _numeric(self, name: str, posterior: Posterior, truth: float) -> dict[str, float]:
        draws = np.sort(recorded(posterior.draws[name]))
        offset, own = self.truths.log.get(name), posterior.log.get(name)
        least = covered_from(draws, truth, own)
        if offset is not None and own is None:
            # A fold that chose a linear scale can answer 0 or less, which has no logarithm.
            draws = np.maximum(draws, np.nanmin(self.truths.columns[name]) / 10)
        answer = estimate_and_interval(draws, self.level, own)
        return score_numeric(draws, answer, truth, self.level, offset) | {"covered_from": least}


def covered_from(ordered: np.ndarray, truth: float, offset: float | None) -> float:
    """The least of `LEVELS` whose interval holds the truth, or 1 if none does. The draws are in order."""
    ordered = thinned(ordered, MOST_DRAWS)
    scaled = to_scale(ordered, offset)
    for level in LEVELS:
        first, last = shortest_stretch(scaled, level)
        if ordered[first] <= truth <= ordered[last]:
            return level
    return 1.0


def _shares(levels: np.ndarray) -> dict[str, float]:
    return {level: count / len(levels) for level, count in Counter(levels).items()}


def _guess(values: np.ndarray, level: float, offset: float | None) -> np.ndarray:
    """Weibull's quantiles cover a new run at the stated rate, as the shortest interval would not."""
    ranks = np.arange(1, len(values) + 1) / (len(values) + 1)
    lower, upper = np.interp([(1 - level) / 2, (1 + level) / 2], ranks, np.sort(values))
    mean = from_scale(to_scale(values, offset).mean(), offset)
    return np.array([min(max(mean, lower), upper), lower, upper])


def on_their_scales(details: pd.DataFrame) -> pd.DataFrame:
    """`details` with the truths, estimates and intervals of conditions on a log scale as logarithms."""
    if "log_offset" not in details or not (logged := details["log_offset"].notna()).any():
        return details
    columns = ["truth", *(start + name for start in ("", f"{BASELINE}_") for name in NUMERIC_SCORES[:3])]
    scaled = details.copy()
    scaled.loc[logged, columns] = to_scale(
        details.loc[logged, columns], details.loc[logged, ["log_offset"]].to_numpy()
    )
    return scaled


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
        for key, runs in on_their_scales(details).groupby(keys, sort=False)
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


def cllr(log10_ratios: np.ndarray, same: np.ndarray) -> float:
    """The mean of log2(1 + 1 / ratio) where the claim is true and of log2(1 + ratio) where it is false.

    0 is perfect, and ratios that are always 1 score 1 (Brümmer and du Preez 2006).

    >>> cllr(np.zeros(2), np.array([True, False]))
    1.0
    """
    if same.all() or not same.any():
        return np.nan
    costs = np.logaddexp2(0, np.where(same, -1, 1) * log10_ratios * np.log2(10))
    return float(costs[same].mean() + costs[~same].mean()) / 2


def ratio_scores(ratios: pd.DataFrame) -> pd.DataFrame:
    """A row for each method and question, from rows like those of `Evaluation.ratios`."""
    keys, rows = keys_of(ratios, "method", "question"), []
    for key, cases in ratios.groupby(keys, sort=False):
        values, same = cases["log10_ratio"], cases["same"].astype(bool)
        shares = (values[same] < 0).mean(), (values[~same] > 0).mean(), (values[~same] > STRONG).mean()
        rows.append((*key, cllr(values.to_numpy(), same.to_numpy()), *shares, same.sum(), (~same).sum()))
    scores = ["cllr", "true_under_1", "false_over_1", "false_over_100", "true_cases", "false_cases"]
    return pd.DataFrame(rows, columns=[*keys, *scores])
