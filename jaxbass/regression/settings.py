"""The options of a regression: their checks, and their defaults for a problem of a given size."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing, match_name
from jaxbass.spline.prior import Prior, make_prior

ITERATIONS, CHAINS = 10_000, 6
MOST_ITERATIONS, MOST_CHAINS = 10**9, 10_000
LARGEST_DEGREE, LARGEST_ORDER = 10, 8
LADDER_RATIO = 1.2
MODELS, NOISES = ("auto", "bass", "gp"), ("auto", "normal")
_POSITIVE = ("count_shape", "count_rate", "g_shape", "g_scale", "noise_scale")
_PRIOR_OPTIONS = (*_POSITIVE, "edge", "max_terms", "min_support", "noise_dof", "orders")


@dataclass
class Settings:
    seed: int
    chains: int
    iterations: int
    warmup: int | None
    draws: int
    temperatures: list[float]
    shared: bool
    prior: dict[str, Any]  # the options of `make_prior` that the user set
    model: str = "bass"  # or "gp", or "auto" for both
    noise: str = "normal"  # or "auto"


def default_temperatures(rows: int, chains: int) -> int:
    """With few rows, replicas share a step's fixed cost; with many, the time is better spent on chains."""
    return 3 if chains > 1 and rows <= 1000 else 1


def full_prior(levels: np.ndarray, rows: int, options: Mapping[str, Any]) -> Prior:
    """Unlike classical BASS, factors may be linear, and more rows lead one to expect more terms."""
    defaults: dict[str, Any] = {
        "edge": 0.3,
        "count_shape": 2,
        "count_rate": min(2, 50 / rows),
        "min_support": min(20, rows / 5 + 2, rows / 2),
    }
    return make_prior(levels, rows, **{**defaults, **options})


def read_model(model: Any, spline_options: Mapping[str, Any]) -> str:
    """An option that shapes the spline, such as a limit on interactions, would be undone by a process."""
    model, given = (
        match_name(model, MODELS, "model"),
        [name for name, value in spline_options.items() if value],
    )
    if given and model == "gp":
        raise InputError(f"model='gp' has no spline, so it does not take {listing(given)}.")
    return "bass" if given else model


def read_noise(noise: Any, prior: Mapping[str, Any]) -> str:
    """A prior that states the noise's size is a prior for normal noise."""
    noise = match_name(noise, NOISES, "kind of noise")
    return "normal" if {"noise_dof", "noise_scale"} & set(prior) else noise


def read_temperatures(temperatures: Any) -> list[float]:
    if np.ndim(temperatures) == 0:
        return [LADDER_RATIO**rung for rung in range(check_count("temperatures", temperatures, 1, 100))]
    ladder = [float(value) for value in temperatures]
    if ladder[:1] != [1] or not np.all(np.diff(ladder) > 0):
        raise InputError(f"temperatures must start at 1 and rise, such as [1, 1.2, 1.5], not {ladder}.")
    return ladder


def read_prior(prior: Mapping[str, Any] | None, max_order: int | None) -> dict[str, Any]:
    options = {
        match_name(name, _PRIOR_OPTIONS, "prior option"): value for name, value in (prior or {}).items()
    }
    order = check_count("max_order", 3 if max_order is None else max_order, 1, LARGEST_ORDER)
    orders = np.atleast_1d(np.asarray(options.pop("orders", [1] * order), float))
    check_count("The number of prior orders", len(orders), 1, LARGEST_ORDER)
    if not (np.all(np.isfinite(orders) & (orders >= 0)) and orders[0] > 0):
        raise InputError(f"The prior's orders must be weights, the first above 0, not {orders.tolist()}.")
    if max_order is not None and len(orders) != order:
        raise InputError(f"max_order is {order}, but the prior weighs {len(orders)} orders.")
    for name, value in options.items():
        limit = 1 if name == "edge" else np.inf
        if not (isinstance(value, numbers.Real) and 0 <= float(value) < limit) or (
            name in _POSITIVE and value == 0
        ):
            allowed = (
                "above 0" if name in _POSITIVE else "from 0 to below 1" if limit == 1 else "of 0 or more"
            )
            raise InputError(f"The prior's {name} must be a finite number {allowed}, not {value!r}.")
    return {**{name: float(value) for name, value in options.items()}, "orders": orders.tolist()}
