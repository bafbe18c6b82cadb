"""Matching particle files to the runs of a design sheet, by the names of files and folders."""

import os
import re
from collections import defaultdict
from pathlib import Path

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import folded
from jaxbass.io.locate import stem

# Words and numbers. R1b and 1.5 are one piece each, so that neither passes for run R1 or run 1.
_PIECE = re.compile(r"[0-9]+(?:\.[0-9]+)*[^\W_]*|[^\W\d_]+")


class RunNames:
    """A design sheet's runs, looked up without regard to case, a table's suffix or leading zeros."""

    def __init__(self, names: list[str]) -> None:
        self._exact = {folded(name): name for name in names}
        self._loose = defaultdict(list)
        for name in names:
            self._loose[_loosely(name)].append(name)

    def find(self, name: str) -> str | None:
        """The run that `name` means, if just one."""
        close = self._loose.get(_loosely(name), [])
        return self._exact.get(folded(name), close[0] if len(close) == 1 else None)


def _loosely(name: str) -> str:
    """The name without leading zeros, which spreadsheets drop, and with spaces for a file name's _."""
    return re.sub("^0+(?=[0-9]+$)", "", stem(folded(name))).replace("_", " ")


def runs_by_path(files: list[Path], runs: RunNames) -> dict[Path, str]:
    """Each file's run, where it has one.

    The run must stand at the same place in every path. Otherwise image 3 of run 7 could go to run 3.
    """
    readings = _readings(files, runs)
    if not readings:
        return {}
    best = max(
        readings, key=lambda place: (len(set(readings[place].values())), place[0], len(readings[place]))
    )
    chosen = readings[best]
    for rival in readings.values():
        as_good = len(rival) >= len(chosen) and len(set(rival.values())) >= 0.8 * len(set(chosen.values()))
        disputed = [file for file, run in chosen.items() if rival.get(file, run) != run]
        if as_good and disputed:
            raise InputError(
                f"{disputed[0]} could belong to run {chosen[disputed[0]]} or to run {rival[disputed[0]]}. "
                "Give the runs names that are unlike image numbers, or give the files a run column."
            )
    return chosen


def _readings(files: list[Path], runs: RunNames) -> dict[tuple[bool, int, int], dict[Path, str]]:
    """The runs that each place in the paths would give. A place is (a whole name?, depth, word)."""
    paths = [Path(os.path.abspath(file)) for file in files]
    root = os.path.commonpath([path.parent for path in paths])
    readings: dict[tuple[bool, int, int], dict[Path, str]] = defaultdict(dict)
    for file, path in zip(files, paths, strict=True):
        parts = path.relative_to(root).parts
        for depth, part in [*enumerate(parts), (-1, parts[-1])]:
            if run := runs.find(part):
                readings[True, depth, 0][file] = run
            for word, inside in _runs_inside(stem(part), runs).items():
                readings[False, depth, word][file] = inside
    return readings


def _runs_inside(name: str, runs: RunNames) -> dict[int, str]:
    """The longest run name that starts at each word of `name`."""
    pieces = list(_PIECE.finditer(name))
    return {
        word: run
        for word, first in enumerate(pieces)
        for last in pieces[word:]
        if (run := runs.find(name[first.start() : last.end()]))
    }
