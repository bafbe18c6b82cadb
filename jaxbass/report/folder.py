"""A result's folder, for any kind of result: a page, with tables, figures and saved objects beside it."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from jaxbass.io.destinations import Destination, Inputs
from jaxbass.io.writing import write_table
from jaxbass.storage.records import Saveable

PAGE = "report.html"

Content: TypeAlias = pd.DataFrame | Saveable | bytes


def check_folder(folder: Path, kind: str, names: Iterable[str], inputs: Inputs, overwrite: bool) -> None:
    """Refuse, before the work starts, a folder where the page or these files would replace a user's own."""
    Destination(folder, "report", kind, inputs, overwrite).check([PAGE, *names])


def fill_folder(
    folder: Path, kind: str, files: Mapping[str, Content], inputs: Inputs, overwrite: bool
) -> None:
    """Put these files in place of the earlier result's. The same check is made again, on their real names."""
    writers = {name: partial(write_content, content) for name, content in files.items()}
    Destination(folder, "report", kind, inputs, overwrite).write(writers)


def write_content(content: Content, path: Path) -> None:
    if isinstance(content, pd.DataFrame):
        write_table(content, path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content.save(path)
