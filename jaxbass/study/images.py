"""Images: groups of particles within a run, which may differ from each other by more than chance."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxbass.io.cells import as_labels
from jaxbass.study.bookkeeping import words

_IMAGE = re.compile(
    "(source |metadata )?(image|img|field|field of view|fov|frame|micrograph|picture|photo|tile)"
    "( ?(id|number|num|no|nr|index|idx|name|file|file ?name|#))?"
)
# Some cameras take an image of each particle. Such images are no groups.
FEWEST_PARTICLES_AN_IMAGE = 2


def image_column(table: pd.DataFrame, candidates: Iterable[str], runs: np.ndarray | int = 0) -> str | None:
    """The first column that is plainly named as an image and groups the rows, given each row's run."""
    for name in candidates:
        if _IMAGE.fullmatch(words(name)):
            pairs = pd.DataFrame({"image": table[name].to_numpy(), "run": runs})
            if FEWEST_PARTICLES_AN_IMAGE * (~pairs.duplicated()).sum() <= len(table):
                return name
    return None


def image_codes(table: pd.DataFrame, column: str | None) -> np.ndarray | None:
    """A number for each row's image: by `column`, or else by its file if the table came from several."""
    if column is not None:
        return as_labels(table[column])[0]
    sizes = table.attrs.get("file_rows", [])
    return np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 and sum(sizes) == len(table) else None


def renumbered(codes: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 with no gaps."""
    return np.unique(codes, return_inverse=True)[1]
