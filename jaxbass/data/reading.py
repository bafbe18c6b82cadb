"""Reading one file into a table."""

import pandas as pd

from jaxbass.data.locate import PathLike


def read_table(path: PathLike) -> pd.DataFrame:
    """Read a table, a row a particle."""
    return pd.read_csv(path, dtype={"run": str})
