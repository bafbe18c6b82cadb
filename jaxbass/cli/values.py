"""Turning NAME=VALUE options into the library's arguments, once the names are known."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import scipy  # its submodules load on first use, and stats takes half a second

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names
from jaxbass.io.cells import as_quantity
from jaxbass.io.reading import read_table

# Each family's parameters, and the distribution that they give, or False where they give none.
_DISTRIBUTIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "normal": ("MEAN:SD", lambda mean, sd: sd > 0 and scipy.stats.norm(mean, sd)),
    "uniform": ("LOW:HIGH", lambda low, high: low < high and scipy.stats.uniform(low, high - low)),
    "loguniform": ("LOW:HIGH", lambda low, high: 0 < low < high and scipy.stats.loguniform(low, high)),
    "triangular": (
        "LOW:MODE:HIGH",
        lambda low, mode, high: (
            low <= mode <= high
            and low < high
            and scipy.stats.triang((mode - low) / (high - low), low, high - low)
        ),
    ),
}


def known_values(items: list[str] | None, model: Any) -> dict[str, str]:
    """`model` is a study or an emulator. The values stay text, which the library reads as a table's cells."""
    return _pairs(items or [], model.conditions, "condition", "--known")


def calibration_arguments(options: dict[str, Any], model: Any) -> dict[str, Any]:
    """Those of bounds, prior, error and steps that were given."""
    parsers = {"bounds": _bounds, "prior": _prior, "error": _error, "steps": lambda steps, _: steps}
    return {name: parse(options[name], model) for name, parse in parsers.items() if options[name]}


def _bounds(items: list[str], model: Any) -> dict[str, tuple[str, str]]:
    pairs = _pairs(items, model.conditions, "condition", "--bounds")
    return {name: _halves(name, text) for name, text in pairs.items()}


def _halves(name: str, text: str) -> tuple[str, str]:
    """The middle colon parts the two bounds, since times such as 1:30:2:45 hold colons themselves."""
    parts = text.split(":")
    if len(parts) % 2:
        raise InputError(f"Cannot read --bounds {name}={text}: write it as --bounds {name}=LOW:HIGH.")
    return ":".join(parts[: len(parts) // 2]), ":".join(parts[len(parts) // 2 :])


def reference_arguments(options: dict[str, Any], model: Any) -> dict[str, Any]:
    """`reference`, if it was given."""
    sample, run, known = (options[f"reference{end}"] for end in ("", "_run", "_known"))
    if sample is None and run is None and known is None:
        return {}
    if sample is None or (run is None) == (known is None):
        raise InputError("Give --reference together with either --reference-run or --reference-known.")
    return {
        "reference": (sample, run or _pairs(known or [], model.conditions, "condition", "--reference-known"))
    }


def error_files(items: list[str] | None) -> list[Path]:
    """The file of a covariance, if --error names one. A number has no letters after a dot."""
    named = items and len(items) == 1 and re.fullmatch(r"[^=]*\.[a-z]{2,}[0-9]?", items[0], re.IGNORECASE)
    return [Path(item).expanduser() for item in items or [] if named]


def _error(items: list[str], model: Any) -> Any:
    if [item.lower() for item in items] == ["infer"]:
        return "infer"
    for file in error_files(items):
        table = read_table(file)
        labelled = len(table.columns) > len(table)  # its first column then names the rows
        return table.set_index(table.columns[0]) if labelled else table
    if len(items) == 1 and "=" not in items[0]:
        return _numbers(items[0], "SD", "--error ")[0]
    pairs = _pairs(items, model.features, "feature", "--error")
    return {name: _numbers(text, "SD", f"--error {name}=")[0] for name, text in pairs.items()}


def _prior(items: list[str], model: Any) -> dict[str, Any]:
    texts: dict[str, list[str]] = {}
    names, name = Names(model.conditions), ""
    for item in items:
        if name in model.categorical and "=" not in item:
            text = item  # a further level of the same condition
        else:
            name, text = _pair(item, names, "condition", "--prior")
        texts.setdefault(name, []).append(text)
    return {
        name: (_level_probabilities if name in model.categorical else _distribution)(name, given)
        for name, given in texts.items()
    }


def _level_probabilities(name: str, texts: list[str]) -> dict[str, float]:
    probabilities = {}
    for text in texts:
        level, _, probability = text.rpartition(":")
        if not level or level in probabilities:
            raise InputError(f"--prior {name}={text}: give each level once, as {name}=LEVEL:PROBABILITY.")
        probabilities[level] = _numbers(probability, "PROBABILITY", f"--prior {name}={level}:")[0]
    return probabilities


def _distribution(name: str, texts: list[str]) -> Any:
    if len(texts) > 1:
        raise InputError(f"--prior names {name} twice.")
    family, _, parameters = texts[0].partition(":")
    family = Names(_DISTRIBUTIONS).match(family, "distribution")
    form, build = _DISTRIBUTIONS[family]
    distribution = build(*_numbers(parameters, form, f"--prior {name}={family}:"))
    if not distribution:
        raise InputError(f"--prior {name}={texts[0]}: no {family} distribution has this {form}.")
    return distribution


def _pairs(items: list[str], available: Iterable[str], what: str, option: str) -> dict[str, str]:
    names, pairs = Names(available), {}
    for item in items:
        name, text = _pair(item, names, what, option)
        if name in pairs:
            raise InputError(f"{option} names {name} twice.")
        pairs[name] = text
    return pairs


def _pair(item: str, names: Names, what: str, option: str) -> tuple[str, str]:
    """Names and levels may hold "=" themselves, so the one that ends a known name divides them."""
    signs = [place for place, character in enumerate(item) if character == "="]
    if not signs:
        raise InputError(
            f"{option} takes NAME=VALUE, not {item!r}. Commas part the items; decimals take a point."
        )
    sign = next((place for place in reversed(signs) if names.find(item[:place])), signs[-1])
    return names.match(item[:sign], what), item[sign + 1 :].strip()


def _numbers(text: str, form: str, prefix: str) -> tuple[float, ...]:
    """As many numbers as `form` has parts, each read as a table's cell is."""
    found = [as_quantity(pd.Series([part])) for part in text.split(":")]
    exact = [each.values[0] for each in found if not len(each.censored) and not each.unit]
    if not len(exact) == len(found) == form.count(":") + 1 or not all(map(math.isfinite, exact)):
        raise InputError(
            f"Cannot read {prefix}{text}: write it as {prefix}{form}, in plain numbers in the study's units."
        )
    return tuple(map(float, exact))
