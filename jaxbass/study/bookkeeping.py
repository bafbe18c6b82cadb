"""Telling what software records about a particle (its number, its place) from what it measures."""

import re
from collections.abc import Collection

import numpy as np

from jaxbass.io.cells import all_whole
from jaxbass.study.design import RunRows

_THING = (
    "(row|line|record|particle|object|obj|cell|blob|grain|item|roi|region|event|track|spot|feature|image|img"
    "|picture|photo|frame|slice|field|fov|tile|file|page|sample|specimen|run|batch|rep|replicate|well|plate"
    "|site|scan|series|class|group|label|serial|measurement|obs|observation)"
)
_NUMBER = "(number|num|no|nr|index|idx|label|order|#)"
_IDENTIFIER = re.compile(
    f"(?!(area|size) )(.* )?(u?u?id|identifier)( .*)?|{_THING} ?(id|{_NUMBER})|{_NUMBER}|{_THING}|ch|counter"
    r"|(.* )?(object|image) number( .*)?|(.* )?parent .*|(source|calibration) image|level \d+"
)
_PLACE = "(cent(er|re|roid)|pos|position|loc|location|coord|coords|coordinates?|start|capture|stage|image)"
_AXIS = "(x|y|z|row|col|column)"
_POSITION = re.compile(
    f"[xy]m|b[xy]|feret ?[xy]|(.* )?{_AXIS} ?{_PLACE}|(.* )?{_PLACE}( of)?( ?(gravity|mass))? ?{_AXIS}"
    r"|(.* )?location .*|(.* )?centroid( weighted| local)*( \d)?|position|(com|cog|cm) [xyz]"
    rf"|(.* )?(bbox|bounding ?(box|rect|rectangle))( (min|max)(imum)?)? ?({_AXIS}|left|top|right|bottom|\d)"
    r"( ?(min|max|\d))?"
)
# Names that mean a position only beside their partner: a lone y is as likely a response.
_PAIRS = [("x", "y"), ("cx", "cy"), ("xc", "yc"), ("left", "top"), ("right", "bottom"), ("row", "col")]
_PAIRS += [(f"x{end}", f"y{end}") for end in ("min", "max", " min", " max")]
_PAIRS += [(f"{end} {x}", f"{end} {y}") for end in ("min", "max") for x, y in (("x", "y"), ("row", "col"))]
_CLOCK = re.compile("(.* )?(time ?stamp|date|date ?time|elapsed time)|(.* )?(metadata|execution time) .*")


def words(name: str) -> str:
    """'AreaShape_Center_X (px)' as 'area shape center x'."""
    bare = re.sub(r"\(.*?\)|\[.*?\]", " ", name).strip() or name
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", bare).lower()))


def bookkeeping(name: str, values: np.ndarray, runs: RunRows, columns: Collection[str]) -> str | None:
    """Why a column is no evidence, or None. `columns` holds the `words` of every column's name."""
    name = words(name)
    if all_whole(values):
        if _counts_rows(values, runs):
            return "row counter"
        if _IDENTIFIER.fullmatch(name):
            return "ID or image number"
    if re.fullmatch(r"(unnamed \d+)?", name):
        return "no name"
    if _CLOCK.fullmatch(name) or (name == "time" and _share(_steps(values, runs) >= 0) > 0.99):
        return "time stamp or metadata"
    pairs = [pair for pair in _PAIRS if name in pair or (name, pair) == ("z", ("x", "y"))]
    paired = runs.sizes.max() > 1 and any(x in columns and y in columns for x, y in pairs)
    return "position" if paired or _POSITION.fullmatch(name) else None


def _counts_rows(values: np.ndarray, runs: RunRows) -> bool:
    """Whether whole numbers go up by one, as they stand or once sorted. Sorted measurements tie and jump."""
    ordered = np.concatenate([np.sort(run) for run in np.split(values, runs.starts[1:])])
    candidates = (_steps(values, runs), _steps(ordered, runs), np.diff(np.sort(values)))
    return any(_share(steps == 1) >= 0.9 for steps in candidates)


def _steps(values: np.ndarray, runs: RunRows) -> np.ndarray:
    return np.delete(np.diff(values), runs.starts[1:] - 1)


def _share(flags: np.ndarray) -> float:
    """The share that is true, or zero from too few to tell."""
    return float(flags.mean()) if len(flags) >= 5 else 0.0
