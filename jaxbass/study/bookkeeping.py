"""Telling what software records about a particle (its number, its place) from what it measures."""

import re
from collections import Counter
from functools import lru_cache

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
    f"(?!(area|size) )(.* )?(u?u?id|identifier|rank|idx)( .*)?|{_THING} ?(id|{_NUMBER})|{_NUMBER}|{_THING}|ch"
    r"|counter|(.* )?(object|image|img|frame) (number|no|index)( .*)?|(.* )?parent .*"
    r"|(source|calibration) image|level \d+"
)
_PLACE = "(cent(er|re|roid)|pos|position|loc|location|coord|coords|coordinates?|start|capture|stage|image)"
_AXIS = "(x|y|z|row|col|column)"
_POSITION = re.compile(
    f"[xy]m|b[xy]|feret ?[xy]|(.* )?{_AXIS} ?{_PLACE}|(.* )?{_PLACE}( of)?( ?(gravity|mass))? ?{_AXIS}"
    r"|(.* )?location .*|(.* )?centroid( weighted| local)*( \d)?|position|(com|cog|cm) [xyz]"
    rf"|(.* )?(bbox|bounding ?(box|rect|rectangle))( (min|max)(imum)?)? ?({_AXIS}|left|top|right|bottom|\d)"
    r"( ?(min|max|\d))?"
)
# A word for one axis, and the word for the other. A name is a position if its twin is a column too.
_AXES = [("left", "top"), ("right", "bottom"), ("row", "col"), ("row", "column"), ("lat", "lon")]
_AXES += [("latitude", "longitude"), ("x", "y")]
_AXES += [(f"{start}x", f"{start}y") for start in ("b", "c", "min", "max", "pos")]
_AXES += [(f"x{end}", f"y{end}") for end in ("m", "c", "min", "max", "start", "end", "pos", "0")]
# With one of these words, a name is a measurement along an axis (Size X) or a duration (rise time).
_MEASURE = re.compile(
    r"\b(size|length|width|height|extent|span|diam(eter)?|radius|axis|proj(ection|ected)?|feret|caliper|chord"
    r"|sigma|sd|std|var(iance)?|fwhm|moments?|inertia|skew(ness)?|kurtosis|gradient|slope|angle|tilt|ratio"
    r"|velocity|vel|speed|acceleration|displacement|force|strain|stress|intensity|colou?r|cie|chromaticity"
    r"|rise|fall|peak|pulse|transit|passage|flight|residence|retention|dwell|decay|life|relaxation|response|lag"
    r"|doubling|division|settling|dissolution|reaction|contact|survival|recovery|duration|constant)\b"
)
_STAMP = re.compile(
    "(.* )?(time ?stamp|date|date ?time|elapsed time)( .*)?|(.* )?(metadata|execution time) .*"
)
_TIME = re.compile(r"\b(time|timepoint)\b")
_UNIT = re.compile("( (px|pix|pixels?|[nuμµmc]m|microns?|m?s|sec|seconds))+$")


def words(name: str) -> str:
    """'AreaShape_Center_X (px)' as 'area shape center x', and 'BBLeftPix' as 'bb left'."""
    bare = re.sub(r"\(.*?\)|\[.*?\]", " ", name).strip() or name
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", bare).lower()
    return _UNIT.sub("", " ".join(re.findall(r"[^\W_]+|#", spaced)))


def bookkeeping(name: str, values: np.ndarray, runs: RunRows, columns: frozenset[str]) -> str | None:
    """Why a column is no measurement, or None. `columns` holds the `words` of every column's name."""
    name = words(name)
    forms = {name, _without_prefix(name, columns)}
    if all_whole(values):
        if _counts_rows(values, runs):
            return "row counter"
        if any(map(_IDENTIFIER.fullmatch, forms)):
            return "ID or image number"
    if re.fullmatch(r"(unnamed \d+)?", name):
        return "no name"
    # With one row a run there is no image to have a place in, and x and y are likely to be measurements.
    on_axis = runs.sizes.max() > 1 and not _MEASURE.search(name)
    if _is_time(name, values, runs) or (on_axis and _beside_x_and_y(name, ("t", "time"), columns)):
        return "time stamp or metadata"
    if on_axis and (_has_twin(name, columns) or _beside_x_and_y(name, ("z", "zm"), columns)):
        return "position"
    return "position" if any(map(_POSITION.fullmatch, forms)) else None


def _without_prefix(name: str, columns: frozenset[str]) -> str:
    """The name without a first word that only says whose column it is, as in object_label."""
    first, _, rest = name.partition(" ")
    if not rest or rest[0].isdigit():
        return name
    return rest if first in ("object", "obj", "image", "img", _common_first_word(columns)) else name


@lru_cache(maxsize=1)  # it is asked for once a column, and a table may have thousands
def _common_first_word(columns: frozenset[str]) -> str | None:
    word, uses = Counter(column.partition(" ")[0] for column in columns).most_common(1)[0]
    return word if 2 * uses > len(columns) else None


def _is_time(name: str, values: np.ndarray, runs: RunRows) -> bool:
    """Whether a column says when a particle was recorded, and not how long something took."""
    if _STAMP.fullmatch(name):
        return True
    if not _TIME.search(name) or _MEASURE.search(name):
        return False
    return (name != "time" and runs.sizes.max() > 1) or _share(_steps(values, runs) >= 0) > 0.99


def _has_twin(name: str, columns: frozenset[str]) -> bool:
    """Whether swapping one word for that of the other axis gives another column, as with Atlas_X, Atlas_Y."""
    pairs = [pair for axes in _AXES for pair in (axes, axes[::-1])]
    return any(_swapped(name, word, other) in columns for word, other in pairs if word in name.split())


def _beside_x_and_y(name: str, axes: tuple[str, ...], columns: frozenset[str]) -> bool:
    """Whether the name has one of `axes`, such as z or t, where two other columns have x and y."""
    for axis in set(axes) & set(name.split()):
        if all(_swapped(name, axis, other + "m" * (axis == "zm")) in columns for other in "xy"):
            return True
    return name == "t" and any("x" in column.split() and _is_place(column, columns) for column in columns)


def _is_place(name: str, columns: frozenset[str]) -> bool:
    return _has_twin(name, columns) and not _MEASURE.search(name)


def _swapped(name: str, word: str, other: str) -> str:
    return " ".join(other if each == word else each for each in name.split())


def _counts_rows(values: np.ndarray, runs: RunRows) -> bool:
    """Whether whole numbers go up by one, as they stand or once sorted. Measurements have ties and gaps."""
    ordered = np.concatenate([np.sort(run) for run in np.split(values, runs.starts[1:])])
    candidates = (_steps(values, runs), _steps(ordered, runs), np.diff(np.sort(values)))
    return any(_share(steps == 1) >= 0.9 for steps in candidates)


def _steps(values: np.ndarray, runs: RunRows) -> np.ndarray:
    return np.delete(np.diff(values), runs.starts[1:] - 1)


def _share(flags: np.ndarray) -> float:
    """The share that is true, or zero from too few to tell."""
    return float(flags.mean()) if len(flags) >= 5 else 0.0
