"""The units that people write after a number, and when two spellings are one unit."""

import re
import unicodedata
from functools import lru_cache

# The unit of a column of percentages, which is read as a spreadsheet stores it: 45% is 0.45.
FRACTION = "fraction"

_WORD = (
    "microns?|px|pix|pixels?|deg(rees?)?( ?[cf])?|° ?[cfk]?|sec(ond)?s?|min(ute)?s?|hrs?|hours?|days?|wks?"
    r"|weeks?|months?|yrs?|years?|rpm|pp[mb]|psi|atm|torr|sccm|a\.u\.|‰|(wt|vol|mol|at)\.? ?%|[$€£¥]"
    "|[kcmunpg]?(pa|hz|bar|mol|rad|gy|da|ev)|[kcmunp][mlgsvwaj]"
)
# Other single letters are more often part of a name, as in 316L, 3D or 793b.
_LETTER = "(?-i:[mgshdxKMVWCF])"
_POWER = "(-?[123])?"
_KNOWN = re.compile(rf"({_WORD}|{_LETTER}){_POWER}([/*·]({_WORD}|[a-z]){_POWER})*", re.IGNORECASE)


def is_known_unit(text: str) -> bool:
    """Whether text is a common unit of measurement, such as °C, µm² or mg/L."""
    return bool(_KNOWN.fullmatch(_in_ascii(text)))


def same_unit(one: str, other: str) -> bool:
    """Whether two spellings mean one unit, as µm² and um^2 or day and days do, and mM and mm do not."""
    return unit_key(one) == unit_key(other)


@lru_cache(maxsize=256)
def unit_key(unit: str) -> str:
    """What all spellings of one unit have in common."""
    plain = _in_ascii(unit).strip("()[]").replace(" ", "")
    plain = re.sub("(?i)^(°|deg(rees?)?)([cf])$", lambda found: found[3].upper(), plain)
    # Case tells milli from mega and metre from molar, so only M keeps its case, and only in a symbol.
    if re.fullmatch("[A-Za-z]{3,}", plain) and not re.fullmatch("(?i)m(pa|hz|ev)", plain):
        return plain.lower().removesuffix("s")
    return re.sub("[^M]", lambda letter: letter[0].lower(), plain)


def _in_ascii(unit: str) -> str:
    plain = unicodedata.normalize("NFKC", unit.replace("º", "°"))
    return plain.replace("μ", "u").replace("^", "").replace("−", "-")
