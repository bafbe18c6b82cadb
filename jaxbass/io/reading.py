"""Reading one file into a table, as measurement software or a spreadsheet saved it."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce, enforce_shape
from jaxbass.basics.names import Names, counted, folded, match_name
from jaxbass.io.bulk import long_text
from jaxbass.io.cells import all_whole, with_tidy_names
from jaxbass.io.header import Header, find_header
from jaxbass.io.locate import PathLike
from jaxbass.io.raw_table import RawTable, text_cells
from jaxbass.io.rows import data_rows, without_empty_rows
from jaxbass.io.values.numerals import PADDED, UNSAVED_FORMULA, Mark, decimal_mark, holds, is_missing
from jaxbass.io.values.quantities import parse_quantity, two_readings
from jaxbass.io.workbooks.sheets import SIGNATURES, workbook_cells
from jaxbass.io.writing import FORMULA

_NAMING = re.compile(r"(run|sample|batch|lot|specimen|experiment|name|label)[ _]?(name|id)?")
_DAMAGE = (EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, csv.Error, UnicodeError, SyntaxError)


def read_table(path: PathLike, *, text: Iterable[str] = (), sheet: str | None = None) -> pd.DataFrame:
    """Read delimited text (plain or gzipped), a workbook (xlsx, xls, xlsb or ods) or a Parquet file.

    Titles, empty rows and summary rows are skipped. Cells such as 40 °C, (1.2) and <700 become numbers.
    Dates, and columns that mix units, stay as text.

    Args:
        path: the file.
        text: columns to keep exactly as typed. Names such as 007 are kept in any case.
        sheet: the sheet to read, in a workbook with several tables.

    Returns:
        The table. `table.attrs["notes"]` lists what was skipped or kept at a limit.
        `table.attrs["units"]` gives the unit of each column that has one in its cells or under its name.

    Raises:
        InputError: if the file cannot be read, or could be read in two ways.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "particles.csv")).write_text("run;Area\\n007;1,5\\n")
    ...     read_table(path).to_dict("list")
    {'run': ['007'], 'Area': [1.5]}
    """
    table = read_file(path, text, [] if sheet is None else [sheet])
    check_sheets([table], [] if sheet is None else [sheet], path)
    return table


def check_sheets(tables: Iterable[pd.DataFrame], wanted: Sequence[str], where: object) -> None:
    """Refuse the name of a sheet that none of the workbooks behind `tables` has."""
    sheets = [name for table in tables for name in table.attrs.get("sheets", [])]
    for name in wanted if sheets else []:
        if folded(name) not in map(folded, sheets):
            try:
                match_name(name, sheets, "sheet")
            except InputError as error:
                raise InputError(f"Cannot read {where}: {error}") from None


def read_file(
    path: PathLike, text: Iterable[str], sheets: Sequence[str], needed: Collection[str] | None = None
) -> pd.DataFrame:
    """As `read_table`, for one file of several: a workbook with none of `sheets` gives its only table.

    If only some columns are `needed`, the others may hold formulas with no saved values.
    """
    try:
        return _parsed(Path(path).expanduser(), {folded(name) for name in text}, sheets, needed)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except (OSError, KeyError, *_DAMAGE) as error:
        cause = (
            getattr(error, "strerror", None) or f"it is damaged, cut short or not a table ({error!s:.100})"
        )
        raise InputError(f"Cannot read {path}: {cause}.") from error
    finally:
        pa.default_memory_pool().release_unused()  # Arrow would keep the memory that the text took


def _parsed(
    path: Path, text: set[str], sheets: Sequence[str], needed: Collection[str] | None
) -> pd.DataFrame:
    enforce("bytes", path.stat().st_size, "it")
    parts = long_text(path, lambda name: folded(name) in text or bool(_NAMING.fullmatch(folded(name))))
    if parts is None:
        raw = _contents(path)
        if raw.startswith(b"PAR1"):
            return _parquet_table(raw)
        if raw.startswith(SIGNATURES):
            return _workbook_table(raw, text, sheets, needed, path.name)
        table = text_cells(raw)
        del raw  # before the numbers need their memory
        parts = find_header(without_empty_rows(table))
    return _typed_table(*parts, text, path.name)


def _contents(path: Path) -> bytes:
    raw = path.read_bytes()
    if not raw.startswith(b"\x1f\x8b"):
        return raw
    pieces, size, lines = [], 0, 0
    with gzip.open(pa.BufferReader(raw)) as packed:
        while piece := packed.read(2**24):  # piece by piece, to stop as soon as a limit is passed
            pieces.append(piece)
            enforce("bytes", size := size + len(piece), "unpacked, its start alone")
            enforce("rows", lines := lines + piece.count(b"\n"), "unpacked, its start alone")
    return b"".join(pieces)


def _workbook_table(
    raw: bytes, text: set[str], sheets: Sequence[str], needed: Collection[str] | None, file: str
) -> pd.DataFrame:
    cells, titles = workbook_cells(raw, sheets)
    header, below = find_header(without_empty_rows(cells))
    # Totals under a table are often formulas, so only the rows of data are looked at.
    body = data_rows(header, below)[0]
    for name, column in zip(header.names, body.cells.columns, strict=True):
        first = pc.index(column, UNSAVED_FORMULA).as_py()
        if first >= 0 and (needed is None or Names(needed).find(name)):
            raise InputError(
                f"column {name!r} holds formulas with no saved values, first on line {body.lines[first]:,}. "
                "Open the workbook in a spreadsheet program and save it, which stores the values."
            )
    table = _typed_table(header, below, text, file)
    table.attrs["sheets"] = titles
    return table


def _parquet_table(raw: bytes) -> pd.DataFrame:
    import pyarrow.parquet  # slow to import

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
    enforce_shape(file.metadata.num_rows, file.metadata.num_columns, "it")
    table = file.read().to_pandas()
    table = with_tidy_names(table.reset_index(drop=not any(table.index.names)), "it")
    table.attrs = {"notes": [], "units": {}}
    return table


def _typed_table(header: Header, below: RawTable, text: set[str], file: str) -> pd.DataFrame:
    body, notes = data_rows(header, below)
    mark = cache(lambda: body.mark or decimal_mark(body.cells.columns, body.delimiter))
    columns: dict[str, np.ndarray | pd.Series] = {}
    places: dict[str, int] = {}
    units: dict[str, str] = {}
    constants: dict[str, str] = {}
    for place, (name, cells) in enumerate(zip(header.names, body.cells.columns, strict=True)):
        if not name and cells.null_count == len(cells):
            continue
        name = re.sub(f"^'({FORMULA})", r"\1", name) or f"Unnamed: {place}"
        if name in places and not cells.equals(body.cells[places[name]]):
            raise InputError(
                f"columns {places[name] + 1} and {place + 1} of line {header.rows.lines[0]:,} are both "
                f"named {name!r}. Rename or remove one."
            )
        places[name] = place
        columns[name], unit = (
            (_words(cells), "") if folded(name) in text else _typed(name, cells, body.lines, mark, notes)
        )
        if unit and len(distinct := pc.unique(cells).drop_null()) == 1:
            constants[name] = distinct[0].as_py().strip()
        units[name] = unit or re.sub(r"^[(\[](.*)[)\]]$", r"\1", header.units[place])
    table = pd.DataFrame(columns, copy=len(columns) > 50)  # pandas wants only a wide table in one block
    table.attrs["notes"] = [f"{file}: {note}" for note in notes]
    if constants:
        table.attrs["constants"] = constants  # as typed, for `concatenated`
    table.attrs["units"] = {name: unit for name, unit in units.items() if unit.strip("-:1")}
    return table


def _typed(
    name: str, cells: pa.ChunkedArray, lines: np.ndarray, mark: Mark, notes: list[str]
) -> tuple[np.ndarray | pd.Series, str]:
    """A column as numbers if most of it is, and as text otherwise; and the unit in its cells."""
    quantity = parse_quantity(cells, mark)
    values = quantity.values
    unread = np.isnan(values)
    if (row := quantity.odd_row) is not None:
        notes.append(f"column {name!r} has mixed units (line {lines[row]:,}: {cells[row].as_py()[:30]!r}).")
    # A column with a fault stays as typed. It is refused only where it is used as a condition or a feature.
    if quantity.fault or not (quantity.holds_numbers or is_missing(pc.unique(cells)).all()):
        return _words(cells), ""
    wordy = np.flatnonzero(unread)[~is_missing(cells.filter(unread))] if unread.any() else np.empty(0, int)
    whole = all_whole(values)
    if len(wordy) > (~unread).sum() or _names_things(name, cells, whole):
        return _words(cells), ""
    if len(quantity.doubtful):
        cell = cells[int(quantity.doubtful[0])].as_py().strip()
        raise InputError(
            f"{cell!r} on line {lines[quantity.doubtful[0]]:,}, column {name!r}, {two_readings(cell)}. "
            "Save the file with one kind of decimal mark and no thousands separators."
        )
    notes += quantity.limit_notes(name)
    if len(wordy) > 1 and (np.diff(wordy) == 1).mean() > 0.5:  # a stretch of 'control' among doses, say
        return _words(cells).astype(object).where(unread, values), quantity.unit
    if len(wordy):
        notes.append(
            f"{counted(len(wordy), 'text cell')} among the numbers of column {name!r} read as missing "
            f"(first on line {lines[wordy[0]]:,}: {cells[wordy[0]].as_py()[:30]!r})."
        )
    exact = whole and not unread.any() and np.abs(values).max(initial=0) < 2**53
    return (values.astype(np.int64) if exact else values), quantity.unit


def _names_things(name: str, cells: pa.ChunkedArray, whole: bool) -> bool:
    """Whether numbers are names, which must stay as typed: 007, or a run called 1.10 or 1E3."""
    if _NAMING.fullmatch(folded(name)):
        return holds(pc.unique(cells), "[^0-9 ]|^ *0[0-9]|[0-9]{16}")
    return whole and cells.type == pa.string() and holds(pc.unique(cells), PADDED)


def _words(cells: pa.ChunkedArray) -> pd.Series:
    coded = cells.combine_chunks().dictionary_encode()
    words = pc.replace_substring_regex(pc.utf8_trim_whitespace(coded.dictionary), f"^'({FORMULA})", r"\1")
    return pc.if_else(pc.equal(words, ""), None, words).take(coded.indices).to_pandas()
