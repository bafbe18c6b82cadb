"""Warnings for an answer that the design cannot support."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammaln

from jaxbass.basics.ragged import thinned
from jaxbass.beliefs import Beliefs
from jaxbass.encoding import InputSpace
from jaxbass.inverse.space import Space, with_known
from jaxbass.study.conditions.weaknesses import confounded_pairs, gaps, never_apart, no_runs_between

# A sample must multiply the odds of a stretch with no runs by this much, times the number of conditions
# that could raise the same alarm. About 3% of samples like the runs then do so for some condition.
BAYES_FACTOR = 6.0
FEW_RUNS = 12  # an emulator from this many runs is so rough that twice the evidence is needed
LEAST_SHARE = 0.02  # of the draws: fewer are too few to measure odds by
TOLD = 0.8  # a condition counts as told if its SD is under this share of the prior's
CHANCE_OUTSIDE = 0.03  # that a sample like the runs lies beyond the margin of any told condition
LEAST_MARGIN = 0.1  # of the range: the prior's tails hold a sample that lies so short a step beyond the runs
GAP_EDGE = 0.1  # of a gap: at each end, what still counts as the level itself
CHANCE_OF_EMPTINESS = 0.01  # that a design whose conditions vary freely leaves any pair's answer so alone
LEVELS_APART = 2  # in ranges of a numeric condition, so that a run with another level is never near
JUDGED_DRAWS = 15  # their median is enough to say where most of a posterior lies


class Stretch(NamedTuple):
    """A range of one condition, on the unit scale, that has no runs."""

    low: float
    high: float
    warning: str
    rivals: int  # how many conditions could raise an alarm of this kind

    def share(self, draws: np.ndarray) -> float:
        return np.count_nonzero((draws > self.low) & (draws < self.high)) / len(draws)


def design_warnings(inputs: InputSpace, x: np.ndarray, beliefs: Beliefs) -> list[str]:
    """What speaks against an answer whatever the sample: confounding, and known values between levels."""
    unknown = set(beliefs.unknown(inputs))
    design = {
        name: np.nan_to_num(unit, nan=-1).astype(int)
        if name in inputs.levels
        else inputs.from_unit(name, unit)
        for name, unit in zip(inputs.names, inputs.masked(x).T, strict=True)
    }
    warnings = [
        f"{never_apart(pair)} The answer holds only if they went together in this sample too."
        for pair in confounded_pairs(design, inputs.sums)
        if unknown & set(pair)
    ]
    for name, value in beliefs.known.items():
        if name not in inputs.levels:
            for gap, (low, high) in _gaps(inputs, name, design[name]):
                if low < inputs.to_unit(name, value) < high:
                    warnings.append(
                        f"The value given for {name} is unlike the runs'. {no_runs_between(name, gap)}"
                    )
    return warnings


def range_warnings(
    inputs: InputSpace, x: np.ndarray, unknown: list[str], after: np.ndarray, before: np.ndarray
) -> list[str]:
    """Where the sample pulls its answer to a stretch with no runs. Draws are encoded, [draw, unknown]."""
    pairs = {
        name: (posterior[~np.isnan(posterior)], prior[~np.isnan(prior)])
        for name, posterior, prior in zip(unknown, after.T, before.T, strict=True)
        if name not in inputs.levels and np.mean(~np.isnan(posterior)) > 0.5 and not np.isnan(prior).all()
    }
    told = max(1, sum(posterior.std() < TOLD * prior.std() for posterior, prior in pairs.values()))
    recorded, warnings = dict(zip(inputs.names, inputs.masked(x).T, strict=True)), []
    columns = {name: recorded[name][~np.isnan(recorded[name])] for name in pairs}
    found = {name: list(_gaps(inputs, name, inputs.from_unit(name, runs))) for name, runs in columns.items()}
    with_gaps = min(told, sum(map(bool, found.values())))
    for name, (posterior, prior) in pairs.items():
        between = [
            Stretch(
                *ends,
                f"The answer falls where the design has no runs. {no_runs_between(name, gap)}",
                with_gaps,
            )
            for gap, ends in found[name]
        ]
        for stretch in [*_beyond_ends(inputs, name, columns[name], told), *between]:
            if (now := stretch.share(posterior)) < LEAST_SHARE:
                continue
            earlier = max(stretch.share(prior), 0.5 / len(prior))
            needed = BAYES_FACTOR * stretch.rivals * (1 + (FEW_RUNS / len(x)) ** 2)
            if now * (1 - earlier) > needed * earlier * (1 - now):
                warnings.append(stretch.warning)
    return warnings


def combination_warnings(inputs: InputSpace, x: np.ndarray, space: Space, draws: np.ndarray) -> list[str]:
    """Where the answer pairs two values that runs have apart, but never together. Draws are a sampler's.

    In the plane of two conditions, the square about a draw that reaches to the nearest run is empty. Had
    the conditions varied freely, the chance of that would be hypergeometric. Where they went together,
    ordinary samples often have a small chance too, so the answer must also be lonelier than any run.
    """
    scale = np.where(inputs.level_counts > 0, LEVELS_APART, 1)
    judged = with_known(space, thinned(draws, JUDGED_DRAWS).T, np).T
    points, runs = inputs.masked(judged) * scale, inputs.masked(x) * scale
    offsets, pairs = np.abs(points[:, None] - runs), np.triu_indices(len(scale), 1)
    apart = np.maximum(*(offsets[..., each] for each in pairs))  # [draw, run, pair]; NaN where one is blank
    applies, reach = ~np.isnan(apart), np.nan_to_num(apart, nan=np.inf).min(1)
    count = applies.sum(1)
    # How many runs lie within reach in each of the two conditions alone.
    first, second = (np.sum(applies & (offsets[..., each] < reach[:, None]), 1) for each in pairs)
    ways = gammaln(1 + np.array([count - first, count - second, count, count - first - second]))
    chances = np.median(np.exp(ways[0] + ways[1] - ways[2] - ways[3]), 0)
    return [
        f"The answer falls where the design has no runs. No run has such values of {inputs.names[a]} and "
        f"{inputs.names[b]} together, so their joint effect there is a guess."
        for a, b, chance, distances in zip(*pairs, chances, reach.T, strict=True)
        if chance * len(chances) < CHANCE_OF_EMPTINESS
        and np.sort(distances)[len(distances) // 2] > _loneliest(runs[:, [a, b]])
    ]


def _loneliest(runs: np.ndarray) -> float:
    """The farthest that any run lies from all the others. A new run like them passes it once in n + 1."""
    recorded = runs[~np.isnan(runs).any(1)]
    return float(KDTree(recorded).query(recorded, 2, p=np.inf)[0].max())


def _beyond_ends(inputs: InputSpace, name: str, runs: np.ndarray, told: int) -> Iterator[Stretch]:
    count, (least, most) = len(runs), inputs.from_unit(name, np.array([0.0, 1.0]))
    # One more uniform run lies m ranges past a given end with probability (1 + m)^(1 - n) / (n + 1).
    usual = (2 * told / (count + 1) / CHANCE_OUTSIDE) ** (1 / max(count - 1, 1)) - 1
    # The ends of a design on levels were chosen, and are not the extremes of a random spread.
    below = above = LEAST_MARGIN if 2 * len(np.unique(runs)) <= count else max(LEAST_MARGIN, usual)
    room = -inputs.floor(name)  # down to zero, where the prior ends
    if room > LEAST_MARGIN:
        below = min(below, 0.9 * room)
    warning = (
        "The sample presses on or past the {} end of the study's range of {}, {:g} to {:g}. "
        "The true value may lie further out than the interval reaches."
    )
    yield Stretch(-np.inf, -below, warning.format("lower", name, least, most), told)
    yield Stretch(1 + above, np.inf, warning.format("upper", name, least, most), told)


def _gaps(
    inputs: InputSpace, name: str, values: np.ndarray
) -> Iterator[tuple[tuple[float, float], tuple[float, float]]]:
    """Each gap in the user's units, and its middle on the unit scale."""
    for gap in gaps(values, inputs.log.get(name)):
        low, high = inputs.to_unit(name, np.array(gap))
        yield gap, (low + GAP_EDGE * (high - low), high - GAP_EDGE * (high - low))
