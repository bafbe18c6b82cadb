"""Checks on where a result will go, made before the long work starts."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jaxbass.basics.errors import InputError

Inputs = Iterable[str | os.PathLike[str]]


def check_file(path: Path, inputs: Inputs = ()) -> None:
    """Refuse a file that cannot be written, or that is one of the inputs."""
    check_writable(path.parent)
    check_replaceable([path], inputs)


def check_replaceable(outputs: Iterable[Path], inputs: Inputs) -> None:
    existing = [path for path in outputs if path.exists()]
    for path in existing:
        # Moving a finished file onto a device such as /dev/null would replace the device.
        if not path.is_file():
            raise InputError(
                f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'no plain file'}."
            )
    for source in filter(os.path.exists, inputs):
        if any(path.samefile(source) for path in existing):
            raise InputError(f"The output would overwrite the input {source}; write it somewhere else.")


def check_writable(folder: Path) -> None:
    """Try the nearest folder that exists, so that the check leaves nothing behind."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write into {folder}: {nearest} is a file, not a folder.")
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}.") from error
