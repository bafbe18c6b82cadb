"""The largest input that jaxbass takes. docs/data.md states the same figures."""

from numbers import Integral
from typing import Any

from jaxbass.errors import InputError

LIMITS = {
    "rows": 20_000_000,
    "columns": 20_000,
    "cells": 500_000_000,
    "bytes": 4_000_000_000,
    "files": 200_000,
    "runs": 100_000,
    "conditions": 100,
    "levels": 30,
}


def enforce(kind: str, count: int, where: object, advice: str = "") -> None:
    """Refuse `count` things of a `kind` if that is over its limit."""
    if count > LIMITS[kind]:
        raise InputError(f"{where} has {count:,} {kind}; the limit is {LIMITS[kind]:,}. {advice}".strip())


def enforce_shape(rows: int, columns: int, where: object) -> None:
    """Refuse a table that is too long, too wide or too large."""
    enforce("columns", columns, where)
    enforce("rows", rows, where)
    enforce("cells", rows * columns, where)


def check_count(name: str, value: Any, least: int, most: int | None = None) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        allowed = f", {least} or more" if most is None else f" from {least} to {most}"
        raise InputError(f"{name} must be a whole number{allowed}, not {value!r}.")
    return int(value)
