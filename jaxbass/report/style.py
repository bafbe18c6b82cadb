"""The one style of every figure. Nothing here touches pyplot or leaves matplotlib's settings changed.

Draw inside `styled()` on the axes that `panels` gives, pass users' names through `label`, and `finish`:

>>> with styled():
...     figure, (axes,) = panels(1)
...     _ = axes.set_title(label("$x_1$"))
>>> sorted(render(finish(figure)))
['pdf', 'png']
"""

import io
import math
import os
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, rcsetup, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jaxbass.basics.files import replacing

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
ALARM = "#B3261E"
GREY = "#6B6B6B"
LIGHT_GREY = "#D4D4D4"
# The library's own methods look the same in every figure, whichever of them it shows.
_USUAL_METHODS = ("joint", "particle", "ridge", "extra_trees", "gp", "product")
# Whichever of these is installed supplies the Chinese, Japanese and Korean that DejaVu Sans lacks.
_WIDE_FONTS = {"Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"}

# The formats of every figure, with their metadata. Without a date, the same figure gives the same bytes.
FORMATS: dict[str, Any] = {"png": None, "pdf": {"CreationDate": None}}
DOTS_PER_INCH = 200

_SETTINGS = {
    "axes.prop_cycle": rcsetup.cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.formatter.limits": (-4, 6),
    "figure.labelsize": 10,
    "figure.titlesize": 11,
    "font.family": ["DejaVu Sans", *sorted(_WIDE_FONTS.intersection(font_manager.get_font_names()))],
    "font.size": 9,
    "grid.color": "#EBEBEB",
    "legend.frameon": False,
    "text.hinting": "no_hinting",  # text is then as wide in the PNG as in the PDF, so one layout suits both
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "savefig.dpi": DOTS_PER_INCH,
    "pdf.fonttype": 42,  # journals ask for TrueType, and it keeps text searchable
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style for the length of a block, or as `@styled()` to a function.

    >>> import matplotlib
    >>> with styled():
    ...     matplotlib.rcParams["font.size"]
    9.0
    """
    with style.context(["default", _SETTINGS]):
        yield


class StyledFigure(Figure):
    """A figure that keeps its style when saved later, and shows in a notebook without pyplot."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with styled():
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def panels(count: int, width: float = 2.6, height: float = 2.4) -> tuple[Figure, list[Axes]]:
    """Make a figure of equal panels, in rows of at most five.

    Args:
        count: how many panels.
        width: of each panel, in inches.
        height: of each panel, in inches.

    Returns:
        The figure, and a list of its axes in reading order.

    >>> figure, axes = panels(2)
    >>> len(axes)
    2
    """
    columns = count if count <= 3 else min(5, math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    # A lone panel is larger, which leaves room for a legend.
    size = (max(columns * width, 5.2), rows * height * (1.3 if count == 1 else 1) + 0.6)
    figure = StyledFigure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def label(name: object, width: int = 28) -> str:
    r"""Turn a user's name for something into text that matplotlib will not read as mathematics.

    Args:
        name: what to show.
        width: the most characters on a line.

    Returns:
        The text, on at most three lines.

    >>> print(label("cost in $"))
    cost in \$
    """
    lines = textwrap.wrap(str(name), width, max_lines=3, placeholder="…")
    return "\n".join(lines).replace("$", r"\$")


def looks(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Choose a colour and a marker for each method, so that a figure also reads in black and white.

    Args:
        methods: their names. jaxbass's own methods always get the same look.

    Returns:
        For each method, keyword arguments for matplotlib's `plot`.

    >>> looks(["joint", "mine"])["joint"]
    {'color': '#0072B2', 'marker': 'o'}
    """
    shown = list(dict.fromkeys(methods))
    places = {method: _USUAL_METHODS.index(method) for method in shown if method in _USUAL_METHODS}
    free = [place for place in range(len(shown)) if place not in places.values()]
    places |= zip([method for method in shown if method not in places], free, strict=False)
    return {
        method: {"color": COLORS[place % len(COLORS)], "marker": MARKERS[place % len(MARKERS)]}
        for method, place in places.items()
    }


def finish(figure: Figure, title: str | None = None) -> Figure:
    """Add one legend below the panels, for all that they label, and a title above.

    Args:
        figure: a figure from `panels`.
        title: plain text, or None for no title.

    Returns:
        The same figure.

    >>> finish(panels(1)[0], "Errors").get_suptitle()
    'Errors'
    """
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries.update(zip(names, handles, strict=True))
    if entries:
        widest = max(len(line) for name in entries for line in name.split("\n"))
        columns = max(1, int(figure.get_figwidth() / (0.55 + 0.065 * widest)))
        figure.legend(entries.values(), list(entries), loc="outside lower center", ncols=columns)
    if title:
        figure.suptitle(label(title, int(11 * figure.get_figwidth())))
    return figure


def render(figure: Figure) -> dict[str, bytes]:
    """The contents of the figure's file in each format, by suffix."""
    files = {}
    for suffix, metadata in FORMATS.items():
        content = io.BytesIO()
        figure.savefig(content, format=suffix, metadata=metadata)
        files[suffix] = content.getvalue()
    return files


@styled()
def fix_layout(figure: Figure) -> None:
    """Lay a finished figure out for good. Otherwise each `savefig` lays it out anew, and draws it twice."""
    if engine := figure.get_layout_engine():
        # At the PNG's resolution, so that its text is measured only once.
        figure.set_dpi(DOTS_PER_INCH)
        FigureCanvasAgg(figure)
        engine.execute(figure)
        figure.set_layout_engine(None)


def save_figure(figure: Figure, stem: str | os.PathLike[str]) -> None:
    """Write a figure as `stem`.png and `stem`.pdf, replacing any files of those names.

    Args:
        figure: any matplotlib figure.
        stem: the files' path, without a suffix.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_figure(panels(1)[0], f"{folder}/errors")
    ...     sorted(os.listdir(folder))
    ['errors.pdf', 'errors.png']
    """
    for suffix, content in render(figure).items():
        with replacing(f"{os.fspath(stem)}.{suffix}") as scratch:
            scratch.write_bytes(content)
