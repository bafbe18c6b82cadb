"""Checks on the arguments that many functions share."""

from numbers import Integral, Real
from typing import Any

from jaxbass.basics.errors import InputError


def check_count(name: str, value: Any, least: int, most: int | None = None) -> int:
    """`value` as an int. It may be written as 1e5, but True is not a count."""
    is_whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not is_whole or value < least or (most is not None and value > most):
        allowed = f", {least} or more" if most is None else f" from {least} to {most}"
        raise InputError(f"{name} must be a whole number{allowed}, not {value!r}.")
    return int(value)


def check_level(level: float) -> None:
    """Refuse an interval's probability unless it lies strictly between 0 and 1."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}")
