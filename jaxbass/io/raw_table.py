"""A grid of text cells, before any of them is understood, and how a text file is split into one."""

import csv
import io
import statistics
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce_shape
from jaxbass.io.values.numerals import flags, is_number

HEAD_ROWS = 200
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # in this order, unless a byte-order mark names another


@dataclass(frozen=True)
class RawTable:
    """Cells as typed (null where empty), with each row's line number and its own count of cells.

    In a long file, columns that hold nothing but measurements are floats already.
    """

    cells: pa.Table
    lines: np.ndarray
    widths: np.ndarray
    delimiter: str = ""
    mark: str | None = None  # the decimal mark, if it is known already

    @classmethod
    def of(cls, rows: list[list[str]], lines: Any) -> "RawTable":
        columns = [pa.array([cell or None for cell in column], pa.string()) for column in zip_longest(*rows)]
        cells = pa.table(columns, names=[str(place) for place in range(len(columns))])
        return cls(cells, np.array(lines, dtype=int), np.array([len(row) for row in rows], dtype=int))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> "RawTable":
        if not isinstance(rows, slice) and rows.all():
            return self
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.filter(rows)
        return replace(self, cells=cells, lines=self.lines[rows], widths=self.widths[rows])

    def rows(self) -> list[list[str]]:
        """The cells as lists, stripped: for a few rows only."""
        columns = (column.cast(pa.string()).to_pylist() for column in self.cells.columns)
        return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]


def text_cells(raw: bytes) -> RawTable:
    """Split delimited text into cells."""
    if not raw.isascii():  # ASCII is UTF-8 already, and bs4 is slow to import
        from bs4 import UnicodeDammit

        raw = (UnicodeDammit(raw, user_encodings=_ENCODINGS).unicode_markup or "").encode()
    lines = io.TextIOWrapper(io.BytesIO(raw), "utf-8")
    head = list(islice(filter(str.strip, lines), HEAD_ROWS))
    if not head or any("\0" in line for line in head):
        raise InputError("it is not a text table, a workbook or a Parquet file." if head else "it is empty.")
    delimiter = _delimiter(head)
    if delimiter == " ":  # columns lined up with any number of spaces
        lines.seek(0)
        head = [" ".join(line.split()) for line in head]
        raw = "\n".join(" ".join(line.split()) for line in lines).encode()
    width = statistics.mode(len(next(csv.reader([line], delimiter=delimiter))) for line in reversed(head))
    enforce_shape(raw.count(b"\n") or raw.count(b"\r"), width, "it")
    table = _split(raw, delimiter, width, block=max(2**20, 8 * max(map(len, head))))
    if b'"' in raw:
        refuse_open_quote(table, width)
    return table


def _delimiter(head: list[str]) -> str:
    lines = [line[:300].rstrip("\n") for line in head[:: 1 + len(head) // 12]]
    last = head[-1].split()
    # Commas also stand inside numbers and names, so they give way to a mark that is on every line.
    delimiters = (
        [mark for mark in ";\t" if all(mark in line.strip() for line in lines)]
        or [mark for mark in ",;\t|" if any(mark in line for line in lines)]
        or [" " if last[1:] and any(map(is_number, last)) else ","]
    )
    if len(delimiters) == 1:
        return delimiters[0]
    import clevercsv  # slow to import

    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters, method="consistency")
    return (dialect and dialect.delimiter) or delimiters[0]


def _split(raw: bytes, delimiter: str, width: int, block: int) -> RawTable:
    """Arrow splits the rows of the usual width. Titles, notes and other odd rows are put back among them."""
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip"

    names = [str(place) for place in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(raw if raw.endswith(b"\n") else raw + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    lines, widths = np.arange(1, len(cells) + len(odd) + 1), np.full(len(cells) + len(odd), width)
    if odd:
        rows = [next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)) for text in odd.values()]
        enforce_shape(len(lines), max(map(len, rows)), "it")
        others = RawTable.of(rows, list(odd))
        order = np.argsort(np.append(np.delete(lines, others.lines - 1), others.lines), kind="stable")
        cells = pa.concat_tables([cells, others.cells], promote_options="default").take(order)
        widths[others.lines - 1] = others.widths
    return RawTable(cells, lines, widths, delimiter)


def refuse_open_quote(table: RawTable, width: int) -> None:
    """A quotation mark that is never closed swallows the rows after it into one cell."""
    row = f"[\r\n][^\r\n]([^\r\n]*[{table.delimiter}]){{{min(width - 1, 10)}}}"
    for column in (column for column in table.cells.columns if column.type == pa.string()):
        longest = pc.max(pc.binary_length(column)).as_py() or 0
        if longest > width and (swallowed := flags(pc.match_substring_regex(column, row))).any():
            raise InputError(
                f"line {table.lines[swallowed.argmax()]:,} opens a quotation mark and does not close it."
            )
