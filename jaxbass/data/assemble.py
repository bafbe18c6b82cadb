"""A study from files."""

from typing import Any

import pandas as pd

from jaxbass.data.locate import PathLike, Source, list_files
from jaxbass.data.reading import read_table
from jaxbass.data.study import Study


def read_study(source: Source, *, design: PathLike | None = None, run: str = "run", **options: Any) -> Study:
    """Read a study."""
    files = list_files(source, without=design)
    study = Study(pd.concat(map(read_table, files)), run=run, **options)
    study.sources = files
    return study
