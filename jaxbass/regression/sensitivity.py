"""Sobol indices and main effects, by name and in the user's units."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.intervals import summarised
from jaxbass.basics.names import listing, match_name
from jaxbass.beliefs import RANKS, Beliefs, level_chances, unit_quantiles
from jaxbass.encoding import InputSpace
from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.regression.mixture.integration import Conditionals
from jaxbass.regression.output_map import OutputMap
from jaxbass.spline import sobol

QUANTILES = 512  # stand for a distribution that is not uniform
CURVE_POINTS = 51
# A process's interactions are sought in sets of up to this size, among the inputs that have most unexplained:
# this many sets of each size. Beyond pairs, an input is left out once its remainder is negligible.
LARGEST_SET, MOST_SETS, NEGLIGIBLE = 4, 45, 0.002


class Function(NamedTuple):
    """Draws of a surface's mean, with the names and units of its inputs and outputs."""

    inputs: InputSpace
    outputs: OutputMap
    ensemble: Ensemble
    chosen: np.ndarray  # the draws to use


def measure_of(inputs: InputSpace, bounds: Any, prior: Any) -> sobol.Measure:
    """Uniform on each input's range or levels, unless `bounds` or `prior` says otherwise."""
    beliefs = Beliefs.of(inputs, None, bounds, prior)
    count = len(inputs.names)
    size = QUANTILES if set(beliefs.prior) - set(inputs.levels) else inputs.level_counts.max()
    measure = sobol.Measure(np.zeros(count), np.ones(count), np.zeros((count, size)), np.zeros((count, size)))
    for i, name in enumerate(inputs.names):
        if levels := inputs.levels.get(name):
            chances = level_chances(name, beliefs.prior.get(name, {}), levels)
            measure.nodes[i, : len(levels)] = range(len(levels))
            measure.weights[i, : len(levels)] = chances / chances.sum()
        elif name in beliefs.prior:
            values = np.interp((np.arange(size) + 0.5) / size, RANKS, unit_quantiles(name, beliefs, inputs))
            measure.nodes[i], measure.weights[i] = values, 1 / size
            measure.low[i], measure.high[i] = measure.nodes[i, [0, -1]]
        elif name in beliefs.bounds:
            measure.low[i], measure.high[i] = unit_quantiles(name, beliefs, inputs)[[0, -1]]
    return measure


def indices(
    surface: Function,
    interactions: bool,
    *,
    by_output: bool = False,
    groups: Mapping[str, Sequence[str]] | None = None,
    bounds: Any = None,
    prior: Any = None,
    relative: bool = True,
) -> tuple[dict[str, np.ndarray], pd.Index]:
    """Draws [draw, row] of each kind of index, and the rows' labels."""
    names, group_of = _grouping(surface.inputs, groups)
    measure, loadings = measure_of(surface.inputs, bounds, prior), surface.outputs.loadings
    size = np.abs(loadings).max() or 1  # so that squares neither overflow nor vanish
    method = _integrated if surface.ensemble.with_process else _exact
    variances, sets = method(surface, measure, loadings / size, group_of, interactions, by_output)
    rows = [" × ".join(names[group] for group in each) for each in sets] if interactions else names
    parts, whole = variances[:, :-1], variances[:, -1:]
    values = np.minimum(1, parts / np.where(whole > 0, whole, 1)) if relative else parts * size**2
    kinds = ["share"] if interactions else ["first", "total"]
    index = pd.Index(rows, name="inputs" if interactions else "input")
    if by_output:
        index = pd.MultiIndex.from_product([surface.outputs.names, index], names=["output", index.name])
    each = zip(kinds, np.split(values, len(kinds), axis=1), strict=True)
    return {kind: part.mT.reshape(len(part), -1) for kind, part in each}, index


def _exact(
    surface: Function,
    measure: sobol.Measure,
    loadings: np.ndarray,
    group_of: list[int],
    interactions: bool,
    by_output: bool,
) -> tuple[np.ndarray, list[tuple[int, ...]]]:
    """Variances [draw, index, output], the whole last, and with `interactions` their sets of groups.

    Without `interactions`, the indices are each group's first and then each group's total.
    """
    found: list[tuple[int, ...]] = []

    def combine(sets: list[frozenset[int]]) -> list[list[int]]:
        exactly, including = defaultdict(list), defaultdict(list)
        for place, each in enumerate(sets):
            touched = tuple(sorted({group_of[i] for i in each}))
            exactly[touched].append(place)
            for group in touched:
                including[group].append(place)
        if interactions:
            found.extend(
                sorted((each for each in exactly if len(each) > 1), key=lambda each: (len(each), each))
            )
            chosen = [exactly[each] for each in found]
        else:
            groups = range(max(group_of) + 1)
            chosen = [exactly[(i,)] for i in groups] + [including[i] for i in groups]
        return [*chosen, list(range(1, len(sets)))]

    splines, form = surface.ensemble.splines.take(surface.chosen), surface.ensemble.form
    return sobol.variances(splines, form, measure, loadings, combine, not by_output), found


def _integrated(
    surface: Function,
    measure: sobol.Measure,
    loadings: np.ndarray,
    group_of: list[int],
    interactions: bool,
    by_output: bool,
) -> tuple[np.ndarray, list[tuple[int, ...]]]:
    """As `_exact`, for draws among which are a process's. In those, every set of inputs has some variance."""
    conditionals, groups = Conditionals(surface.ensemble, surface.chosen, measure), range(max(group_of) + 1)

    @cache
    def closed(chosen: tuple[int, ...]) -> np.ndarray:
        """The variance that these groups explain, alone and together."""
        found = conditionals.variances(frozenset(np.flatnonzero(np.isin(group_of, chosen))), loadings)
        return found if by_output else found.sum(1, keepdims=True)

    def own(chosen: tuple[int, ...]) -> np.ndarray:
        """The part of it that takes all of them, by inclusion and exclusion."""
        subsets = [each for size in range(len(chosen)) for each in combinations(chosen, size + 1)]
        return np.sum([(-1) ** (len(chosen) - len(each)) * closed(each) for each in subsets], axis=0)

    whole, first = closed(tuple(groups)), [closed((i,)) for i in groups]
    total = [np.maximum(first[i], whole - closed(tuple(j for j in groups if j != i))) for i in groups]
    if not interactions:
        return np.maximum(0, np.stack([*first, *total, whole], axis=1)), []
    found: list[tuple[int, ...]] = []
    scale = np.maximum(whole.mean(0), np.finfo(float).tiny)
    unexplained = np.mean(np.subtract(total, first), axis=1) / scale  # [group, output]
    for order in range(2, LARGEST_SET + 1):
        left = unexplained.max(1)
        ranked = [int(i) for i in np.argsort(-left) if order == 2 or left[i] > NEGLIGIBLE]
        while comb(len(ranked), order) > MOST_SETS:
            ranked.pop()
        for each in combinations(sorted(ranked), order):
            found.append(each)
            unexplained[list(each)] -= own(each).mean(0) / scale
    return np.maximum(0, np.stack([*map(own, found), whole], axis=1)), found


def index_table(draws: dict[str, np.ndarray], index: pd.Index, level: float, each_draw: bool) -> pd.DataFrame:
    if each_draw:
        count = len(next(iter(draws.values())))
        labels = pd.DataFrame({"draw": range(count)}).merge(index.to_frame(index=False), how="cross")
        return pd.DataFrame(
            {kind: part.ravel() for kind, part in draws.items()}, pd.MultiIndex.from_frame(labels)
        )
    tables = [
        summarised(part, level).set_axis([kind, f"{kind}_lower", f"{kind}_upper"], axis=1)
        for kind, part in draws.items()
    ]
    table = pd.concat(tables, axis=1).set_axis(index)
    return table[[*draws, *table.columns.drop(list(draws))]]


def main_effects(surface: Function, level: float, bounds: Any, prior: Any) -> pd.DataFrame:
    inputs, outputs, ensemble, chosen = surface
    measure = measure_of(inputs, bounds, prior)
    conditionals = Conditionals(ensemble, chosen, measure)
    overall = conditionals.values([], np.zeros((1, len(inputs.names))))
    tables = []
    for i, name in enumerate(inputs.names):
        levels = inputs.level_counts[i]
        grid = np.arange(levels) if levels else np.linspace(measure.low[i], measure.high[i], CURVE_POINTS)
        grid = grid if inputs.high[i] > inputs.low[i] else grid[:1]
        x = np.repeat(grid[:, None], len(inputs.names), axis=1).astype(float)
        effect = (conditionals.values([i], x) - overall) @ outputs.loadings
        labels = pd.DataFrame({"input": name, "value": list(inputs.decode(grid[:, None], [name])[name])})
        labels = labels.merge(pd.DataFrame({"output": outputs.names}), how="cross")
        tables.append(labels.join(summarised(effect, level)))
    return pd.concat(tables, ignore_index=True)


def _grouping(inputs: InputSpace, groups: Mapping[str, Sequence[str]] | None) -> tuple[list[str], list[int]]:
    """The groups' names, and each input's place among them. An input in no group stands alone."""
    home: dict[str, str] = {}
    for group, members in (groups or {}).items():
        for member in [members] if isinstance(members, str) else members:
            name = match_name(member, inputs.names, "input")
            if home.setdefault(name, str(group)) != str(group):
                raise InputError(f"The input {name!r} is in two groups.")
    if clash := [name for name in inputs.names if name not in home and name in home.values()]:
        raise InputError(f"A group cannot take the name of an input outside it: {listing(clash)}.")
    labels = [home.get(name, name) for name in inputs.names]
    names = list(dict.fromkeys(labels))
    return names, [names.index(label) for label in labels]
