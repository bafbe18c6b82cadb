"""Saying what was understood of a study."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from jaxbass.basics.names import counted, listing
from jaxbass.study.conditions.ties import Blank, Sum


class Described(Protocol):
    """The attributes of a `Study` that its descriptions use."""

    sources: list[Path]
    design: pd.DataFrame
    particles: list[np.ndarray]
    image: str | None
    images: list[np.ndarray] | None
    blanks: dict[str, Blank]
    ordered: dict[str, list[str]]
    conditions: list[str]
    categorical: list[str]
    features: list[str]
    curves: dict[str, list[str]]
    outlines: dict[str, list[str]]
    units: dict[str, str]
    left_out: dict[str, str]
    remarks: list[str]

    @property
    def levels(self) -> dict[str, list[str]]: ...

    @property
    def log(self) -> dict[str, float]: ...

    @property
    def sums(self) -> list[Sum]: ...

    @property
    def weaknesses(self) -> list[str]: ...

    @property
    def notes(self) -> list[str]: ...


def headline(study: Described) -> str:
    """The study's size, in one line."""
    sizes = [len(run) for run in study.particles]
    each = f"{min(sizes):,}" + (f" to {max(sizes):,}" if max(sizes) > min(sizes) else "")
    return (
        f"{counted(len(sizes), 'run')}, {counted(sum(sizes), 'particle')} ({each} a run), "
        f"{counted(len(study.conditions), 'condition')}, {counted(len(study.features), 'feature')}"
    )


def brief_account(study: Described) -> str:
    """The size, the features used, and what was left out."""
    scales = [f"On a log scale: {listing(study.log, 40)}"] if study.log else []
    features = f"Features: {listing(_feature_names(study), 40)}"
    return "\n".join([headline(study), *scales, features, *_images(study), *study.notes])


def full_account(study: Described) -> str:
    """All that `jaxbass inspect` prints."""
    sections = {
        "Files": _wrapped(listing(study.sources, 5)),
        "Runs": _wrapped(listing(study.design.index, 100)) + _images(study),
        "Conditions": list(_conditions(study)),
        "Weaknesses of the design": [line for each in study.weaknesses for line in _wrapped(each)],
        "Features used": _wrapped(listing(_feature_names(study), 1000)),
        "Columns left out": [
            line for group in left_out_groups(study.left_out, 200) for line in _wrapped(group)
        ],
        "Notes": [line for note in study.remarks for line in _wrapped(note)],
    }
    blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([headline(study), *blocks])


def left_out_groups(left_out: dict[str, str], most: int) -> list[str]:
    """'X, Y (position)' for each reason."""
    groups: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        groups.setdefault(reason, []).append(name or "the unnamed column")
    return [f"{listing(names, most)} ({reason})" for reason, names in groups.items()]


def _conditions(study: Described) -> Iterator[str]:
    width = max(map(len, study.conditions))
    log = study.log
    for name, values in study.design.items():
        if name in study.categorical:
            levels = (f"{level} ({counted(np.sum(values == level), 'run')})" for level in study.levels[name])
            line = f"{'ordered' if name in study.ordered else 'categorical'}: {', '.join(levels)}"
        else:
            span = f"{values.min():g} to {values.max():g} {study.units.get(name, '')}".strip()
            line = f"{span}, {counted(values.nunique(), 'value')}{', on a log scale' * (name in log)}"
        if blank := study.blanks.get(name):
            line += f"; does not apply where {blank.switch} is {' or '.join(blank.levels)}"
        yield f"{name:{width}}  {line}"
    yield from (f"{' + '.join(parts)} = {total:g} in every run" for parts, total in study.sums)


def _images(study: Described) -> list[str]:
    if study.images is None:
        return []
    source = "one a file" if study.image is None else f"by column {study.image!r}"
    return [f"Images: {sum(run.max() + 1 for run in study.images):,}, {source}"]


def _feature_names(study: Described) -> list[str]:
    kinds = {"curve": study.curves, "outline": study.outlines}
    points = {point for curves in kinds.values() for columns in curves.values() for point in columns}
    labels = {name: f"{name} ({unit})" for name, unit in study.units.items()}
    return [labels.get(name, name) for name in study.features if name not in points] + [
        f"{name} ({kind} of {len(columns)} points)" for kind in kinds for name, columns in kinds[kind].items()
    ]


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 100, break_long_words=False, break_on_hyphens=False)
