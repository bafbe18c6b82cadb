"""Likelihood ratios for held-out runs."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from jaxbass.calibration.emulator import Emulator
from jaxbass.calibration.questions.asking import Asking, explore
from jaxbass.calibration.questions.ratios import bounded
from jaxbass.calibration.scores import Row
from jaxbass.evaluation.plan import Case, Plan
from jaxbass.inverse.evidence import Explored, log_ratios_of_pairs

MOST_RIVALS = 50  # wrong recipes for each run; with more, the scores' error still comes from the runs
MOST_PAIRED = 30  # runs of one fold that are compared with each other, at the cost of their square


def fold_ratios(
    plan: Plan,
    method: str,
    emulator: Emulator,
    sampled: Sequence[tuple[Case, Explored | None]],
    options: dict,
) -> list[Row]:
    """What `weigh` and `same_conditions` would say of a fold's held-out runs. `options` are calibrate's."""
    found = [(case, explored) for case, explored in sampled if explored is not None]
    if cases := [case for case, explored in sampled if explored is None]:
        askings = [Asking(emulator, case.known, case.seed, **options) for case in cases]
        queries = [asking.query(case.sample) for asking, case in zip(askings, cases, strict=True)]
        found += zip(cases, explore(askings[0].likelihoods(queries), queries), strict=True)
    rows = [row for case, explored in found for row in _of_recipes(plan, emulator, case, explored)]
    # Both samples of a pair need the same prior, and so the same known values.
    alike: dict[tuple, list[tuple[Case, Explored]]] = {}
    for case, explored in found:
        alike.setdefault((case.cut, *case.known.items()), []).append((case, explored))
    rows += [row for group in alike.values() for row in _of_pairs(plan, emulator, group)]
    return [row | {"method": method} for row in rows]


def _of_recipes(plan: Plan, emulator: Emulator, case: Case, explored: Explored) -> list[Row]:
    """The run's own recipe, and other runs' recipes with the values that are known of this one."""
    inputs = emulator.inputs
    design = plan.study.design[inputs.names]
    for name, levels in inputs.levels.items():
        allowed = [case.known[name]] if name in case.known else levels
        design = design[design[name].isin(allowed) | design[name].isna()]
    design = design.dropna(subset=[name for name in inputs.names if name not in inputs.blanks])
    if case.run not in design.index:  # the training runs lack its level, so its recipe cannot be weighed
        return []
    x, own = inputs.encode(design.assign(**case.known)), design.index.get_loc(case.run)
    rivals = np.random.default_rng(case.seed).permutation(np.flatnonzero((x != x[own]).any(1)))
    chosen = [own, *np.sort(rivals[:MOST_RIVALS])]
    values = bounded(explored.log_ratios(x[chosen].T), len(emulator.runs))
    return [
        _row(case, "recipe", other, other == case.run, value)
        for other, value in zip(design.index[chosen], values, strict=True)
    ]


def _of_pairs(plan: Plan, emulator: Emulator, group: list[tuple[Case, Explored]]) -> list[Row]:
    """Every pair of runs, provided that some are replicates."""
    recipe = plan.study.design.groupby(plan.study.conditions, dropna=False).ngroup()
    group = sorted(group, key=lambda each: recipe[each[0].run])[:MOST_PAIRED]
    cases = [case for case, _ in group]
    if all(recipe[a.run] != recipe[b.run] for a, b in combinations(cases, 2)):
        return []
    return [
        _row(
            cases[i],
            "pair",
            cases[j].run,
            recipe[cases[i].run] == recipe[cases[j].run],
            bounded(value, len(emulator.runs)),
        )
        for (i, j), value in log_ratios_of_pairs([explored for _, explored in group]).items()
    ]


def _row(case: Case, question: str, other: str, same: bool, value: float) -> Row:
    about = {"run": case.run, "cut": case.cut, "question": question}
    return about | {"other": other, "same": bool(same), "log10_ratio": float(value)}
