"""The largest input that jaxbass takes. docs/data.md states the same figures."""

from jaxbass.basics.errors import InputError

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
