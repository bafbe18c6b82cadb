"""Telling a table's data from its empty rows, summary rows, notes and repeated headers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted, folded, listing
from jaxbass.io.header import Header
from jaxbass.io.raw_table import RawTable
from jaxbass.io.values.numerals import MISSING, flags, is_number

_CENTRE = r"((grand|sub) ?)?(mean|average|avg|totals?|sum|count|mittelwert|summe|moyenne)"
_STATISTIC = (
    rf"({_CENTRE}|median|mode|s\.?d|(std?|standard)\.? ?(dev|deviation|err|error)?|sem?|cv|var|variance|n"
    r"|range|(index of )?(min|max)(imum)?|skewness|kurtosis|number of \w+|[257][05]%)( values?)?[.:]?"
)
_FOOT_ROWS = 40
LABEL_COLUMNS = 2  # a summary row is labelled in one of the first two


def without_empty_rows(table: RawTable) -> RawTable:
    """The rows that have something in them."""
    empty = np.ones(len(table), dtype=bool)
    for column in _floats_first(table.cells.columns):
        if empty.any():
            empty &= ~_shows(column, "[^ \t\u00a0\x1a]")
    return table[~empty]


def _floats_first(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    return sorted(columns, key=lambda column: column.type == pa.string())  # they are the quickest to check


def _shows(column: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Which cells are floats, or text with this pattern in it."""
    return flags(
        pc.match_substring_regex(column, pattern) if column.type == pa.string() else column.is_valid()
    )


def data_rows(header: Header, body: RawTable) -> tuple[RawTable, list[str]]:
    """Those of the rows under `header` that are data, and notes on the others."""
    heading, notes = header.rows, []
    for kind, find in (
        ("repeated header", lambda body: _repeated_headers(body, heading)),
        ("summary row", _summaries),
        ("note", _notes),
    ):
        if len(body) and (found := find(body)).any():
            starts = (repr(next(filter(None, row), "")[:30]) for row in body[found][:4].rows())
            notes.append(f"skipped {counted(found.sum(), kind)} ({listing(dict.fromkeys(starts))}).")
            body = body[~found]
    _refuse_long_rows(body, heading)
    return body, notes


def _repeated_headers(body: RawTable, heading: RawTable) -> np.ndarray:
    """Rows that repeat the header, as in files joined end to end. A different header is refused."""
    found = np.zeros(len(body), dtype=bool)
    first = body[:1].rows()[0]
    numeric = [place for place, cell in enumerate(first) if is_number(cell)]
    wordy = np.full(len(body), bool(numeric))
    for column in _floats_first([body.cells[place] for place in numeric]):
        if wordy.any():
            wordy &= ~_shows(column, r"^\W*[0-9]")
    known = [[folded(cell) for cell in row] for row in heading.rows()]
    names = set(known[0]) - set(MISSING)
    for place, row in zip(np.flatnonzero(wordy), body[wordy].rows(), strict=True):
        cells = [folded(cell) for cell in row]
        found[place] = cells in known
        words = {cells[column] for column in numeric} - set(MISSING)
        if not found[place] and len(words) > 1 and (words & names or len(words) == len(numeric)):
            if np.all(wordy[place:]):
                break  # no data follows, so these are notes
            raise InputError(
                f"line {body.lines[place]:,} starts a second table, with other columns than line "
                f"{heading.lines[0]:,}. Keep one table a file."
            )
    return found


def _summaries(body: RawTable) -> np.ndarray:
    """Rows labelled Mean, SD and so on. One must be a mean or a total, since a run may be called Max."""
    filled = [column for column in body.cells.columns if column.null_count < len(body)]
    for column in (column for column in filled[:LABEL_COLUMNS] if column.type == pa.string()):
        distinct = pc.drop_null(pc.unique(column))
        labels = distinct.filter(pc.match_substring_regex(distinct, rf"(?i)^\s*{_STATISTIC}\s*$"))
        if not any(re.fullmatch(rf"{_CENTRE}\b.*", folded(label)) for label in labels.to_pylist()):
            continue
        labelled = flags(pc.is_in(column, labels))
        others = pc.drop_null(column.filter(~labelled))[:_FOOT_ROWS].to_pylist()
        if not labelled.all() and all(is_number(cell.strip()) for cell in others):
            return labelled
        if (foot := _foot_of_labels(column, labelled)).any():
            return foot
    return np.zeros(len(body), dtype=bool)


def _foot_of_labels(column: pa.ChunkedArray, labelled: np.ndarray) -> np.ndarray:
    """In a column of other words, Mean and SD mark summary rows only in a block that ends the table."""
    start = int(labelled.argmax())
    foot = pc.drop_null(column[start : start + _FOOT_ROWS]).to_pylist()
    at_foot = (
        start > 0 and start + _FOOT_ROWS >= len(column) and len(set(foot)) == len(foot) < 2 * labelled.sum()
    )
    is_block = at_foot and not flags(pc.is_in(column[:start], pa.array(foot))).any()
    return (np.arange(len(column)) >= start) & is_block


def _notes(body: RawTable) -> np.ndarray:
    """Lines that start with # and hold no data, and lines of words under the table."""
    found = np.zeros(len(body), dtype=bool)
    first = body[:1].rows()[0]
    numeric = [place for place, cell in enumerate(first) if is_number(cell)]

    def is_note(row: list[str]) -> bool:
        return sum(map(bool, row)) <= max(1, sum(map(bool, first)) / 2) and not any(
            is_number(row[place]) for place in numeric
        )

    if sum(map(bool, first)) > 1:
        hashed = flags(pc.starts_with(body.cells[0], "#"))
        found[hashed] = [is_note(row) for row in body[hashed].rows()]
        for place, row in enumerate(reversed(body[-_FOOT_ROWS:].rows())):
            if not is_note(row):
                break
            found[-1 - place] = True
    return found


def _refuse_long_rows(body: RawTable, heading: RawTable) -> None:
    width = heading.widths[0]
    if (body.widths > width).any():
        beyond = RawTable(body.cells.select(range(width, body.cells.num_columns)), body.lines, body.widths)
        if len(long := without_empty_rows(beyond)):
            raise InputError(
                f"line {long.lines[0]:,} has {long.widths[0]} cells, but the header on line "
                f"{heading.lines[0]:,} has {width}. Is a name missing, or {body.delimiter!r} in a value?"
            )
