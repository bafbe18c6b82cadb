"""Finding the row that names a table's columns, among titles, group names and units."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import folded, tidy
from jaxbass.io.raw_table import HEAD_ROWS, RawTable
from jaxbass.io.values.numerals import LIMIT_SIGN, MISSING, is_number

_BASE = "[kcmμunp]?(m|l|g|s|pa|v|mol)|microns?|px|pix|pixels?|deg|degrees?|rad|°[cf]?|k|h|bar|in|1"
_MEASURE = rf"({_BASE})( ?\^?-?[23])?"
_UNIT = re.compile(rf"\(.*\)|\[.*\]|%|:?-+:?|a\.?u\.?|counts?|units?|(sq\.? ?)?{_MEASURE}(/{_MEASURE})?")

Row = list[str]


@dataclass(frozen=True)
class Header:
    """The names and units of a table's columns, and the rows that gave them."""

    rows: RawTable
    names: list[str]
    units: list[str]


def find_header(table: RawTable) -> tuple[Header, RawTable]:
    """The header of a table that has no empty rows, and the rows below it."""
    if not len(table):
        raise InputError("it is empty.")
    rows = table[:HEAD_ROWS].rows()
    numeric = [any(is_number(cell) and cell != "(1)" for cell in row) for row in rows]
    place = _header_row(rows, numeric)
    if place is None:
        raise InputError(
            f"line {table.lines[numeric.index(True)]:,} holds data, but no line above names the columns."
        )
    data = rows[place + 2 :]
    names = [tidy(cell) for cell in rows[place]]
    below = rows[place + 1] if place + 1 < len(rows) else [""] * len(names)
    # A name that is merged over two rows of a workbook stands in both.
    units = ["" if cell == name else cell for cell, name in zip(below, rows[place], strict=True)]
    has_units = any(units) and _is_units(units, data)
    units = units if has_units else [""] * len(names)
    if place and names[:2] == ["Value", "Unit"]:  # Imaris names the feature only in the title
        names[0] = tidy(rows[0][0]) or names[0]
    names = _distinct(names, rows[place - 1] if place else [], units)
    end = place + 1 + has_units
    return Header(table[place:end], names, units), table[end:]


def _header_row(rows: list[Row], numeric: list[bool]) -> int | None:
    """The row with the most names above the first full row of data. `numeric` flags rows with a number."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(numeric):
        return filled.index(max(filled))
    widest = max(count for count, has_number in zip(filled, numeric, strict=True) if has_number)
    first = next(place for place in range(len(rows)) if numeric[place] and filled[place] > 0.7 * widest)
    data = [row for row, has_number in zip(rows[first:], numeric[first:], strict=True) if has_number]
    columns = [set(column) - {""} for column in zip(*data, strict=True)]

    def names_in(place: int) -> int:
        cells = {
            cell for cell, below in zip(rows[place], columns, strict=True) if below and cell not in below
        }
        return sum(map(_is_name, cells)) + ("run" in map(folded, cells))

    above = [place for place in range(first) if filled[place] >= widest / 2]
    best = max(reversed(above), key=names_in, default=None)
    if (best is None or filled[best] < filled[first] - 1) and _names_with_numbers(rows[first], data[1:]):
        return first
    return best


def _names_with_numbers(row: Row, data: list[Row]) -> bool:
    """Whether a row is a header although it has numbers, as a row of wavelengths does."""
    words = [place for place, cell in enumerate(row) if folded(cell) not in MISSING and not is_number(cell)]
    if data and any(all(is_number(below[place]) for below in data[:5]) for place in words):
        return True
    axis = [float(cell) for cell in row if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
    steps = {(after > before) - (after < before) for before, after in pairwise(axis)}
    return len(axis) >= 8 and steps in ({1}, {-1})


def _is_units(row: Row, data: list[Row]) -> bool:
    """Whether a row under the header has units, or words only where the data have numbers."""
    row = ["[1]" if cell == "(1)" else cell for cell in row]  # the unit of a ratio, and not minus one
    numeric = [any(is_number(below[place]) for below in data[:3]) for place in range(len(row))]
    units = [bool(_UNIT.fullmatch(folded(cell))) for cell in row if cell and not is_number(cell)]
    cells = [cell for cell, is_numeric in zip(row, numeric, strict=True) if is_numeric]
    if units and all(units) and (len(units) > 1 or "1" not in row):
        cells = [cell for cell in cells if cell != "1"]  # the unit of a ratio
        return bool(cells) and not any(map(is_number, cells))
    words = [cell for cell in cells if folded(cell) not in MISSING]
    labelled = any(_is_name(cell) for cell, is_numeric in zip(row, numeric, strict=True) if not is_numeric)
    return len(words) > labelled and not re.search(rf"(^| )([+-]?\d|{LIMIT_SIGN})", " ".join(words))


def _is_name(cell: str) -> bool:
    plain = folded(cell)
    return not (
        plain in MISSING
        or is_number(plain)
        or _UNIT.fullmatch(plain)
        or re.search(rf"[0-9][.,][0-9]+$|^{LIMIT_SIGN}", plain)
    )


def _distinct(names: Row, above: Row, units: Row) -> Row:
    """Tell repeated names apart by the group named above them, or by their units."""
    repeated = {name for name, uses in Counter(names).items() if name and uses > 1}
    if repeated and sum(map(bool, above)) > 1:
        # A merged cell fills only its first column.
        groups: Row = list(accumulate(above, lambda left, cell: cell or str(left)))
        return [
            f"{tidy(group)}_{name}" if group and name else name
            for group, name in zip(groups, names, strict=True)
        ]
    return [
        f"{name} ({unit.strip('()[]')})" if name in repeated and unit else name
        for name, unit in zip(names, units, strict=True)
    ]
