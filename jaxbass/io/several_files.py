"""Several particle files as one table."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce, enforce_shape
from jaxbass.basics.names import Names, folded, listing
from jaxbass.io.locate import stem
from jaxbass.io.reading import read_table

_MOST_NOTES = 6


def read_tables(files: list[Path], text: Iterable[str] = ()) -> dict[Path, pd.DataFrame]:
    """Each file's table, provided that together they are within the limits and none is there twice."""
    tables, rows = {}, 0
    first_named: dict[tuple[Path, str], Path] = {}
    for file in files:
        twin = first_named.setdefault((file.parent, stem(file.name)), file)
        if twin != file:
            raise InputError(f"{twin} and {file} look like one table saved twice. Keep one, or use a glob.")
        tables[file] = read_table(file, text=text)
        enforce("rows", rows := rows + len(tables[file]), f"Up to {file}, the input")
    return tables


def concatenated(tables: dict[Path, pd.DataFrame]) -> pd.DataFrame:
    """The tables one under another, with columns matched by name, and their notes."""
    _refuse_mixed_units(tables)
    notes = [note for table in tables.values() for note in table.attrs.get("notes", [])]
    if notes[_MOST_NOTES + 1 :]:
        notes = [*notes[:_MOST_NOTES], f"There are {len(notes) - _MOST_NOTES:,} more notes like these."]
    if empty := [file for file, table in tables.items() if not len(table)]:
        notes.append(f"No particles in: {listing(empty, 4)}.")
    aligned = _aligned({file: table for file, table in tables.items() if len(table)} or tables)
    columns = list(dict.fromkeys(name for table in aligned.values() for name in table.columns))
    enforce_shape(sum(map(len, aligned.values())), len(columns), "The input")
    short = defaultdict(list)
    for file, table in aligned.items():
        if len(table.columns) < len(columns):
            short[listing(repr(name) for name in columns if name not in table.columns)].append(file)
    notes += [f"No column {names} in: {listing(files, 4)}." for names, files in short.items()][:_MOST_NOTES]
    whole = (
        pd.concat(aligned.values(), ignore_index=True) if len(aligned) > 1 else next(iter(aligned.values()))
    )
    whole.attrs = {"notes": notes}
    return whole


def _aligned(tables: dict[Path, pd.DataFrame]) -> dict[Path, pd.DataFrame]:
    """The tables, with each column spelled as it first was."""
    seen: dict[str, None] = {}
    aligned = {}
    for file, table in tables.items():
        if new := [name for name in table.columns if name not in seen]:
            earlier = Names(name for name in seen if name not in table.columns)
            table = table.rename(columns={name: earlier.find(name) or name for name in new})
            seen |= dict.fromkeys(table.columns)
        aligned[file] = table
    return aligned


def _refuse_mixed_units(tables: dict[Path, pd.DataFrame]) -> None:
    first: dict[str, tuple[str, Path]] = {}
    for file, table in tables.items():
        for name, unit in table.attrs.get("units", {}).items():
            known, source = first.setdefault(folded(name), (unit, file))
            if _plain(known) != _plain(unit):
                raise InputError(f"Column {name!r} is in {known} in {source}, but in {unit} in {file}.")


def _plain(unit: str) -> str:
    return folded(unit).strip("()[]").replace("μ", "u").replace("^", "")
