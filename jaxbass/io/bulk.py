"""The fast path for a long text file: understand its start, and let Arrow's threads parse the rest."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import enforce_shape
from jaxbass.io.cells import all_whole
from jaxbass.io.header import Header, find_header
from jaxbass.io.raw_table import RawTable, refuse_open_quote, text_cells
from jaxbass.io.rows import LABEL_COLUMNS, without_empty_rows
from jaxbass.io.values.numerals import PADDED, decimal_mark, holds, is_missing
from jaxbass.io.values.quantities import parse_quantity

START_BYTES = 2**17
_BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "#DIV/0!"]


def long_text(path: Path, is_label: Callable[[str], bool]) -> tuple[Header, RawTable] | None:
    """The header and the rows below it, with measured columns as floats already.

    None if the file is short, or if its rest is not like its start: it is then read cell by cell.
    """
    if path.stat().st_size < 4 * START_BYTES:
        return None
    with pa.OSFile(str(path)) as file:
        start = file.read(START_BYTES)
        start = start[: start.rfind(b"\n") + 1]
        if not start or b"\0" in start:
            return None
        try:
            table = text_cells(start)
            # Near the limits, rows are counted before any is parsed.
            enforce_shape(2 * len(table) * file.size() // len(start), table.cells.num_columns, path)
            header, head = find_header(without_empty_rows(table))
            mark = decimal_mark(head.cells.columns, head.delimiter)
            if table.delimiter == " " or mark is None or not len(head):
                return None
            head = _with_floats(head, [is_label(name) for name in header.names], mark)
            file.seek(len(start))
            rest = _rest(file, head, mark, first_line=len(table) + 1)
        except (InputError, pa.ArrowInvalid):
            return None
    lines, widths = np.append(head.lines, rest.lines), np.append(head.widths, rest.widths)
    enforce_shape(len(lines), head.cells.num_columns, "it")
    body = RawTable(pa.concat_tables([head.cells, rest.cells]), lines, widths, head.delimiter, mark)
    return header, without_empty_rows(body)


def _with_floats(head: RawTable, labels: list[bool], mark: str) -> RawTable:
    """Turn the columns of plain measurements into floats. Names such as 007 and rows' labels stay text."""
    columns = head.cells.columns
    for place, cells in enumerate(columns):
        quantity = parse_quantity(cells, lambda: mark)
        values = quantity.values
        plain = not (quantity.unit or quantity.fault or len(quantity.censored) or len(quantity.doubtful))
        blank = np.isnan(values)
        named = all_whole(values) and (len(np.unique(values)) < 20 or holds(cells, PADDED))
        if (
            place >= LABEL_COLUMNS
            and plain
            and not (labels[place] or named)
            and is_missing(cells)[blank].all()
        ):
            columns[place] = pa.array(values, mask=blank)
    return replace(head, cells=pa.table(columns, names=head.cells.column_names))


def _rest(file: pa.NativeFile, like: RawTable, mark: str, first_line: int) -> RawTable:
    cells = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(column_names=like.cells.column_names),
        pyarrow.csv.ParseOptions(delimiter=like.delimiter, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=like.cells.schema, null_values=_BLANKS, decimal_point=mark),
        memory_pool=pa.system_memory_pool(),  # so that NumPy can reuse the memory afterwards
    )
    rest = RawTable(
        cells, first_line + np.arange(len(cells)), np.full(len(cells), cells.num_columns), like.delimiter
    )
    refuse_open_quote(rest, cells.num_columns)
    columns = [_blanks_as_null(column) if column.type == pa.string() else column for column in cells.columns]
    return replace(rest, cells=pa.table(columns, names=cells.column_names))


def _blanks_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    blank = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(blank, None, column) if pc.any(blank).as_py() else column
