"""A column of numbers together with what is written around them: a unit, or the sign of a limit."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted
from jaxbass.io.values import times
from jaxbass.io.values.numerals import LIMIT_SIGN, Mark, flags, parse_numbers, plain_numbers
from jaxbass.io.values.units import FRACTION, is_known_unit, same_unit, unit_key

_PARTS = (
    rf"^(?P<sign>{LIMIT_SIGN})? *"
    r"(?P<number>[(+\-−–]?[.,]?[0-9](?:[0-9.,'’]| [0-9]{3}|[eE][+\-−]?[0-9])*[)\-%]?)"
    r"(?P<gap> *)(?P<unit>[\pL°℃℉‰$€£¥/][\pL°%/^·*²³⁻¹.0-9\-]{0,15}(?: [\pL%]+)?)?$"
)
_BEYOND_A_LIMIT = (
    rf"(?i)^({LIMIT_SIGN} *\pL|(bdl|b\.d\.l?\.?|bl?l[oq][dq]?|[lu]?lo[dq]|"
    r"(below|above) (the )?(detect|quant|limit|range|lo[dq]).*|(over|under|out of) ?(range|flow))$)"
)


@dataclass(frozen=True)
class Quantity:
    """What a column says in numbers.

    Attributes:
        values: float64, NaN where a cell holds no number. A cell such as <700 is at its limit, 700.
        unit: the unit written in the cells, if any.
        censored: the rows of cells such as <700.
        doubtful: the rows of cells such as 1,250, which could mean either of two numbers.
        fault: why the column cannot be used as numbers, as the end of a sentence that starts with its name.
        odd_row: the first row with the rarest unit, if the fault is that units are mixed.
    """

    values: np.ndarray
    unit: str = ""
    censored: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    doubtful: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    fault: str = ""
    odd_row: int | None = None

    @property
    def holds_numbers(self) -> bool:
        """Whether some cell is a number outright. A column of nothing but <5 and >5 holds labels."""
        return bool(self.fault or np.count_nonzero(~np.isnan(self.values)) > len(self.censored))

    @property
    def is_date(self) -> bool:
        """Whether the cells are dates."""
        return times.origin(self.unit) is not None

    def checked(self, what: str) -> "Quantity":
        """This quantity, or an InputError that starts with `what` if it has a fault."""
        if self.fault:
            raise InputError(f"{what} {self.fault}")
        return self

    def in_unit(self, unit: str) -> "Quantity":
        """The same, for use beside numbers in `unit`. Only dates are converted; other units must agree."""
        start, wanted = times.origin(self.unit), times.origin(unit)
        if start is not None and wanted is not None:
            return replace(self, values=self.values + (start - wanted), unit=unit)
        if start is not None:
            return replace(self, fault="holds a date, where a plain number is expected.")
        if self.unit and unit and not same_unit(self.unit, unit):
            return replace(self, fault=f"is in {self.unit}, where {unit} is expected. Convert it.")
        return self

    def from_first_day(self) -> "Quantity":
        """Dates counted from the earliest of them, which makes small numbers. Anything else as it is."""
        if not self.is_date or np.isnan(self.values).all():
            return self
        return self.in_unit(times.unit_from(np.nanmin(self.in_unit(times.DAYS).values)))

    def limit_notes(self, name: str) -> list[str]:
        """A note on the cells that were kept at their limit, if there are any."""
        if not len(self.censored):
            return []
        return [
            f"{counted(len(self.censored), 'cell')} of column {name!r} marked < or > kept at the limit "
            f"(the first is {self.values[self.censored[0]]:g})."
        ]


def two_readings(cell: str) -> str:
    """'could be 1.250 or 1250', for a doubtful cell such as 1,250."""
    return f"could be {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}"


def parse_quantity(cells: pa.ChunkedArray, mark_elsewhere: Mark) -> Quantity:
    """Read text cells as numbers in one unit. `mark_elsewhere` gives the decimal mark of their file."""
    if (plain := plain_numbers(cells, mark_elsewhere)) is not None:
        return Quantity(plain)
    # Patterns are slow, so they see each distinct cell once.
    coded = pa.chunked_array(pc.fill_null(cells, "")).combine_chunks().dictionary_encode()
    distinct, codes = pc.utf8_trim_whitespace(coded.dictionary), coded.indices.to_numpy()
    values, doubtful = parse_numbers(distinct, mark_elsewhere)
    numbers, units, censored = _taken_apart(distinct, np.isnan(values))
    if numbers is not distinct:
        values, doubtful = parse_numbers(numbers, mark_elsewhere)
    units[flags(pc.ends_with(numbers, "%"))] = FRACTION
    usual, odd = _usual_and_odd(values, units, codes)
    unit, fault, odd_row = "" if usual is None else units[usual], "", None
    if odd is not None:
        pair = f"{distinct[odd].as_py()!r} beside {distinct[usual].as_py()!r}"
        fault, odd_row = (
            f"mixes units: it has {pair}. Write every value in one unit.",
            int(np.argmax(codes == odd)),
        )
    unread = distinct.filter(np.isnan(values))
    if len(unread) < len(distinct) and len(beyond := unread.filter(_matches(unread, _BEYOND_A_LIMIT))):
        fault = (
            f"has cells such as {beyond[0].as_py()!r}, which lie beyond a limit that they do not state. "
            "Leaving those particles out would bias the result. Write the limit, as in <0.5, or leave out "
            "the column."
        )
    censored &= ~np.isnan(values)
    limits, doubts = np.flatnonzero(censored[codes]), np.flatnonzero(doubtful[codes])
    return Quantity(values[codes], unit, limits, doubts, fault, odd_row)


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(cells, pattern))


def _taken_apart(cells: pa.Array, unread: np.ndarray) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The cells without units and signs of a limit; each cell's unit; and which cells had such a sign."""
    units, censored = np.full(len(cells), "", object), np.zeros(len(cells), bool)
    places = np.flatnonzero(unread)
    places = places[_matches(cells.take(places), r"^\PL*[0-9]")]
    if not len(places):
        return cells, units, censored
    spaced = pc.replace_substring_regex(cells.take(places), r"\p{Zs}", " ")
    spaced = pc.replace_substring_regex(spaced, r"^([(\-−]?)([$€£¥]) ?(.+)$", r"\1\3 \2")  # $5 as 5 $
    fits = _matches(spaced, _PARTS)
    places, parts = places[fits], pc.extract_regex(spaced.filter(fits), _PARTS)
    written = parts.field("unit")
    words = pc.unique(written).to_pylist()
    known = pa.array([word for word in words if not word or is_known_unit(word)], pa.string())
    usable = flags(pc.is_in(written, known))
    # Any other word is a unit only if it stands apart from the number, and follows every number alike.
    others = {unit_key(word) for word in words if word}
    if len(others) == 1 and unread.all() and not re.search(rf"(?i)\.|^{times.MONTH}$", others.pop()):
        usable = usable | flags(pc.not_equal(parts.field("gap"), ""))
    elif not usable.all() and unread.all():
        return (
            cells,
            units,
            censored,
        )  # labels such as 1a, 1b and 1d, of which one happens to look like a unit
    places, parts = places[usable], parts.filter(usable)
    units[places] = parts.field("unit").to_numpy(zero_copy_only=False)
    censored[places] = flags(pc.not_equal(parts.field("sign"), ""))
    changed = np.zeros(len(cells), bool)
    changed[places] = True
    return pc.replace_with_mask(cells, pa.array(changed), parts.field("number")), units, censored


def _usual_and_odd(values: np.ndarray, units: np.ndarray, codes: np.ndarray) -> tuple[int | None, int | None]:
    """A distinct cell with the commonest unit, and one with the rarest if that is another unit."""
    stated = np.flatnonzero(
        ~np.isnan(values) & ((values != 0) | (units != ""))
    )  # a bare 0 goes with any unit
    if (units[stated] == "").all():
        return None, None
    uses = np.bincount(codes, minlength=len(values))[stated]
    kinds = pd.DataFrame({"place": stated, "uses": uses}).groupby(
        np.array(list(map(unit_key, units[stated]))), sort=False
    )
    places = kinds["place"].first()[kinds["uses"].sum().sort_values(ascending=False, kind="stable").index]
    return int(places.iloc[0]), int(places.iloc[-1]) if len(places) > 1 else None
