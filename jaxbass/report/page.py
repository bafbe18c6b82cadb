"""The HTML page: one file, with its figures inside it."""

import base64
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbass.basics.answer import Answer
from jaxbass.basics.names import listing
from jaxbass.calibration.background import Background
from jaxbass.report.provenance import Provenance
from jaxbass.report.style import fix_layout, render

PIXELS_PER_INCH = 110


@dataclass
class Picture:
    caption: str
    files: dict[str, bytes]
    width: int

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        fix_layout(figure)
        return cls(caption, render(figure), round(PIXELS_PER_INCH * figure.get_figwidth()))


def render_page(
    title: str,
    answer: Answer,
    pictures: list[Picture],
    tables: dict[str, pd.DataFrame],
    provenance: Provenance,
    about: str,
    background: Background | None,
) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbass.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"cell": _cell, "base64": lambda content: base64.b64encode(content).decode()}
    templates.filters["listing"] = listing
    return templates.get_template("report.html").render(
        title=title,
        answer=answer,
        pictures=pictures,
        tables=tables,
        provenance=provenance,
        about=about,
        background=background,
    )


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e3 <= abs(float(value)) < 1e7 else f"{value:.4g}"
    return str(value)
