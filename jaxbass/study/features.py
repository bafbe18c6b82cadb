"""Choosing a study's features, and dealing with the cells of theirs that hold no number."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, as_list, counted, folded, listing, natural_order
from jaxbass.basics.ragged import thinned
from jaxbass.io.cells import as_quantity
from jaxbass.io.values.quantities import Quantity
from jaxbass.io.values.times import HOURS, MINUTES
from jaxbass.study.bookkeeping import bookkeeping, words
from jaxbass.study.design import RunRows, differ

Curves = str | Sequence[str] | Mapping[str, Sequence[str]] | None
Columns = dict[str, np.ndarray]

_FEWEST_POINTS = 3
_MOST_GAPS = 0.2  # past this share of particles, losing the column is taken to cost less than losing them
# A run's centre is known well enough from this many particles. This share at each end is pulled in.
PARTICLES_A_CENTRE, PULLED_IN = 500, 0.01


def curve_columns(curves: Curves, columns: Sequence[str]) -> dict[str, list[str]]:
    """Each curve's columns in order, from such a mapping or from the prefixes of numbered columns."""
    if isinstance(curves, Mapping):
        names = Names(columns)
        found = {
            curve: [names.match(point, "column") for point in points] for curve, points in curves.items()
        }
    else:
        found = {prefix.strip(" _-.") or prefix: _numbered(prefix, columns) for prefix in as_list(curves)}
    for curve, points in found.items():
        if len(points) < _FEWEST_POINTS:
            raise InputError(
                f"Curve {curve!r} has {counted(len(points), 'column')} and needs at least {_FEWEST_POINTS}, "
                f"named like {curve}_00, {curve}_01, ..."
            )
    return found


def _numbered(prefix: str, columns: Sequence[str]) -> list[str]:
    pattern = re.compile(re.escape(folded(prefix)) + r"[ _.-]?([0-9]+(?:\.[0-9]+)?)")
    places = {name: float(found[1]) for name in columns if (found := pattern.fullmatch(folded(name)))}
    return sorted(places, key=lambda name: (places[name], natural_order(name)))


def default_features(
    table: pd.DataFrame, names: list[str], runs: RunRows
) -> tuple[dict[str, Quantity], dict[str, str]]:
    """Those of the columns `names` that are measurements, and why each other one is not."""
    quantities, kept, left_out = {}, {}, {}
    all_words = frozenset(map(words, table.columns))
    for name in names:
        quantity = as_quantity(table[name])
        values = quantity.values[runs.rows]
        reason = (
            ("date or time" if _is_clock(table[name], quantity) else None)
            or _uninformative(table[name], values, runs)
            or bookkeeping(name, values, runs, all_words)
        )
        if reason:
            left_out[name] = reason
        else:
            quantities[name], kept[name] = quantity, values
    for name in _too_gappy(kept, runs):
        left_out[name] = f"no number in {np.isnan(kept.pop(name)).sum():,} of {runs.sizes.sum():,} rows"
    # A column that is mostly blank, as one of remarks is, may hold anything.
    for name, quantity in quantities.items():
        if quantity.fault and (name in kept or table[name].notna().mean() > 1 - _MOST_GAPS):
            quantity.checked(f"Column {name!r}")
    return {name: quantities[name] for name in kept}, left_out


def _is_clock(column: pd.Series, quantity: Quantity) -> bool:
    """Whether the cells are dates, or times such as 14:30. A cell such as '3 hours' is a measurement."""
    return quantity.is_date or (
        quantity.unit in (HOURS, MINUTES) and ":" in str(column.dropna().head().tolist())
    )


def _uninformative(column: pd.Series, values: np.ndarray, runs: RunRows) -> str | None:
    low, high = runs.extremes(values)
    if np.isnan(low).all():
        return "empty" if column.isna().all() else "not numeric"
    if not differ(np.nanmin(low), np.nanmax(high)):
        return "constant"
    if runs.sizes.max() == 1 or differ(low, high).all():
        return None
    varies, replicated = differ(low, high), runs.count(~np.isnan(values)) > 1
    steady = low[replicated & ~varies]
    # A condition with a typing slip in a few runs still differs between the other runs. A measurement that
    # is rarely non-zero also varies in few runs, but has one and the same value in all the others.
    slip = varies.sum() <= 0.2 * replicated.sum() and len(np.unique(steady)) > 1
    return "one value a run, like a condition" if slip or not varies.any() else None


def _gaps(columns: Columns) -> Columns:
    return {name: missing for name, values in columns.items() if (missing := np.isnan(values)).any()}


def _too_gappy(columns: Columns, runs: RunRows) -> list[str]:
    """Columns whose gaps would remove a fifth of all particles, or together over half of some run's."""
    gaps = _gaps(columns)
    if not gaps:
        return []
    # A row with no number at all is lost whichever columns stay.
    measured = ~np.logical_and.reduce([np.isnan(values) for values in columns.values()])
    lost, gappy = np.zeros_like(measured), []
    allowed = runs.count(measured) / 2
    for name in sorted(gaps, key=lambda name: gaps[name].sum()):
        missing = gaps[name] & measured
        if missing.sum() > _MOST_GAPS * measured.sum() or (runs.count(lost | missing) > allowed).any():
            gappy.append(name)
        else:
            lost |= missing
    return gappy


def complete_rows(columns: Columns) -> tuple[np.ndarray, list[str]]:
    """Which particles have a number for every feature, and a note that counts those that do not."""
    gaps = _gaps(columns)
    complete = np.ones(len(next(iter(columns.values()))), dtype=bool)
    for missing in gaps.values():
        complete &= ~missing
    note = (
        f"{(~complete).sum():,} of {counted(len(complete), 'particle')} left out for a missing, infinite or "
        f"text cell in: {listing(f'{name} ({missing.sum():,})' for name, missing in gaps.items())}."
    )
    return complete, [note] if gaps else []


def particles_by_run(columns: Columns, runs: RunRows) -> tuple[list[np.ndarray], np.ndarray, list[str]]:
    """Each run's complete particles as [particle, feature], which rows those are, and notes on the rest."""
    complete, notes = complete_rows(columns)
    sizes = runs.count(complete)
    if not sizes.all():
        blank = [name for name, values in columns.items() if np.isnan(runs.extremes(values)[0]).any()]
        raise InputError(
            f"No particle of {runs.named(sizes == 0)} has a number for every feature"
            f"{f' (there is none for {listing(blank)})' if blank else ''}. "
            "Fill the gaps, or leave out the run or the feature."
        )
    spans = (slice(start, start + size) for start, size in zip(runs.starts, runs.sizes, strict=True))
    return [kept_rows(columns, complete, span) for span in spans], complete, notes


def kept_rows(columns: Columns, keep: np.ndarray, span: slice = slice(None)) -> np.ndarray:
    """The rows to `keep` within `span`, as [particle, feature]."""
    matrix = np.array([values[span] for values in columns.values()]).T
    return np.ascontiguousarray(matrix if keep[span].all() else matrix[keep[span]])


def robust_centre(particles: np.ndarray) -> np.ndarray:
    """[feature]: a run's means, with its most extreme particles pulled in so that none decides one."""
    ordered = np.sort(thinned(particles, PARTICLES_A_CENTRE), axis=0)
    pulled = min(int(np.ceil(PULLED_IN * len(ordered))), (len(ordered) - 1) // 2)
    return ordered.clip(ordered[pulled], ordered[-1 - pulled]).mean(0)
