"""A sheet of an xlsx, xls, xlsb or ods workbook as a grid of text cells."""

import datetime
import io
import re
import zipfile
from collections.abc import Sequence
from itertools import product

import python_calamine as calamine

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce
from jaxbass.basics.names import Names, listing
from jaxbass.io.raw_table import RawTable
from jaxbass.io.values.numerals import GROUPED, UNSAVED_FORMULA
from jaxbass.io.workbooks.details import Place, SheetDetails, ods_details, xlsx_details

_ZIPPED, _BINARY = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
SIGNATURES = (_ZIPPED, _BINARY)

Rows = dict[int, list[str]]  # by line number


def workbook_cells(raw: bytes, wanted: Sequence[str]) -> tuple[RawTable, list[str]]:
    """The first of the `wanted` sheets that is there, or else the only table; and the names of all sheets."""
    archive = zipfile.ZipFile(io.BytesIO(raw)) if raw.startswith(_ZIPPED) else None
    if archive:
        enforce("bytes", sum(part.file_size for part in archive.infolist()), "unpacked, it")
    is_ods = archive is not None and "content.xml" in archive.namelist()
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
        pages = {title: _sheet_rows(book, title, archive, is_ods) for title in _candidates(book, wanted)}
    except InputError:
        raise
    except (calamine.CalamineError, ValueError, RuntimeError) as error:  # zipfile raises the last
        raise InputError(f"it is damaged, protected by a password, or not a workbook ({error}).") from None
    filled = {title: rows for title, rows in pages.items() if rows}
    tables = {title: rows for title, rows in filled.items() if _holds_table(rows)} or filled
    if not tables:
        raise InputError("it is empty.")
    if len(tables) > 1:
        raise InputError(
            f"sheets {listing(map(repr, tables))} all hold tables"
            f"{f', and none is called {listing(map(repr, wanted))}' if wanted else ''}. "
            "Choose one with --sheet, or sheet= in Python."
        )
    (rows,) = tables.values()
    width = max(map(len, rows.values()))
    return RawTable.of(
        [row + [""] * (width - len(row)) for row in rows.values()], list(rows)
    ), book.sheet_names


def _candidates(book: calamine.CalamineWorkbook, wanted: Sequence[str]) -> list[str]:
    named = list(filter(None, map(Names(book.sheet_names).find, wanted)))
    return named[:1] or [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
        and sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]


def _sheet_rows(
    book: calamine.CalamineWorkbook, title: str, archive: zipfile.ZipFile | None, is_ods: bool
) -> Rows:
    details = SheetDetails()
    if archive and (is_ods or "xl/workbook.xml" in archive.namelist()):
        details = (ods_details if is_ods else xlsx_details)(archive, title)
    sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
    enforce("cells", sheet.height * sheet.width, "it")
    grid = [[_as_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    for (row, column), digits in details.digits.items():
        if _cell(grid, (row, column)).isdigit():
            grid[row][column] = grid[row][column].zfill(digits)
    for place in details.unsaved:
        _put(grid, place, UNSAVED_FORMULA)
    for first, last in details.merged if is_ods else sheet.merged_cell_ranges:
        _fill_merged(grid, first, last)
    return {line: row for line, row in enumerate(grid, start=1) if any(row)}


def _fill_merged(grid: list[list[str]], first: Place, last: Place) -> None:
    """A merged cell holds for each row of data that it covers. Words merged across columns are a title."""
    text = _cell(grid, first)
    rows = [row for row in range(first[0], min(last[0] + 1, len(grid))) if any(grid[row])]
    columns = range(first[1], last[1] + 1) if re.fullmatch(r"-?[0-9.]+", text) else [first[1]]
    for row, column in product(rows, columns):
        _put(grid, (row, column), text)


def _cell(grid: list[list[str]], place: Place) -> str:
    row, column = place
    return grid[row][column] if row < len(grid) and column < len(grid[row]) else ""


def _put(grid: list[list[str]], place: Place, text: str) -> None:
    row, column = place
    grid.extend([] for _ in range(row + 1 - len(grid)))
    grid[row].extend([""] * (column + 1 - len(grid[row])))
    grid[row][column] = text


def _holds_table(rows: Rows) -> bool:
    """Whether a sheet has rows of several numbers, as a cover sheet or a page of notes has not."""
    return any(sum(cell.lstrip("-")[:1].isdigit() for cell in row) > 1 for row in rows.values())


def _as_text(value: object) -> str:
    if isinstance(value, float):
        text = str(value).removesuffix(".0")
        return text + "0" if re.fullmatch(GROUPED["."], text) else text  # a stored 1.234 cannot mean 1234
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(value)
