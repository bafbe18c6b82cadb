"""Which runs are held out together, which ones train for them, and where their seeds come from."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, as_list, listing, match_name
from jaxbass.study.design import FEWEST_RUNS
from jaxbass.study.study import Study

Groups: TypeAlias = str | Sequence[str] | Mapping[str, Hashable] | pd.Series


@dataclass(frozen=True)
class Fold:
    held_out: tuple[str, ...]
    training: tuple[str, ...]


def derive_seed(seed: int, *names: str) -> int:
    """A seed that depends on names alone, so that no position, batch or machine can change it."""
    digest = hashlib.sha256(json.dumps([seed, *sorted(names)]).encode()).digest()
    return int.from_bytes(digest[:4], "big") >> 1


def group_runs(design: pd.DataFrame, groups: Groups | None, unused_columns: Iterable[str] = ()) -> pd.Series:
    """Each run's group, named after the group's alphabetically first run."""
    runs = design.index.to_series()
    if isinstance(groups, Mapping | pd.Series):
        keys = [_labels(runs, groups)]
    elif column := next(filter(None, map(Names(unused_columns).find, as_list(groups))), None):
        raise InputError(
            f"The study did not keep column {column!r}, so it cannot group runs. Name it as a condition, "
            f"or pass groups=table.set_index({design.index.name!r})[{column!r}]."
        )
    else:
        keys = [design[match_name(name, design.columns, "condition")] for name in as_list(groups)]
    return runs.groupby(keys, sort=False, dropna=False).transform("min") if keys else runs


def _labels(runs: pd.Series, groups: Mapping[str, Hashable] | pd.Series) -> pd.Series:
    names = Names(runs)
    labels: dict[str | None, Hashable] = {}
    for name, label in groups.items():
        run = names.find(name)
        if run is not None and not pd.isna(label) and labels.setdefault(run, label) != label:
            raise InputError(f"groups puts run {run!r} in both {labels[run]!r} and {label!r}.")
    if missing := [run for run in runs if run not in labels]:
        raise InputError(f"groups must give every run a group, and gives none to {listing(missing)}.")
    return runs.map(labels.get)


def make_folds(
    design: pd.DataFrame,
    groups: pd.Series,
    by: str | None,
    count: int | None,
    seed: int,
    fewest: int = FEWEST_RUNS,
) -> list[Fold]:
    """One fold a group, or `count` folds of whole groups; with `by`, that within each of its levels."""
    if count is not None and count > groups.nunique():
        raise InputError(f"folds={count} is more than the study's {groups.nunique()} runs or groups of runs.")
    if by is not None and design[by].isna().any():
        raise InputError(f"by cannot be {by}, which is blank for some runs.")
    folds = []
    for level, members in [(None, groups)] if by is None else groups.groupby(design[by], sort=False):
        labels = members if count is None else members.map(_deal(members, count, seed))
        runs, (codes, distinct) = labels.index.to_numpy(), labels.factorize()
        for code in range(len(distinct)):
            fold = Fold(tuple(runs[codes == code]), tuple(runs[codes != code]))
            if len(fold.training) < fewest:
                where = "the study" if by is None else f"{by} = {level}"
                raise InputError(
                    f"Too few runs: {where} has {len(members)}, and holding out {len(fold.held_out)} "
                    f"leaves {len(fold.training)} to train on; at least {fewest} are needed."
                )
            folds.append(fold)
    return folds


def _deal(groups: pd.Series, count: int, seed: int) -> dict[str, int]:
    """Each group's fold: largest groups first, in seeded order, each to the fold with fewest runs."""
    sizes = groups.value_counts()
    filled = [0] * count
    dealt = {}
    for group in sorted(sizes.index, key=lambda group: (-sizes[group], derive_seed(seed, group))):
        dealt[group] = filled.index(min(filled))
        filled[dealt[group]] += sizes[group]
    return dealt


def gaps_in_training(study: Study, folds: Sequence[Fold], by: str | None) -> list[str]:
    """Notes on the runs whose training runs could not teach a condition, or the run's level of it."""
    notes = []
    for name, column in study.design.drop(columns=as_list(by)).items():
        values = column.dropna().to_dict()
        constant: list[str] = []
        unseen: list[str] = []
        for fold in folds:
            seen = {values[run] for run in fold.training if run in values}
            if len(seen) == 1:
                constant += fold.held_out
            elif name in study.categorical:
                unseen += [run for run in fold.held_out if run in values and values[run] not in seen]
        if constant:
            notes.append(
                f"{name} has one value in all the training runs for {listing(constant, 4)}. "
                "Where it is unknown, that value is the prediction."
            )
        if unseen:
            notes.append(
                f"No training run has the {name} of {listing(unseen, 4)}. "
                "If unknown, that level gets probability 0; if known, it goes unused."
            )
    return notes
