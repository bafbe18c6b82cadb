"""An emulator's scores on its own training runs, each held out in turn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr

from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.scores import DETAILS, Scorer, Truths, metrics_of
from jaxbass.study.study import Study

FOLDS, MOST_RUNS = 4, 40
FEWEST_RUNS = 8  # each fold then trains on six
RECORD_LEVEL = 0.9  # misses are twice as common as at 0.95, so that fewer runs show too many
FALSE_ALARMS = 0.01  # the share of studies in which honest intervals would be called too narrow
WORSE_THAN_GUESSING = 2.0  # the ratio of log losses: it takes confident mistakes, and not just no signal

# From each fold's training study and held-out runs, to those runs' posteriors; None where it learns nothing.
Infer = Callable[[Sequence[Study], Sequence[list[str]]], Sequence[Posterior | None]]


class TrackRecord(NamedTuple):
    """Held-out scores, and a warning for each condition on which they are bad."""

    metrics: pd.DataFrame
    warnings: dict[str, str]


def measure(study: Study, method: str, seed: int, infer: Infer) -> TrackRecord | None:
    """Hold out up to `MOST_RUNS` random runs in a few folds, and score what `infer` makes of them."""
    runs = list(study.design.index)
    if len(runs) < FEWEST_RUNS:
        return None
    chosen = [runs[i] for i in np.random.default_rng(seed).permutation(len(runs))[:MOST_RUNS]]
    folds = [chosen[start::FOLDS] for start in range(FOLDS)]
    trainings = [study.subset(run for run in runs if run not in fold) for fold in folds]
    posteriors = iter(infer([training.varying() for training in trainings], folds))
    truths = Truths.of(study)
    scorers = [Scorer(truths, training, study.conditions, RECORD_LEVEL) for training in trainings]
    rows = [
        row | {"method": method}
        for score, fold in zip(scorers, folds, strict=True)
        for run in fold
        for row in score(run, next(posteriors))[0]
    ]
    rows.sort(key=lambda row: study.conditions.index(row["condition"]))
    details = pd.DataFrame(rows, columns=["method", "condition", *DETAILS])
    metrics = metrics_of(details)
    return TrackRecord(metrics, doubts(metrics, details["condition"].value_counts()))


def doubts(metrics: pd.DataFrame, scored: pd.Series) -> dict[str, str]:
    """A warning for each condition with a bad record, given how many runs were `scored` on each."""
    warnings = {}
    for row in metrics.itertuples():
        runs, start = scored[row.condition], f"This emulator has a bad record on {row.condition}:"
        if row.log_loss > WORSE_THAN_GUESSING * row.baseline_log_loss + 1 / runs:
            warnings[row.condition] = f"{start} on {runs} held-out runs it was too sure of wrong levels."
        elif pd.notna(row.coverage):
            held = round(row.coverage * runs)
            if bdtr(held, runs, RECORD_LEVEL) < FALSE_ALARMS / len(metrics):
                warnings[row.condition] = (
                    f"{start} its {RECORD_LEVEL:.0%} intervals held for only {held} of {runs} held-out runs."
                )
    return warnings
