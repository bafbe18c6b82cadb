"""From the trials' rows to small tables of scores. These hold no run's conditions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

import jaxbass

Tables = dict[str, pd.DataFrame]

_KEPT = ["rmse", "rmse_over_sd", "coverage", "width", "width_over_sd", "crps", "accuracy"]


def scores(rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    """A row for each value of `by`, seed, method and condition, beside the scores of guessing the mean."""
    tables = []
    for labels, part in _parts(rows, [*by, "seed"]):
        table = _evaluation(part).metrics
        sd = table["condition"].map(part.groupby("condition")["truth"].std())
        table = table.assign(**labels, width_over_sd=table["width"] / sd)
        tables.append(table.assign(baseline_width_over_sd=table["baseline_width"] / sd))
    columns = [*by, "seed", "method", "condition", *_KEPT, *(f"baseline_{name}" for name in _KEPT)]
    return pd.concat(tables, ignore_index=True)[columns].dropna(axis=1, how="all")


def differences(rows: pd.DataFrame, pairs: Iterable[tuple[str, str]], *by: str) -> pd.DataFrame:
    """Each pair's difference in RMSE over SD on the same runs, with a 95% bootstrap interval.

    The runs of all seeds are pooled. The first of a pair is clearly better where `upper` is below zero.
    """
    seed = rows["seed"].astype(str) + "/"
    rows, pairs = rows.assign(run=seed + rows["run"], group=seed + rows["group"]), list(pairs)
    tables = []
    for labels, part in _parts(rows, by):
        result = _evaluation(part)
        for first, second in pairs:
            table = result.compare(first, second).drop(columns=["first", "second"])
            tables.append(pd.DataFrame(labels | {"first": first, "second": second}, table.index).join(table))
    return pd.concat(tables, ignore_index=True)


def _parts(rows: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, part in rows.groupby(list(by), sort=False) if by else [((), rows)]:
        yield dict(zip(by, values, strict=True)), part


def _evaluation(rows: pd.DataFrame) -> "jaxbass.Evaluation":
    return jaxbass.Evaluation.of(rows, pd.DataFrame(), pd.DataFrame(), {}, [])
