"""The methods that `evaluate` knows, and which options each takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import as_list, listing, match_name
from jaxbass.evaluation.spellings import method_name
from jaxbass.methods.registry import METHODS, given_options, options_of

BASELINES = ("ridge", "extra_trees", "gp")
TRAINING_OPTIONS = {option for method in METHODS.values() for option in method.training_options}
OPTIONS = {name: options_of(name) for name in (*METHODS, *BASELINES)}


def options_by_method(method: str | Sequence[str], options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each method asked for, with those of the options that it takes."""
    methods = [match_name(method_name(name), OPTIONS, "method") for name in as_list(method)]
    if not methods:
        raise InputError(f"Name at least one method: {listing(OPTIONS)}.")
    every_option = [option for taken in OPTIONS.values() for option in taken]
    given = {match_name(name, every_option, "option"): value for name, value in options.items()}
    given = given_options(given, methods)
    return {name: {key: value for key, value in given.items() if key in OPTIONS[name]} for name in methods}
