"""Text cells as numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Mark = Callable[[], str | None]  # gives a file's decimal mark, which is worked out only if it is needed

UNSAVED_FORMULA = "#formula!"  # stands in a workbook's cell whose formula has no saved result
MISSING = ["", "na", "n/a", "n.a.", "nan", "null", "none", "nd", "n.d.", "missing", "?", "."]
MISSING += ["-", "--", "---", "–", "—", "inf", "-inf", "infinity", "-infinity"]
MISSING += ["#n/a", "#div/0!", "#value!", "#num!", "#ref!", UNSAVED_FORMULA]
LIMIT_SIGN = "(?:[<>]=?|[≤≥＜＞])"
_OTHER = {".": ",", ",": "."}
# 1.234 and 1,234 are the only numbers whose mark could be a decimal one or stand between thousands.
GROUPED = {mark: rf"[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}%?" for mark in _OTHER}
_WHOLE = {mark: f"([0-9]+|[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+)" for mark, other in _OTHER.items()}
_NUMBER = {
    mark: f"[+-]?({_WHOLE[mark]}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?%?" for mark in _OTHER
}
_EITHER = f"({'|'.join(GROUPED.values())})$"
_SURE = re.compile(f" *(?!{_EITHER})-?[0-9]+([.,])[0-9]+")
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))
_THOUSANDS = ("([0-9])[ \u00a0\u202f\u2009'’]([0-9]{3}|%)", r"\1\2")
# Each pattern and its replacement turn another way to write a number into the plain one.
_RESPELLINGS = [
    ("^'", ""),  # a number stored as text
    ("[−–—‐‑‒﹣－]", "-"),
    (r"^\( ?([0-9.,][^()]*?) ?\)$", r"-\1"),  # (1.2), as in accounts
    ("^([0-9.,][^-]*?) ?-$", r"-\1"),  # 1.2-, with the sign last
    ("^([+-])[ \u00a0]", r"\1"),
    (r" ?[x×*·] ?10\^([+-]?[0-9]+)$", r"e\1"),
    _THOUSANDS,
    _THOUSANDS,  # twice, as neighbouring groups share a digit
]
PADDED = "^[ ']*0[0-9]+ *$"  # 007
_EVIDENCE_ROWS = 1000


def flags(answers: pa.Array) -> np.ndarray:
    """Arrow booleans in NumPy, with null as false."""
    return pc.fill_null(answers, False).to_numpy(zero_copy_only=False)


@lru_cache(maxsize=2**14)
def is_number(cell: str) -> bool:
    """Whether one stripped cell is a number under either decimal mark."""
    if _ANY_NUMBER.fullmatch(cell):
        return True
    cell = unicodedata.normalize("NFKC", cell)
    for pattern, replacement in _RESPELLINGS:
        cell = re.sub(pattern, replacement, cell)
    return bool(_ANY_NUMBER.fullmatch(cell))


def is_missing(cells: pa.Array) -> np.ndarray:
    """Which cells are blank, or hold one of the usual words for 'no value'."""
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(pc.fill_null(cells.cast(pa.string()), "")))
    return flags(pc.is_in(plain, pa.array(MISSING)))


def decimal_mark(columns: list[pa.ChunkedArray], delimiter: str) -> str | None:
    """The decimal mark that a file as a whole uses, or None if its first rows leave that in doubt."""
    columns = [column[:_EVIDENCE_ROWS] for column in columns]
    cells = _respelled(
        pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
    )
    if delimiter == "," and not holds(cells, ","):
        return "."
    if shown := _marks(_readable(cells)):
        return shown.pop() if len(shown) == 1 else None
    if holds(cells, rf"^{LIMIT_SIGN}? ?{GROUPED[',']}( ?[\pL°].*)?$"):
        return "," if delimiter == ";" else None
    # Nothing but 1.234 and its like: a decimal point, unless it stands among whole numbers such as 987.
    mixed = (holds(column, f"^{GROUPED['.']}$") and holds(column, "^[1-9][0-9]{1,2}$") for column in columns)
    return None if any(mixed) else "."


def holds(cells: pa.Array, pattern: str) -> bool:
    """Whether any cell has this pattern in it."""
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def parse_numbers(cells: pa.Array, mark_elsewhere: Mark) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct cells in float64 (NaN if no number), and which could mean two different numbers.

    A cell such as 1,234 follows the rest of its column, or else the file's mark from `mark_elsewhere`.
    """
    distinct = _respelled(cells)
    readable = _readable(distinct)
    either = flags(pc.match_substring_regex(distinct, f"^{_EITHER}"))
    shown = _marks(readable)
    mark = next(iter(shown)) if len(shown) == 1 else None if shown or not either.any() else mark_elsewhere()
    values = np.full(len(distinct), np.nan)
    for each in sorted(_OTHER, key=lambda each: each == mark):
        values[readable[each]] = _under(each, distinct.filter(readable[each]))
    return values, either & (mark is None)


def plain_numbers(cells: pa.Array, mark_elsewhere: Mark) -> np.ndarray | None:
    """The fast path: a column that Arrow reads as it stands, or once its decimal commas are points."""
    if cells.type == pa.float64():
        return _floats(cells)
    first = [cell for cell in cells[:20].to_pylist() if cell]
    if not any(is_number(cell.strip()) for cell in first):
        return None
    shown = next((found[2] for cell in first if (found := _SURE.fullmatch(cell))), None)
    if shown == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    elif shown is None and holds(cells, "[.]") and mark_elsewhere() != ".":
        return None
    try:
        return _floats(cells)
    except pa.ArrowInvalid:
        try:
            return _floats(pc.if_else(is_missing(cells), None, pc.utf8_trim_whitespace(cells)))
        except pa.ArrowInvalid:
            return None


def _floats(cells: pa.Array) -> np.ndarray:
    chunks = pa.chunked_array(pc.cast(cells, pa.float64())).chunks
    return np.concatenate([np.empty(0), *(chunk.to_numpy(zero_copy_only=False) for chunk in chunks)])


def _respelled(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    if holds(cells, "[^ -~]|[ '(^]|-$"):
        cells = pc.if_else(
            pc.match_substring_regex(cells, "[０-９]"), pc.utf8_normalize(cells, "NFKC"), cells
        )
        for pattern, replacement in _RESPELLINGS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _readable(cells: pa.Array) -> dict[str, np.ndarray]:
    return {mark: flags(pc.match_substring_regex(cells, f"^{_NUMBER[mark]}$")) for mark in _OTHER}


def _marks(readable: dict[str, np.ndarray]) -> set[str]:
    """The decimal marks that cells show beyond doubt, a rare slip aside."""
    uses = {mark: (readable[mark] & ~readable[other]).sum() for mark, other in _OTHER.items()}
    return {mark for mark in uses if uses[mark] > sum(uses.values()) / 20}


def _under(mark: str, cells: pa.Array) -> np.ndarray:
    cells = pc.replace_substring(pc.replace_substring(cells, _OTHER[mark], ""), mark, ".")
    return _floats(pc.utf8_rtrim(cells, "%")) / np.where(flags(pc.ends_with(cells, "%")), 100, 1)
