"""Finding the files that a path, a folder, a glob or a list of them stands for."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from jaxbass.basics.errors import InputError
from jaxbass.basics.limits import LIMITS, enforce
from jaxbass.basics.names import natural_order

PathLike = str | os.PathLike[str]
Source = PathLike | Iterable[PathLike]

_SUFFIXES = (
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".dat",
    ".xls",
    ".xlsx",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".parquet",
    ".pq",
)
_ENDING = re.compile(rf"(?i)({'|'.join(map(re.escape, _SUFFIXES))})(\.gz)?$")


def list_files(source: Source, *, without: PathLike | None = None) -> list[Path]:
    """The files that would be read for `source`, each once and in a fixed order, less the file `without`.

    A folder stands for the tables in it and below it, other than hidden files and read-me files.

    >>> [path.name for path in list_files(__file__)]
    ['locate.py']
    """
    entries = [source] if isinstance(source, str | os.PathLike) else list(source)
    files = {path.resolve(): path for entry in entries for path in _expand(Path(entry).expanduser())}
    if without is not None:
        files.pop(Path(without).expanduser().resolve(), None)
    if not files:
        raise InputError("No particle files were given.")
    return sorted(files.values(), key=lambda path: natural_order(str(path)))


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        pattern = os.path.join(glob.escape(str(path)), "**", "*")
        if found := [match for match in _matches(pattern, path) if _is_table(match)]:
            return found
        raise InputError(f"The folder {path} holds no tables ({', '.join(_SUFFIXES)}).")
    if path.exists():
        return [path]
    if found := [file for match in _matches(str(path), path) for file in _expand(match)]:
        return found
    raise InputError(f"No file matches {path}." if glob.has_magic(str(path)) else f"{path} does not exist.")


def _matches(pattern: str, where: Path) -> list[Path]:
    found = [Path(match) for match in islice(glob.iglob(pattern, recursive=True), LIMITS["files"] + 1)]
    enforce("files", len(found), where)
    return [path for path in found if not path.name.startswith("~$")]  # Excel's lock on an open workbook


def _is_table(path: Path) -> bool:
    return stem(path.name) != path.name and not path.name.lower().startswith("readme") and path.is_file()


def stem(name: str) -> str:
    """A file's name without the suffix of a table: R1.5.csv.gz gives R1.5."""
    return re.sub(_ENDING, "", name)
