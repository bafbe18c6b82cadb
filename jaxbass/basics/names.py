"""Names as people type them: letter case and stray spaces make no difference."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from jaxbass.basics.errors import InputError


def tidy(name: object) -> str:
    """A name as text, without stray spaces. A whole number reads the same as 3 or as 3.0."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return " ".join(re.sub("[\u200b\ufeff]", "", str(name)).split())


def folded(name: object) -> str:
    """A name in the form by which it is compared: tidy, in lower case, and in normalised Unicode."""
    plain = unicodedata.normalize("NFKC", tidy(name)).casefold()
    return re.sub(r"^(-?[0-9]+)\.0$", r"\1", plain)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts run2 before run10, in any letter case."""
    parts = re.split(r"([0-9]{1,100})", folded(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], folded(name)


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and a count of the rest."""
    names = list(names)
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """'1 run', '2 runs'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _key(name: object) -> str:
    return folded(name).replace("_", " ")


class Names:
    """A set of names to look many others up in."""

    def __init__(self, available: Iterable[str]) -> None:
        self._spellings: dict[str, list[str]] = {}
        for name in dict.fromkeys(available):
            self._spellings.setdefault(_key(name), []).append(name)

    def find(self, wanted: object) -> str | None:
        """The name that `wanted` means, if any. Where both T and t exist, case decides."""
        found = self._spellings.get(_key(wanted), [])
        exact = [name for name in found if tidy(name) == tidy(wanted)]
        if len(exact or found) > 1:
            raise InputError(f"{tidy(wanted)!r} could mean any of {listing(map(repr, found))}.")
        return next(iter(exact or found), None)

    def match(self, wanted: object, what: str) -> str:
        """As `find`, but a name that is absent raises InputError with the nearest ones."""
        if (found := self.find(wanted)) is not None:
            return found
        near = difflib.get_close_matches(_key(wanted), self._spellings, n=3)
        hint = " or ".join(repr(self._spellings[key][0]) for key in near)
        choices = listing((name for names in self._spellings.values() for name in names), 15)
        raise InputError(
            f"There is no {what} {tidy(wanted)!r}. {f'Did you mean {hint}? ' if near else ''}"
            f"The choices are: {choices or 'none'}."
        )


def match_name(wanted: object, available: Iterable[str], what: str) -> str:
    """The one of `available` that `wanted` means; `what` ("condition", say) goes into the message.

    >>> match_name(" FEED ", ["feed", "x1"], "condition")
    'feed'
    """
    return Names(available).match(wanted, what)


def as_list(names: str | Sequence[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)
