"""What it takes to reproduce a result."""

import os
import platform
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jaxbass
from jaxbass.basics.files import file_digest

_LIBRARIES = ("jax", "jaxlib", "blackjax", "numpy", "scipy", "pandas", "scikit-learn")


@dataclass(frozen=True)
class Provenance:
    """Each input's SHA-256, the options, the command line and the versions behind a result.

    Make one with `Provenance.of`, and pass it to `write_report`, which prints it at the foot of the page.

    >>> Provenance.of(options={"seed": 1}).options
    {'seed': 1}
    """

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

        Args:
            inputs: the files that were read, such as `study.sources`.
            options: the settings to show, by name.
            command: the words of the command line, if there was one.

        Returns:
            A `Provenance` with the files' hashes, and the versions of jaxbass and its libraries.

        >>> Provenance.of(command=["jaxbass", "inspect", "my study.csv"]).command
        "jaxbass inspect 'my study.csv'"
        """
        versions = {"jaxbass": jaxbass.__version__, "Python": platform.python_version()}
        versions |= {name: version(name) for name in _LIBRARIES} | {"system": platform.platform()}
        hashes = {os.fspath(path): file_digest(path) for path in inputs}
        return cls(hashes, dict(options or {}), shlex.join(command), versions)
