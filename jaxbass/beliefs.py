"""What an analyst states about conditions or inputs: known values, bounds and priors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing, match_name
from jaxbass.encoding import InputSpace
from jaxbass.inverse.space import SCORES

RANKS = ndtr(SCORES)
SUM_TOLERANCE = 0.02  # rounded shares, such as 34, 34 and 33, add up to a little more than their total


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
            if name in inputs.levels:
                known[name] = match_name(value, inputs.levels[name], f"{name!r} level")
            else:
                known[name] = inputs.number(name, value, f"The known {name}")
        check_ties(inputs, known)
        return cls(known, {name: _bounds(name, pair, inputs) for name, pair in bounds.items()}, prior)

    def unknown(self, inputs: InputSpace) -> list[str]:
        return [name for name in inputs.names if name not in self.known]

    def beyond(self, inputs: InputSpace, margin: float) -> list[str]:
        """The conditions for which what is stated lies outside the study's range by over `margin` of it."""
        names = []
        for name in inputs.names:
            if name in inputs.levels or name not in {*self.known, *self.bounds, *self.prior}:
                continue
            if name in self.known:
                stated = inputs.to_unit(name, np.array([self.known[name]]))
            else:  # a prior's far tails may reach anywhere, so only its central 90% counts
                ranks = [0.05, 0.95] if name in self.prior else [0, 1]
                stated = np.interp(ranks, RANKS, unit_quantiles(name, self, inputs))
            if max(-stated.min(), stated.max() - 1) > margin:
                names.append(name)
        return names


def check_ties(inputs: InputSpace, known: dict[str, Any]) -> None:
    for name, (switch, absent) in inputs.blanks.items():
        if name in known and known.get(switch) in absent:
            raise InputError(
                f"{name} does not apply where {switch} is {known[switch]}, so it cannot be known."
            )
    for parts, total in inputs.sums:
        given = sum(known.get(name, 0) for name in parts)
        if given > total * (1 + SUM_TOLERANCE):
            raise InputError(
                f"{' + '.join(parts)} is {total:g} in every run, but the known values add up to {given:g}."
            )


def unit_quantiles(name: str, beliefs: Beliefs, inputs: InputSpace) -> np.ndarray:
    """A stated prior's quantiles on the unit scale. Bounds alone are uniform on the condition's own scale."""
    if name not in inputs.log:
        return inputs.to_unit(name, stated_quantiles(name, beliefs))
    low, high = beliefs.bounds.get(name, (0, np.inf))
    if name in beliefs.prior:
        positive = beliefs._replace(bounds={name: (max(low, 0), high)})
        return np.maximum.accumulate(inputs.to_unit(name, stated_quantiles(name, positive)))
    # Logs never reach a bound of 0, so it is read as a decade below the study's least value.
    least = low if low > 0 else min(inputs.low[inputs.names.index(name)], high) / 10
    low, high = inputs.to_unit(name, np.array([least, high]))
    return low + RANKS * (high - low)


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


def level_chances(name: str, stated: Any, levels: list[str]) -> np.ndarray:
    """Levels left unnamed share what the named ones leave of 1."""
    if not isinstance(stated, Mapping):
        raise InputError(f"The prior for {name} must map its levels ({listing(levels)}) to probabilities.")
    named = {
        match_name(level, levels, f"{name!r} level"): _number(p, f"A prior for {name}")
        for level, p in stated.items()
    }
    if len(named) < len(levels) and sum(named.values()) > 1 + 1e-9:
        raise InputError(
            f"The prior for {name} adds up to {sum(named.values()):g}, which leaves less than nothing for "
            f"{listing(level for level in levels if level not in named)}. "
            "Give probabilities, such as 0.7 for 70%."
        )
    rest = max(0, 1 - sum(named.values())) / max(1, len(levels) - len(named))
    chances = np.array([named.get(level, rest) for level in levels])
    if chances.min() < 0 or chances.sum() == 0:
        raise InputError(f"The prior for {name} needs probabilities of 0 or more, and not all 0.")
    return chances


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
    low, high = (inputs.number(name, end, f"A bound of {name}") for end in pair)
    if low >= high:
        raise InputError(f"The bounds of {name} must have low below high, not {low:g} and {high:g}.")
    return low, high
