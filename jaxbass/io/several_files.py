"""Several particle files as one table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce, enforce_shape
from jaxbass.basics.names import Names, folded, listing
from jaxbass.io.feature_files import Tables, join_feature_files
from jaxbass.io.locate import stem
from jaxbass.io.reading import read_file
from jaxbass.io.values.units import FRACTION, same_unit

_MOST_NOTES = 6


def read_tables(files: list[Path], text: Iterable[str] = (), sheets: Sequence[str] = ()) -> Tables:
    """Each file's table, provided that together they are within the limits and none is there twice.

    Files that each hold one feature of the same particles become one table.
    """
    tables, rows = {}, 0
    first_named: dict[tuple[Path, str], Path] = {}
    for file in files:
        twin = first_named.setdefault((file.parent, stem(file.name)), file)
        if twin != file:
            raise InputError(f"{twin} and {file} look like one table saved twice. Keep one, or use a glob.")
        tables[file] = read_file(file, text, sheets)
        enforce("rows", rows := rows + len(tables[file]), f"Up to {file}, the input")
    return join_feature_files(tables)


def concatenated(tables: Tables) -> pd.DataFrame:
    """The tables one under another, with columns matched by name, and their notes, units and sizes."""
    tables = _with_constants_as_typed(tables) if len(tables) > 1 else tables
    units = _common_units(tables)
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
    whole.attrs = {
        "notes": notes,
        "file_rows": [len(table) for table in aligned.values()],
        "units": {name: units[folded(name)] for name in columns if folded(name) in units},
    }
    return whole


def _with_constants_as_typed(tables: Tables) -> Tables:
    """Put back the text of columns that have one value in each file, such as 40 °C or 1d.

    Only the values of all the files together show whether these are numbers with a unit, or labels.
    """
    if not any("constants" in table.attrs for table in tables.values()):
        return tables
    measured = {
        folded(name)
        for table in tables.values()
        for name, column in table.select_dtypes("number").items()
        if name not in table.attrs.get("constants", {}) and column.nunique() > 1
    }
    restored = {}
    for file, table in tables.items():
        constants = table.attrs.get("constants", {})
        typed = {
            name: cell for name, cell in constants.items() if name in table and folded(name) not in measured
        }
        restored[file] = table.assign(
            **{name: table[name].notna().map({True: cell}) for name, cell in typed.items()}
        )
        units = {name: unit for name, unit in table.attrs["units"].items() if name not in typed}
        restored[file].attrs = {**table.attrs, "units": units}
    return restored


def _aligned(tables: Tables) -> Tables:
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


def _common_units(tables: Tables) -> dict[str, str]:
    """Each column's unit, by its folded name. Files that disagree on a unit are refused."""
    first: dict[str, tuple[str, Path]] = {}
    for file, table in tables.items():
        for name, unit in table.attrs.get("units", {}).items():
            known, source = first.setdefault(folded(name), (unit, file))
            if not same_unit(known, unit):
                raise InputError(f"Column {name!r} is in {known} in {source}, but in {unit} in {file}.")
    percentages = {name: source for name, (unit, source) in first.items() if unit == FRACTION}
    for file, table in tables.items() if percentages else ():
        for name, column in table.select_dtypes("number").items():
            if folded(name) in percentages and name not in table.attrs["units"] and column.abs().max() > 1:
                raise InputError(
                    f"Column {name!r} mixes units: it has % signs in {percentages[folded(name)]}, "
                    f"but none in {file}. Write every value in one unit."
                )
    return {name: unit for name, (unit, _) in first.items()}
