"""A result's folder: checked before the work starts, and filled all at once when it is done."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.files import replacing
from jaxbass.io.destinations import Inputs, check_replaceable, check_writable
from jaxbass.io.writing import write_table
from jaxbass.storage.records import Saveable

PAGE = "report.html"
# All that each kind of result may write, besides the page. The first name tells the two kinds apart.
CONTENTS = {
    "calibration": (
        *("posterior.jaxbass", "summary.csv", "probabilities.csv", "information.csv", "diagnostics.csv"),
        *("posterior.png", "posterior.pdf"),
    ),
    "evaluation": (
        *("evaluation.jaxbass", "predictions.csv", "metrics.csv", "probabilities.csv", "diagnostics.csv"),
        *(f"{figure}.{suffix}" for figure in ("errors", "probabilities") for suffix in ("png", "pdf")),
        *("estimates-*.png", "estimates-*.pdf"),
    ),
}

Content: TypeAlias = pd.DataFrame | Saveable | bytes


def check_folder(folder: Path, kind: str, inputs: Inputs = ()) -> None:
    """Refuse a folder that cannot be written, or where this kind of result would replace something else."""
    check_writable(folder)
    check_replaceable(_present(folder, kind), inputs)
    for other, (marker, *_) in CONTENTS.items():
        if other != kind and (folder / marker).exists() and (folder / PAGE).exists():
            raise InputError(f"{folder} holds the report of an earlier {other}; choose another folder.")


def fill_folder(folder: Path, kind: str, files: Mapping[str, Content]) -> None:
    """Write every file beside its place, then move them all in, and remove what an earlier result left."""
    earlier = _present(folder, kind) if (folder / CONTENTS[kind][0]).exists() else []
    with ExitStack() as moves:
        for name, content in files.items():
            scratch = moves.enter_context(replacing(folder / name))
            if isinstance(content, pd.DataFrame):
                write_table(content, scratch)
            elif isinstance(content, bytes):
                scratch.write_bytes(content)
            else:
                content.save(scratch)
    for path in earlier:
        if path.name not in files:
            path.unlink()


def _present(folder: Path, kind: str) -> list[Path]:
    return [path for pattern in (PAGE, *CONTENTS[kind]) for path in folder.glob(pattern)]
