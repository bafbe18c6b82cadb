"""Finding the separate samples in a table, a collection or a set of files."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, counted, folded, listing, natural_order, tidy
from jaxbass.io.cells import as_labels, with_tidy_names
from jaxbass.io.feature_files import Tables, join_feature_files
from jaxbass.io.locate import list_files, stem
from jaxbass.io.reading import check_sheets, read_file
from jaxbass.study.sample import FeatureGuide, as_paths, joined_files

USUAL_COLUMN = "sample"
UNNAMED = "(no name)"

# Returns what `read_sample` takes. It is called late, so that one sample's fault does not stop the others.
Opener = Callable[[], Any]


def split_samples(samples: Any, column: str, guide: FeatureGuide, sheets: Sequence[str]) -> dict[str, Opener]:
    """Each sample under its name. The samples of a list are numbered from 1."""
    if paths := as_paths(samples):
        return _from_files(paths, column, guide, sheets)
    if isinstance(samples, pd.DataFrame):
        table = with_tidy_names(samples, "The samples' table")
        found = _label_column(table, column, guide) or Names(table.columns).match(column, "column")
        return {
            name: partial(_unnamed, len(rows), found) if name == UNNAMED else rows.copy
            for name, rows in _by_label(table, found)
        }
    if isinstance(samples, list | tuple):
        samples = dict(enumerate(samples, 1))
    if not isinstance(samples, Mapping):
        raise InputError(
            f"The samples must be a table, a dict, a list or files, not a {type(samples).__name__}."
        )
    openers: dict[str, Opener] = {tidy(name): partial(samples.get, name) for name in samples}
    if len(openers) < len(samples):
        raise InputError(f"Two of the samples have the same name: {listing(map(repr, samples))}.")
    return openers


def _label_column(table: pd.DataFrame, column: str, guide: FeatureGuide) -> str | None:
    """Runs stand in for the usual column, but only where there are several."""
    names = Names(table.columns)
    if (found := names.find(column)) or column != USUAL_COLUMN:
        return found
    runs = names.find(guide.run) or names.find("run")
    return runs if runs and table[runs].nunique() > 1 else None


def _by_label(table: pd.DataFrame, column: str) -> Iterator[tuple[str, pd.DataFrame]]:
    codes, labels = as_labels(table[column])
    for code, rows in table.groupby(codes):
        rows.attrs = {key: value for key, value in table.attrs.items() if not key.startswith("file_")}
        yield (UNNAMED if code < 0 else labels[code]), rows


def _unnamed(count: int, column: str) -> None:
    raise InputError(f"Column {column!r} is blank for {counted(count, 'particle')}.")


def _raise(error: InputError) -> None:
    raise error


def _from_files(
    paths: list[Any], column: str, guide: FeatureGuide, sheets: Sequence[str]
) -> dict[str, Opener]:
    """A file's rows go to the samples that its column names, or else to that of its place in the folder."""
    files = list_files(paths)
    root = _root(paths, files)
    tables: Tables = {}
    faults: dict[str, Opener] = {}
    total = 0
    for file in files:
        try:
            tables[file] = read_file(file, [column], sheets)
        except InputError as error:
            faults[_name(file, root)] = partial(_raise, error)
            continue
        enforce("rows", total := total + len(tables[file]), f"Up to {file}, the input")
    check_sheets(tables.values(), sheets, listing(tables, 2))
    tables = join_feature_files(tables)
    labels = {file: _label_column(table, column, guide) for file, table in tables.items()}
    if tables and column != USUAL_COLUMN and not any(labels.values()):
        Names(next(iter(tables.values())).columns).match(column, "column")
    spellings: dict[str, str] = {}
    parts: dict[str, Tables] = {}
    for file, table in tables.items():
        label = labels[file] if len(table) else None
        for name, rows in _by_label(table, label) if label else [(_name(file, root), table)]:
            if label and name == UNNAMED:
                faults[name] = partial(_unnamed, len(rows), label)
            else:
                parts.setdefault(spellings.setdefault(folded(name), name), {})[file] = rows
    openers: dict[str, Opener] = {
        name: partial(_joined, own, guide.features) for name, own in parts.items()
    } | faults
    return {name: openers[name] for name in sorted(openers, key=natural_order)}


def _joined(tables: Tables, features: list[str]) -> pd.DataFrame:
    if len({(file.parent, stem(file.name)) for file in tables}) < len(tables):
        raise InputError(f"Two of {listing(tables, 4)} look like one table saved twice. Keep one.")
    return joined_files(tables, features)


def _root(paths: list[Any], files: list[Path]) -> Path:
    """The folder whose files and subfolders are the samples."""
    if len(paths) == 1 and (only := Path(paths[0]).expanduser()).is_dir():
        return Path(os.path.abspath(only))
    return Path(os.path.commonpath([os.path.abspath(file.parent) for file in files]))


def _name(file: Path, root: Path) -> str:
    return stem(Path(os.path.abspath(file)).relative_to(root).parts[0])
