"""Checks on the arguments that many functions share."""

from numbers import Integral
from typing import Any

from jaxbass.basics.errors import InputError


def check_count(name: str, value: Any, least: int, most: int | None = None) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        allowed = f", {least} or more" if most is None else f" from {least} to {most}"
        raise InputError(f"{name} must be a whole number{allowed}, not {value!r}.")
    return int(value)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}")
