"""Upkeep of JAX's folder of compiled programs.

JAX writes an entry in place and never writes it again, so one that a kill or a full disk cut short would
fail, with a warning, in every later process. By default JAX also lets the folder grow without limit.
"""

import re
from contextlib import suppress
from pathlib import Path

from jaxbass.basics.files import replacing

LARGEST_BYTES = 2**30  # a command adds a few megabytes, so this holds the programs of hundreds of studies
_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache")
_LAST_CHECK = ".jaxbass-checked"


def remove_damaged(folder: Path) -> None:
    """Delete the entries that JAX cannot read. Only those changed since the last check are tried."""
    # A cache only saves time, so a read-only folder or a JAX without this private function must stop nothing.
    with suppress(OSError, ImportError), replacing(folder / _LAST_CHECK) as this_check:
        from jax._src.compilation_cache import decompress_executable

        last_check = folder / _LAST_CHECK
        since = last_check.stat().st_mtime_ns if last_check.exists() else 0
        this_check.touch()
        for entry in _entries(folder):
            try:
                if entry.stat().st_ctime_ns >= since:
                    decompress_executable(entry.read_bytes())
            except Exception:  # each of JAX's three compressors has its own type of error
                entry.unlink(missing_ok=True)


def shrink(folder: Path) -> None:
    """Delete the entries that were used longest ago, until the rest fit in `LARGEST_BYTES`."""
    with suppress(OSError):
        found = {entry: entry.stat() for entry in _entries(folder)}
        total = 0
        for entry in sorted(found, key=lambda entry: -max(found[entry].st_atime, found[entry].st_mtime)):
            total += found[entry].st_size
            if total > LARGEST_BYTES:
                entry.unlink(missing_ok=True)


def _entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _ENTRY.fullmatch(path.name)]
