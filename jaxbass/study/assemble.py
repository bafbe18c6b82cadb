"""A study from files: one table, or a design sheet and the particle files of its runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, as_list, folded, listing, tidy
from jaxbass.io.cells import as_labels, as_numbers, with_tidy_names
from jaxbass.io.locate import PathLike, Source, list_files, stem
from jaxbass.io.reading import read_table
from jaxbass.io.several_files import concatenated, read_tables
from jaxbass.study.design import RunRows, read_condition
from jaxbass.study.features import Curves
from jaxbass.study.matching import RunNames, runs_by_path
from jaxbass.study.study import Study

Tables = dict[Path, pd.DataFrame]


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
) -> Study:
    """Read a study from one table, or from a design sheet and particle files.

    Args:
        source: a file, a folder, a glob, or a list of these.
        design: a table with a row a run. A particle file is joined to it by its own `run` column, or else by
            the name of the file or of a folder above it. Every run and every file must find a match.

    The other arguments are those of `Study`.

    >>> import jaxbass, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name, rows in jaxbass.simulate(runs=20, particles=10).groupby("run"):
    ...         rows[["area", "solidity"]].to_csv(f"{folder}/{name}.csv")
    ...     sheet = jaxbass.simulate(runs=20, particles=1)
    ...     read_study(folder, design=sheet, conditions=["feed", "x1"])
    <Study: 20 runs, 200 particles (10 a run), 2 conditions, 2 features>
    """
    enforce("conditions", len(as_list(conditions)), "The study")
    sheet_file = None if design is None or isinstance(design, pd.DataFrame) else Path(design)
    as_typed = [run, *as_list(categorical)]
    sheet = design if sheet_file is None else read_table(sheet_file, text=as_typed)
    files = list_files(source, without=sheet_file)
    tables = read_tables(files, text=as_typed)
    if isinstance(sheet, pd.DataFrame):
        table = _joined(tables, sheet, run, as_list(conditions), str(sheet_file or "The design sheet"))
    else:
        table = concatenated(
            _with_runs(tables, run, {file: stem(file.name) for file in files} if files[1:] else {})
        )
    try:
        study = Study(table, run, conditions, features, categorical, curves, outlines)
    except InputError as error:
        clues = [note for note in table.attrs["notes"] if "read as missing" in note][:2]
        where = listing(filter(None, [sheet_file, *files]), 2)
        raise InputError(" ".join([f"{where}: {error}", *clues])) from None
    study.sources = [sheet_file, *files] if sheet_file else files
    return study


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
    if runs.sizes.max() > 1:
        # A run listed twice, as it is with a row for each image, must have the same conditions each time.
        return pd.DataFrame(
            {name: read_condition(sheet[name], runs, False) for name in given}, index=runs.names
        )
    return sheet.iloc[runs.rows][list(dict.fromkeys(given))].set_axis(runs.names)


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
