"""Reading a sample, and checking it against the features of a study."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, as_list, counted, folded, listing
from jaxbass.io.cells import as_labels, as_quantity, with_tidy_names
from jaxbass.io.feature_files import Tables
from jaxbass.io.locate import list_files
from jaxbass.io.reading import check_sheets
from jaxbass.io.several_files import concatenated, read_tables
from jaxbass.io.values.quantities import Quantity
from jaxbass.study.bookkeeping import words
from jaxbass.study.features import complete_rows, kept_rows
from jaxbass.study.images import FEWEST_PARTICLES_AN_IMAGE, image_codes, image_column, renumbered
from jaxbass.study.study import Study

_GUIDE_PARTICLES = 4000
_ENOUGH_FOR_A_MEDIAN = 20
_LIKE_SPELLING = 0.75  # difflib's ratio, which two swapped letters in a name of four still reach
_SAMPLE_LABEL = re.compile(
    "(metadata )?(sample|specimen|batch|lot|exhibit|material|replicate)"
    "( ?(id|name|label|code|number|no|nr|#))?"
)
# These may also number the particles, so they count only if they hold text that groups the rows.
_OTHER_LABEL = re.compile("id|name|label|source|(source )?file ?(name)?")


class Parts(NamedTuple):
    """A division of a sample's particles into what may be different materials."""

    column: str | None  # the column of labels, or None for a division into files
    names: list[str]
    codes: np.ndarray  # [particle]: its place in `names`, or -1 if it has no label


class Sample(NamedTuple):
    """A checked sample."""

    particles: np.ndarray  # [particle, feature]: finite, but NaN throughout for a feature that it lacks
    images: np.ndarray | None = None  # each particle's image as a number from 0, if they are grouped
    divisions: tuple[Parts, ...] = ()
    instrument: Any = None  # how to correct its readings, if a reference sample showed that

    def rows(self, kept: np.ndarray) -> "Sample":
        """The particles at these places."""
        images = None if self.images is None else renumbered(self.images[kept])
        return Sample(self.particles[kept], images, instrument=self.instrument)


def run_as_sample(study: Study, run: str) -> Sample:
    """One run of a study."""
    place = study.design.index.get_loc(run)
    return Sample(study.particles[place], None if study.images is None else study.images[place])


@dataclass(frozen=True)
class FeatureGuide:
    """What a sample is checked against: a study's features, their units and the size of their values.

    Sizes are absolute values. A median size far from the study's shows that a sample is in other units.
    """

    features: list[str]
    typical: np.ndarray  # [feature]: the median size
    usual: np.ndarray  # [2, feature]: the lowest and highest median size of a sample with many particles
    possible: np.ndarray  # [2, feature]: the same for a sample with few particles
    run: str = "run"  # the study's name for the column of runs
    units: dict[str, str] = field(default_factory=dict)  # of the features that have one
    image: str | None = None  # the study's column of images

    @classmethod
    def of(
        cls,
        particles: Sequence[np.ndarray],
        features: Sequence[str],
        run: str = "run",
        units: Mapping[str, str] | None = None,
        image: str | None = None,
    ) -> "FeatureGuide":
        """The guide to a study, from its attributes of the same names."""
        # A guide is made for every fold, so it looks at an even share of each run and not at all particles.
        share = max(_ENOUGH_FOR_A_MEDIAN, _GUIDE_PARTICLES // len(particles))
        runs = [rows[np.linspace(0, len(rows) - 1, min(len(rows), share)).astype(int)] for rows in particles]
        pooled, centres = np.concatenate(runs), np.array([_sizes(rows, [0.5])[0] for rows in runs])
        least, low, typical, high, most = _sizes(pooled, [0, 0.02, 0.5, 0.98, 1])
        # The more a feature varies, the further a rare particle or an odd run can lie beyond those seen.
        reach = np.sqrt(high / low)
        usual = [
            np.fmin(low / 2, np.fmin.reduce(centres) / 5),
            np.fmax(high * 2, np.fmax.reduce(centres) * 5),
        ]
        near_zero = (pooled <= 0).any(axis=0) & (pooled >= 0).any(axis=0)
        possible = [np.where(near_zero, 0, least / 5 / reach), most * 5 * reach]
        return cls(
            list(features),
            typical,
            np.array(usual if len(pooled) > len(runs) else possible),
            np.array(possible),
            run,
            {name: unit for name, unit in (units or {}).items() if name in features},
            image,
        )


def _sizes(values: np.ndarray, shares: list[float]) -> np.ndarray:
    """Quantiles [share, feature] of the absolute values that are not zero; NaN where all are."""
    ordered = np.sort(np.where(values == 0, np.nan, np.abs(values)), axis=0)
    last = np.maximum(np.count_nonzero(values, axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(int), axis=0)


def read_sample(
    sample: Any,
    guide: FeatureGuide,
    *,
    check_units: bool = True,
    sheet: str | Sequence[str] | None = None,
    may_lack: bool = False,
) -> tuple[Sample, list[str]]:
    """A checked sample, and notes on what was left out.

    `sample` is a DataFrame, one particle as a Series or dict, an array with the features in the guide's
    order, or a path, folder, glob or list of paths. `sheet` chooses among the tables of a workbook.
    If it `may_lack` features, those that have no column, or a wholly blank one, become NaN.

    >>> guide = FeatureGuide.of([np.array([[1.0, 20.0], [2.0, 30.0]])], ["area", "shade"])
    >>> read_sample({"Shade": 25, "Area": 1.5}, guide)[0].particles
    array([[ 1.5, 25. ]])
    """
    table = _as_table(sample, guide.features, as_list(sheet))
    if not len(table):
        raise InputError("The sample has no particles.")
    _refuse_several_runs(table, guide.run)
    found = _feature_columns(table, guide.features)
    others = table.columns.difference(list(found.values()), sort=False)
    if may_lack:
        found = {name: column for name, column in found.items() if table[column].notna().any()}
    lacking = [name for name in guide.features if name not in found]
    absence = _absence(lacking, list(others), may_lack and bool(found))
    quantities = {name: _feature(table, column, guide.units.get(name, "")) for name, column in found.items()}
    columns = {name: quantity.values for name, quantity in quantities.items()}
    complete, notes = complete_rows(columns)
    if not complete.any():
        raise InputError(f"No particle of the sample has a number for every feature: {notes[0]}")
    particles = kept_rows(columns, complete)
    if lacking:
        particles = pd.DataFrame(particles, columns=list(found)).reindex(columns=guide.features).to_numpy()
    if check_units:
        _refuse_other_units(particles, guide)
    limits = [note for name, quantity in quantities.items() for note in quantity.limit_notes(name)]
    named = Names(table.columns).find(guide.image) if guide.image else None
    codes = image_codes(table, named or image_column(table, others))
    images = None if codes is None else renumbered(codes[complete])
    divisions = tuple(parts._replace(codes=parts.codes[complete]) for parts in _divisions(table, others))
    return Sample(particles, images, divisions), [*table.attrs.get("notes", []), *absence, *limits, *notes]


def lacks(where: str, features: list[str]) -> str:
    return f"{where} lacks {counted(len(features), 'feature')} of the study: {listing(map(repr, features))}."


def _absence(lacking: list[str], spare: list[str], allowed: bool) -> list[str]:
    """A note on the features that a sample lacks. One that seems only to be misspelt is refused."""
    if not lacking:
        return []
    start = lacks("The sample", lacking)
    others = f" Its other columns are {listing(map(repr, spare), 12)}." if spare else ""
    if not allowed:
        raise InputError(start + others)
    spellings = {folded(column): column for column in spare}
    for name in lacking[:100]:  # each is compared with every spare column
        longer = [key for key in spellings if re.match(rf"{re.escape(folded(name))}[\W_]", key)]
        if near := difflib.get_close_matches(folded(name), spellings, 1, _LIKE_SPELLING) or longer:
            raise InputError(
                f"{start} Is its column {spellings[near[0]]!r} meant to be {name!r}? If so, rename it. If "
                "not, remove it, and the sample will be calibrated from its other features."
            )
    return [f"{start} It is calibrated from the rest.{others}"]


def _divisions(table: pd.DataFrame, candidates: Sequence[str]) -> list[Parts]:
    """By each column that is named like a label of samples, and by file."""
    divisions = []
    for column in candidates:
        certain = _SAMPLE_LABEL.fullmatch(words(column))
        if certain or (_OTHER_LABEL.fullmatch(words(column)) and table[column].dtype.kind == "O"):
            codes, labels = as_labels(table[column])
            if certain or FEWEST_PARTICLES_AN_IMAGE * len(labels) <= len(table):
                divisions.append(Parts(column, labels, codes))
    if "file_names" in table.attrs and (files := image_codes(table, None)) is not None:
        divisions.append(Parts(None, table.attrs["file_names"], files))
    return [parts for parts in divisions if len(parts.names) > 1]


def as_paths(source: Any) -> list[str | os.PathLike[str]]:
    """The paths, if `source` is one or a list of them, and otherwise none."""
    paths = source if isinstance(source, list | tuple) else [source]
    return list(paths) if all(isinstance(path, str | os.PathLike) for path in paths) else []


def joined_files(tables: Tables, features: list[str]) -> pd.DataFrame:
    """The files of one sample as one table, provided that they have the same features."""
    filled = {str(file): table for file, table in tables.items() if len(table)}
    found = {file: _feature_columns(table, features) for file, table in filled.items()}
    anywhere = set().union(*found.values())
    for file, own in found.items():
        if lacking := [name for name in features if name in anywhere and name not in own]:
            raise InputError(f"{lacks(file, lacking)} The sample's other files do not.")
    whole = concatenated(tables)
    whole.attrs["file_names"] = list(filled)
    return whole


def _feature(table: pd.DataFrame, column: str, unit: str) -> Quantity:
    """A column's numbers, provided that any unit it states is the study's `unit`."""
    quantity = as_quantity(table[column], unit)
    quantity = replace(quantity, unit=quantity.unit or table.attrs.get("units", {}).get(column, ""))
    return (quantity.in_unit(unit) if unit else quantity).checked(f"The sample's column {column!r}")


def _as_table(sample: Any, features: list[str], sheets: list[str]) -> pd.DataFrame:
    if paths := as_paths(sample):
        tables = read_tables(list_files(paths), sheets=sheets)
        check_sheets(tables.values(), sheets, listing(tables, 2))
        return joined_files(tables, features)
    if isinstance(sample, pd.Series) and len(features) == 1 and not Names(sample.index).find(features[0]):
        sample = sample.to_frame(sample.name or features[0])  # a column of particles, not one particle
    try:
        if isinstance(sample, pd.Series | Mapping):
            sample = pd.DataFrame({name: np.atleast_1d(value) for name, value in sample.items()})
        if not isinstance(sample, pd.DataFrame):
            sample = _from_array(np.asarray(sample, dtype=np.float64), features)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The sample must be a table, an array [particle, feature] or files: {error}."
        ) from None
    return with_tidy_names(sample, "The sample")


def _from_array(values: np.ndarray, features: list[str]) -> pd.DataFrame:
    table = values.reshape((-1, 1) if len(features) == 1 else (1, -1)) if values.ndim < 2 else values
    if table.shape[1:] != (len(features),):
        raise ValueError(f"its shape is {values.shape}, and the features are {listing(features)}")
    return pd.DataFrame(table, columns=features)


def _feature_columns(table: pd.DataFrame, features: list[str]) -> dict[str, str]:
    """The column of each feature that has one."""
    names = Names(table.columns)
    # Where the study has both T and t, one column cannot stand for the two.
    return {
        name: column
        for name in features
        if (column := names.find(name)) and (column == name or column not in features)
    }


def _refuse_other_units(particles: np.ndarray, guide: FeatureGuide) -> None:
    (size,) = _sizes(particles, [0.5])
    many = np.count_nonzero(particles, axis=0) >= _ENOUGH_FOR_A_MEDIAN
    low, high = np.where(many, guide.usual, guide.possible)
    odd = [
        f"{guide.features[at]!r} is about {size[at]:.3g} here and {guide.typical[at]:.3g} in the study"
        for at in np.flatnonzero((size < low) | (size > high))
    ]
    if odd:
        raise InputError(
            f"The sample seems to be in other units than the study: {listing(odd, 4)}. Convert it to the "
            "study's units. If they are the same, it lies too far outside the study to be calibrated."
        )


def _refuse_several_runs(table: pd.DataFrame, run: str) -> None:
    """Several runs calibrated as one sample would give a confident answer that is true of none of them."""
    names = Names(table.columns)
    column = names.find(run) or names.find("run")
    if column and len(runs := as_labels(table[column])[1]) > 1:
        raise InputError(
            f"The sample mixes runs {listing(runs, 4)}. Calibrate each apart, with --each (in Python, "
            f"calibrate_each) or, if they are one material, leave out the column {column!r}."
        )
