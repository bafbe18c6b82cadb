"""What is known of a sample's conditions beforehand, from the design and from the analyst."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jaxbass.data.names import listing, match_name
from jaxbass.errors import InputError
from jaxbass.inverse.space import SCORES, Space
from jaxbass.models.inputs import InputSpace

RANKS = ndtr(SCORES)
RANK_STEPS = np.gradient(RANKS)
PRIOR_DRAWS = 2000
UNIFORM_SHARE = 0.3
BANDWIDTH = 0.12
BOUND_SHARE = 0.5  # of the runs that repeat a bound, the part that the prior puts exactly there
TAIL_SCALE = 0.1
LEAST_INDEPENDENCE = 0.005


class Beliefs(NamedTuple):
    """Checked, and keyed by the conditions' exact names."""

    known: dict[str, Any]
    bounds: dict[str, tuple[float, float]]
    prior: dict[str, Any]

    @classmethod
    def of(cls, inputs: InputSpace, known: Any, bounds: Any, prior: Any) -> "Beliefs":
        known, bounds, prior = (
            _by_condition(given, inputs, what)
            for given, what in [(known, "known"), (bounds, "bounds"), (prior, "prior")]
        )
        if both := [name for name in known if name in bounds or name in prior]:
            raise InputError(f"{listing(both)} is given as known, so it cannot also have bounds or a prior.")
        if len(known) == len(inputs.names):
            raise InputError(f"Every condition is known ({listing(known)}), so none is left to infer.")
        for name, value in known.items():
            levels = inputs.levels.get(name)
            known[name] = (
                match_name(value, levels, f"{name!r} level") if levels else _number(value, f"known {name}")
            )
        return cls(known, {name: _bounds(name, pair, inputs) for name, pair in bounds.items()}, prior)

    def unknown(self, inputs: InputSpace) -> list[str]:
        return [name for name in inputs.names if name not in self.known]

    def notes(self, inputs: InputSpace) -> list[str]:
        given = {name: (value, value) for name, value in self.known.items() if name not in inputs.levels}
        ranges = dict(zip(inputs.names, zip(inputs.low, inputs.high, strict=True), strict=True))
        return [
            f"What is given for {name} reaches outside the study's range, {ranges[name][0]:g} to "
            f"{ranges[name][1]:g}; there the emulator extrapolates."
            for name, (low, high) in (given | self.bounds).items()
            if low < ranges[name][0] or high > ranges[name][1]
        ]


def make_space(inputs: InputSpace, design: np.ndarray, beliefs: Beliefs, follow_design: bool) -> Space:
    """The prior on the unit scale. `design` is the training runs' encoded conditions.

    Where the analyst says nothing it is uniform on the range, or with `follow_design` resembles the runs.
    Either way it has mass on a bound that runs repeat, or no interval could ever hold a sample made there.
    """
    known = np.zeros(len(inputs.names))
    tables = np.zeros((2, len(inputs.names), len(SCORES)))
    ends = np.outer(inputs.level_counts, [0.0, 1.0])
    for i, name in enumerate(inputs.names):
        low, span, levels = inputs.low[i], inputs.high[i] - inputs.low[i], inputs.levels.get(name)
        if name in beliefs.known:
            known[i] = (
                levels.index(beliefs.known[name]) if levels else (beliefs.known[name] - low) / (span or 1)
            )
        if levels:
            seen = np.bincount(design[:, i].astype(int)) + 1.0 if follow_design else np.ones(len(levels))
            tables[:, i] = _level_tables(
                level_chances(name, beliefs.prior[name], levels) if name in beliefs.prior else seen
            )
            continue
        if not span and name not in beliefs.known:
            raise InputError(f"{name} is {low:g} in every run, so it cannot be inferred; give it as known.")
        if name in beliefs.prior or name in beliefs.bounds:
            quantiles = (stated_quantiles(name, beliefs) - low) / span
            tables[:, i] = quantiles, np.log(RANK_STEPS / np.maximum(np.gradient(quantiles), 1e-300))
        elif follow_design:
            tables[0, i] = _design_quantiles(design[:, i])
        else:
            below, above = _bound_masses(design[:, i])
            ends[i] = np.array([-below, 1 - below]) / (1 - below - above)
            tables[0, i] = np.clip(ends[i, 0] + RANKS * np.ptp(ends[i]), 0, 1)

    free = np.array([name not in beliefs.known for name in inputs.names])
    stated = np.array([name in beliefs.prior or name in beliefs.bounds for name in inputs.names])
    discrete = inputs.level_counts > 0
    linked = ~discrete & ~stated & (inputs.high > inputs.low) & follow_design
    mean, covariance = _given_known(_correlation(design, tables[0], linked), known, tables[0], free)
    quantiles, log_density = tables[:, free]
    if not follow_design and not stated.any():
        quantiles = log_density = ends[free]
    floats = (np.float32(part) for part in (quantiles, log_density, mean, np.linalg.cholesky(covariance)))
    return Space(np.float32(known), np.eye(len(free), dtype=np.float32)[:, free], discrete[free], *floats)


def prior_draws(space: Space) -> np.ndarray:
    """[draw, unknown]: evenly spaced quantiles of each unknown condition's own prior."""
    ranks = (np.arange(PRIOR_DRAWS) + 0.5) / PRIOR_DRAWS
    if space.quantiles.shape[1] == 2:
        values = space.quantiles[:, 0] + ranks[:, None] * np.ptp(space.quantiles, axis=1)
        return np.where(space.discrete, np.floor(values), np.clip(values, 0, 1))
    scores = space.mean + ndtri(ranks)[:, None] * np.linalg.norm(space.root, axis=1)
    return np.column_stack(
        [table[np.searchsorted(SCORES[:-1], at)] for table, at in zip(space.quantiles, scores.T, strict=True)]
    )


def _bound_masses(values: np.ndarray) -> list[float]:
    return [BOUND_SHARE * max(0, np.sum(values == bound) - 1) / (len(values) + 1) for bound in (0, 1)]


def _design_quantiles(values: np.ndarray) -> np.ndarray:
    """A smoothed histogram of the runs, with mass on each bound that they repeat, and a tail beyond each.

    A new run like these would lie beyond a bound once in n + 1 times, and that is each tail's mass.
    """
    runs, grid = len(values), np.linspace(0, 1, 25)
    atoms = _bound_masses(values)
    weights = 1 - BOUND_SHARE * ((values == 0) | (values == 1))
    smooth = ndtr((grid[:, None] - np.append(values, [-values, 2 - values])) / BANDWIDTH) @ np.tile(
        weights, 3
    )
    inside = UNIFORM_SHARE * grid + (1 - UNIFORM_SHARE) * (smooth - smooth[0]) / (smooth[-1] - smooth[0])
    tail = 1 / (runs + 1)
    cumulative = tail + atoms[0] + inside * (1 - 2 * tail - sum(atoms))
    # Few runs leave wide gaps between them, and as wide a one past each end.
    beyond = max(TAIL_SCALE, 1 / (runs - 1)) * np.log(np.maximum(tail / RANKS, 1))
    return np.interp(RANKS, cumulative, grid) - beyond + beyond[::-1]


def stated_quantiles(name: str, beliefs: Beliefs) -> np.ndarray:
    low, high = beliefs.bounds.get(name, (-np.inf, np.inf))
    if name not in beliefs.prior:
        return low + RANKS * (high - low)
    stated = beliefs.prior[name]
    if not hasattr(stated, "ppf") or getattr(stated, "shapes", None):  # as unfrozen ones have
        raise InputError(
            f"The prior for {name} must be a SciPy distribution, such as scipy.stats.norm(5, 1)."
        )
    quantiles = stated.ppf(stated.cdf(low) + RANKS * (stated.cdf(high) - stated.cdf(low)))
    if not np.isfinite(quantiles).all() or quantiles[0] == quantiles[-1]:
        raise InputError(f"The prior for {name} is not a proper distribution with mass within its bounds.")
    return np.clip(quantiles, low, high)


def _level_tables(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level = np.searchsorted(np.cumsum(weights) / weights.sum(), RANKS)
    return level, np.log(weights[level])


def level_chances(name: str, stated: Any, levels: list[str]) -> np.ndarray:
    """Levels left unnamed share what the named ones leave of 1."""
    if not isinstance(stated, Mapping):
        raise InputError(f"The prior for {name} must map its levels ({listing(levels)}) to probabilities.")
    named = {
        match_name(level, levels, f"{name!r} level"): _number(p, f"A prior for {name}")
        for level, p in stated.items()
    }
    rest = max(0, 1 - sum(named.values())) / max(1, len(levels) - len(named))
    chances = np.array([named.get(level, rest) for level in levels])
    if chances.min() < 0 or chances.sum() == 0:
        raise InputError(f"The prior for {name} needs probabilities of 0 or more, and not all 0.")
    return chances


def _scores(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    ends = [
        np.minimum(np.searchsorted(quantiles, values, side), len(RANKS) - 1) for side in ("left", "right")
    ]
    return np.clip(ndtri((RANKS[ends[0]] + RANKS[ends[1]]) / 2), -3, 3)


def _correlation(design: np.ndarray, quantiles: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """The design's correlations, shrunk so that those no larger than chance would give vanish."""
    correlation = np.eye(len(linked))
    if linked.sum() > 1:
        found = np.corrcoef([_scores(design[:, i], quantiles[i]) for i in np.flatnonzero(linked)])
        pairs = found[np.triu_indices(len(found), 1)]
        chance = 3 * np.sum((1 - pairs**2) ** 2) / len(design)
        shrinkage = np.clip(chance / max(np.sum(pairs**2), 1e-12), LEAST_INDEPENDENCE, 1)
        correlation[np.ix_(linked, linked)] = (1 - shrinkage) * found + shrinkage * np.eye(len(found))
    return correlation


def _given_known(
    correlation: np.ndarray, known: np.ndarray, quantiles: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    scores = np.array([_scores(known[i], quantiles[i]) for i in np.flatnonzero(~free)])
    gain = np.linalg.solve(correlation[~free][:, ~free], correlation[~free][:, free]).T
    return gain @ scores, correlation[free][:, free] - gain @ correlation[~free][:, free]


def _by_condition(given: Any, inputs: InputSpace, what: str) -> dict[str, Any]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{what} must be a dict with conditions as keys, not {given!r}.")
    return {} if given is None else {match_name(k, inputs.names, "condition"): v for k, v in given.items()}


def _number(value: Any, what: str) -> float:
    try:
        if np.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be a finite number, not {value!r}.")


def _bounds(name: str, pair: Any, inputs: InputSpace) -> tuple[float, float]:
    if name in inputs.levels:
        raise InputError(f"{name} is categorical and has no bounds; give a prior on its levels.")
    if np.shape(pair) != (2,):
        raise InputError(f"The bounds of {name} must be a pair (low, high), not {pair!r}.")
    low, high = (_number(end, f"A bound of {name}") for end in pair)
    if low >= high:
        raise InputError(f"The bounds of {name} must have low below high, not {low:g} and {high:g}.")
    return low, high
