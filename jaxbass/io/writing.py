"""Writing tables as CSV files that are safe to open in a spreadsheet."""

import re

import pandas as pd

from jaxbass.basics.files import replacing
from jaxbass.io.locate import PathLike

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = r"'*\s*[=+\-@]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write `table` without its index, all or nothing; gzipped if `path` ends in .gz.

    Text that a spreadsheet would run, such as =1+1, gets a leading apostrophe, which `read_table` takes off.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_table(pd.DataFrame({"run": ["=1+1"], "x": [-2.5]}), f"{folder}/table.csv")
    ...     pathlib.Path(folder, "table.csv").read_text().split()
    ['run,x', "'=1+1,-2.5"]
    """
    safe = table.rename(columns=_inert)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            safe.isetitem(place, table.iloc[:, place].astype(object).map(_inert))
    # Without a name or a time in the gzip header, equal tables give equal files.
    packing = {"method": "gzip", "mtime": 0, "filename": "", "compresslevel": 6}
    with replacing(path) as scratch, scratch.open("wb") as file:
        compression = packing if scratch.suffix.lower() == ".gz" else None
        safe.to_csv(file, index=False, lineterminator="\n", compression=compression)


def _inert(cell: object) -> object:
    risky = isinstance(cell, str) and re.match(FORMULA, cell) and not re.fullmatch(_NUMBER, cell)
    return f"'{cell}" if risky else cell
