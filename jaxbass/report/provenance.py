"""What it takes to reproduce a result."""

import hashlib
import os
import platform
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jaxbass

_LIBRARIES = ("jax", "jaxlib", "blackjax", "numpy", "scipy", "pandas", "scikit-learn")


@dataclass(frozen=True)
class Provenance:
    """Each input's SHA-256, the options, the command line and the versions behind a result."""

    inputs: dict[str, str]
    options: dict[str, Any]
    command: str
    versions: dict[str, str]

    @classmethod
    def of(
        cls,
        inputs: Iterable[str | os.PathLike[str]] = (),
        options: Mapping[str, Any] | None = None,
        command: Sequence[str] = (),
    ) -> "Provenance":
        """Record these now. Call it when the inputs are read, since they may change during a long run.

        >>> Provenance.of(command=["jaxbass", "inspect", "my study.csv"]).command
        "jaxbass inspect 'my study.csv'"
        """
        versions = {"jaxbass": jaxbass.__version__, "Python": platform.python_version()}
        versions |= {name: version(name) for name in _LIBRARIES} | {"system": platform.platform()}
        hashes = {os.fspath(path): _sha256(path) for path in inputs}
        return cls(hashes, dict(options or {}), shlex.join(command), versions)


def _sha256(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
