"""A study from files: one table, or a design sheet and the particle files of its runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, as_list, folded, listing, tidy
from jaxbass.io.cells import as_labels, as_numbers, as_quantity, with_tidy_names
from jaxbass.io.feature_files import Tables
from jaxbass.io.locate import PathLike, Source, list_files, stem
from jaxbass.io.reading import check_sheets, read_file
from jaxbass.io.several_files import concatenated, read_tables
from jaxbass.study.design import RunRows, read_condition
from jaxbass.study.features import Curves
from jaxbass.study.matching import RunNames, runs_by_path
from jaxbass.study.study import Study


def read_study(
    source: Source,
    *,
    design: PathLike | pd.DataFrame | None = None,
    run: str = "run",
    conditions: Sequence[str],
    features: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    curves: Curves = None,
    outlines: Curves = None,
    log: str | Sequence[str] | None = None,
    ordered: Mapping[str, Sequence[str]] | None = None,
    image: str | Literal[False] | None = None,
    sheet: str | Sequence[str] | None = None,
) -> Study:
    """Read a study from one table, or from a design sheet and particle files.

    Args:
        source: a file, a folder, a glob, or a list of these.
        design: a table with a row a run. A particle file is joined to it by its own `run` column, or else by
            the name of the file or of a folder above it. Every run and every file must find a match.
        sheet: the sheet to read in workbooks that hold several tables. It applies to each workbook that has a
            sheet of that name, be it the design or a particle file. Give a list if they need different names.
            If one workbook is both `source` and `design`, the design's sheet comes first in the list.
        run, conditions, features, categorical, curves, outlines, log, ordered, image: as for `Study`.

    Returns:
        The checked study. Its `sources` are the files that were read.

    Raises:
        InputError: if a file cannot be read, or the files make no usable study.

    >>> import jaxbass, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name, rows in jaxbass.simulate(runs=20, particles=10).groupby("run"):
    ...         rows[["area", "solidity"]].to_csv(f"{folder}/{name}.csv")
    ...     sheet = jaxbass.simulate(runs=20, particles=1)
    ...     read_study(folder, design=sheet, conditions=["feed", "x1"])
    <Study: 20 runs, 200 particles (10 a run), 2 conditions, 2 features>
    """
    enforce("conditions", len(as_list(conditions)), "The study")
    design_file = None if design is None or isinstance(design, pd.DataFrame) else Path(design)
    as_typed, sheets = [run, *as_list(categorical), *(ordered or {})], as_list(sheet)
    if design_file:
        design = read_file(design_file, as_typed, sheets, needed=[run, *as_list(conditions)])
    one_workbook = (
        len(sheets) > 1 and design_file and all(map(design_file.expanduser().samefile, list_files(source)))
    )
    files = list_files(source, without=None if one_workbook else design_file)
    sources = [design_file, *files] if design_file and not one_workbook else files
    tables = read_tables(files, as_typed, sheets[1:] if one_workbook else sheets)
    designs = [design] if isinstance(design, pd.DataFrame) else []
    check_sheets([*designs, *tables.values()], sheets, listing(sources, 2))
    if isinstance(design, pd.DataFrame):
        table = _joined(tables, design, run, as_list(conditions), str(design_file or "The design sheet"))
    else:
        names = {file: _run_name(file) for file in tables} if len(tables) > 1 else {}
        table = concatenated(_with_runs(tables, run, names))
    try:
        study = Study(table, run, conditions, features, categorical, curves, outlines, log, ordered, image)
    except InputError as error:
        clues = [note for note in table.attrs["notes"] if "read as missing" in note or "mixed units" in note][
            :2
        ]
        raise InputError(" ".join([f"{listing(sources, 2)}: {error}", *clues])) from None
    study.sources = sources
    return study


def _run_name(file: Path) -> str:
    """A file's name without its suffix. A set of feature files such as R1_*.csv gives R1, or its folder."""
    name = stem(file.name)
    return (name.replace("*", "").strip("_- ") or file.parent.name) if "*" in name else name


def _lacking_runs(tables: Tables, run: str) -> list[Path]:
    return [file for file, table in tables.items() if Names(table.columns).find(run) is None]


def _with_runs(tables: Tables, run: str, named: dict[Path, str]) -> Tables:
    """The tables, with a run column from `named` in those that have none."""
    lacking = set(_lacking_runs(tables, run)) & set(named)
    return {
        file: table.assign(**{run: named[file]}) if file in lacking else table
        for file, table in tables.items()
    }


def _joined(tables: Tables, sheet: pd.DataFrame, run: str, conditions: list[str], where: str) -> pd.DataFrame:
    """All particles, each with its run's name and conditions as the design sheet has them."""
    try:
        design = _design(sheet, run, conditions, Names(name for table in tables.values() for name in table))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    runs, lacking = RunNames(list(design.index)), _lacking_runs(tables, run)
    named = runs_by_path(lacking, runs) if lacking else {}
    strays = [file for file in lacking if file not in named]
    table = concatenated(_with_runs(tables, run, named | dict.fromkeys(strays, "")))
    column = Names(table.columns).match(run, "run column")
    codes, labels = as_labels(table[column])
    found = [runs.find(label) for label in labels]
    strangers = [label for label, match in zip(labels, found, strict=True) if match is None]
    _refuse_unmatched(where, list(design.index.difference(found, sort=False)), strays, strangers)
    rows = design.reindex([*found, None]).reset_index(names=column).iloc[codes].set_axis(table.index)
    names = Names(table.columns)
    shared = {name: twin for name in design.columns if (twin := names.find(name))}
    for name, twin in shared.items():
        _refuse_disagreement(where, rows[column], rows[name], table[twin])
    joined = pd.concat([rows, table.drop(columns=[column, *shared.values()])], axis=1)
    joined.attrs["notes"] = sheet.attrs.get("notes", []) + table.attrs["notes"]
    joined.attrs["file_rows"] = table.attrs["file_rows"]
    joined.attrs["units"] = table.attrs["units"] | {
        name: unit for name, unit in sheet.attrs.get("units", {}).items() if name in design
    }
    return joined


def _design(sheet: pd.DataFrame, run: str, conditions: list[str], elsewhere: Names) -> pd.DataFrame:
    """The conditions that the sheet gives, a row a run. The others must be columns of the particle files."""
    sheet = with_tidy_names(sheet.reset_index(drop=run not in sheet.index.names), "It")
    names = Names(sheet.columns)
    runs = RunRows.of(sheet, names.match(run, "run column"))
    given = [
        names.match(name, "condition column")
        for name in conditions
        if names.find(name) or not elsewhere.find(name)
    ]
    if runs.sizes.max() == 1:
        return sheet.iloc[runs.rows][list(dict.fromkeys(given))].set_axis(runs.names)
    # A run listed twice, as it is with a row for each image, must have the same conditions each time.
    for name in given:
        read_condition(sheet[name], runs, categorical=bool(as_quantity(sheet[name]).fault))
    rows = sheet.iloc[runs.rows][list(dict.fromkeys(given))]
    return rows.groupby(np.repeat(np.arange(len(runs.names)), runs.sizes)).first().set_axis(runs.names)


def _refuse_unmatched(where: str, idle: list[str], strays: list[Path], strangers: list[str]) -> None:
    problems: dict[str, list] = {
        "Runs in the sheet with no particles": idle,
        "Files that match no run": strays,
        "Runs in the particle files but not in the sheet": strangers,
    }
    if found := [f"{kind}: {listing(names, 30)}." for kind, names in problems.items() if names]:
        advice = "Correct the names, or take these out."
        raise InputError(" ".join([f"{where} and the particle files do not match.", *found, advice]))


def _refuse_disagreement(where: str, runs: pd.Series, planned: pd.Series, recorded: pd.Series) -> None:
    pairs = (
        pd.concat([runs, planned, recorded], axis=1, keys=["run", "sheet", "file"]).dropna().drop_duplicates()
    )
    close = np.isclose(as_numbers(pairs["sheet"]), as_numbers(pairs["file"]), rtol=1e-9, atol=0)
    for run, in_sheet, in_file in pairs[~close].itertuples(index=False):
        if folded(in_sheet) != folded(in_file):
            raise InputError(
                f"{where} gives {planned.name!r} as {tidy(in_sheet)} for run {run}, but that run's "
                f"particles have {tidy(in_file)}. Correct one, or rename one if they are different things."
            )
