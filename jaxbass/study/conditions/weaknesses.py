"""What a design cannot teach: ranges with no runs, and conditions that were never varied apart."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from jaxbass.study.conditions.scales import to_scale
from jaxbass.study.conditions.ties import Sum

WIDE_GAP = 0.4  # of the range: two or three levels leave such gaps, and four even ones do not
CHANCE_OF_GAP = 0.01  # runs spread at random leave gaps too, and new runs like them do fall there
# The share of one condition's variance that another explains. Natural mixtures, such as the fat and water of
# meat, reach 0.98 and can still be told apart.
CONFOUNDED = 0.99
WHOLES = (1, 100)


def gaps(values: np.ndarray, offset: float | None = None) -> list[tuple[float, float]]:
    """The neighbouring values of a numeric condition between which a wide stretch has no run.

    >>> gaps(np.array([20.0, 80.0] * 5))
    [(20.0, 80.0)]
    """
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    scaled = to_scale(distinct, offset)
    widths = np.diff(scaled) / (np.ptp(scaled) or 1)
    wide = (widths > WIDE_GAP) & (len(values) * (1 - widths) ** (len(values) - 2) < CHANCE_OF_GAP)
    return [(float(distinct[i]), float(distinct[i + 1])) for i in np.flatnonzero(wide)]


def confounded_pairs(design: Mapping[str, np.ndarray], sums: Sequence[Sum]) -> list[tuple[str, str]]:
    """Pairs of conditions of which one all but fixes the other, unless they are the two shares of a whole.

    A numeric condition is an array of floats, and a categorical one of level numbers, with −1 for a blank.

    >>> confounded_pairs({"a": np.arange(9.0), "b": np.arange(9.0) ** 2, "c": np.arange(9) % 3}, [])
    [('a', 'b')]
    """
    shares = [set(parts) for parts, total in sums if np.isclose(total, WHOLES, rtol=0.01).any()]
    forms = [_forms(column) for column in design.values()]
    # The squared correlations between two conditions' columns add up to at least the share explained, so
    # one table of them rules out nearly all pairs.
    starts = np.cumsum([0, *(values.shape[1] for values, _ in forms)])[:-1]
    squares = (_squared_correlations(np.hstack(form)) for form in zip(*forms, strict=True))
    most = np.maximum(*(np.add.reduceat(np.add.reduceat(each, starts), starts, 1) for each in squares))

    def confounded(a: int, b: int) -> bool:
        both = ~np.isnan(forms[a][0][:, 0] + forms[b][0][:, 0])
        pairs = [(x[both], y[both]) for x, y in zip(forms[a], forms[b], strict=True)]
        return any(max(_explained(x, y), _explained(y, x)) >= CONFOUNDED for x, y in pairs)

    names = list(design)
    return [
        (names[a], names[b])
        for a, b in combinations(range(len(names)), 2)
        if most[a, b] >= CONFOUNDED and {names[a], names[b]} not in shares and confounded(a, b)
    ]


def _forms(column: np.ndarray) -> list[np.ndarray]:
    """[run, column] as values and as ranks, which show a curved tie. Levels are indicators in both.

    A run with no value is NaN.
    """
    column = column[:, None]
    if column.dtype.kind != "f":
        return [np.where(column < 0, np.nan, column == np.arange(max(1, column.max() + 1)))] * 2
    ordered = np.sort(column[:, 0])
    ranks = ordered.searchsorted(column, "left") + ordered.searchsorted(column, "right")
    return [column, np.where(np.isnan(column), np.nan, ranks)]


def _squared_correlations(columns: np.ndarray) -> np.ndarray:
    """Each pair's, over the runs that have both values."""
    present = 1.0 - np.isnan(columns)
    values = np.nan_to_num(columns - np.nansum(columns, 0) / np.maximum(present.sum(0), 1))
    sums, counts = values.T @ present, np.maximum(present.T @ present, 1)
    squares = (values**2).T @ present - sums**2 / counts
    return (values.T @ values - sums * sums.T / counts) ** 2 / np.maximum(squares * squares.T, 1e-300)


def _explained(x: np.ndarray, y: np.ndarray) -> float:
    """The adjusted R² of y on x; 0 where there are too few runs to tell it from chance."""
    if len(x) < 5:
        return 0.0
    x, y = x - x.mean(0), y - y.mean(0)
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    spare, total = len(x) - 1 - rank, np.sum(y**2)
    if spare < 3 or not total:
        return 0.0
    return float(1 - np.sum((y - x @ slopes) ** 2) / spare / (total / (len(x) - 1)))


def never_apart(pair: tuple[str, str]) -> str:
    return f"{pair[0]} and {pair[1]} were never varied apart, so the study cannot tell their effects apart."


def no_runs_between(name: str, gap: tuple[float, float]) -> str:
    return f"No run has {name} between {gap[0]:g} and {gap[1]:g}, so its effect there is a guess."


def weaknesses_of(design: pd.DataFrame, log: Mapping[str, float], sums: Sequence[Sum]) -> list[str]:
    """A sentence on each weakness of a design."""
    numeric = design.select_dtypes("number")
    columns = {
        name: column.to_numpy(float) if name in numeric else pd.factorize(column)[0]
        for name, column in design.items()
    }
    sentences = [never_apart(pair) for pair in confounded_pairs(columns, sums)]
    for name, column in numeric.items():
        sentences += [no_runs_between(name, gap) for gap in gaps(column.to_numpy(float), log.get(name))]
    for name, column in design.drop(columns=numeric.columns).items():
        counts = column.value_counts()
        sentences += [f"Only one run has {name} = {level}." for level in counts.index[counts == 1]]
    if len(design) < design.shape[1] + 2:
        sentences.append(f"{len(design)} runs are too few to separate {design.shape[1]} conditions' effects.")
    return sentences
