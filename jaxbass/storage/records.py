"""Dataclasses, NamedTuples and tables to plain records, and back.

A record holds field names but no class names: the type annotation of a field says what to rebuild there.
Where a field can hold several types, each has a `kind`. docs/format.md lists every name.
"""

import dataclasses
import os
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.storage import archive

Class = TypeVar("Class", bound=type)

_KINDS: dict[type, str] = {}


def saved_as(kind: str) -> Callable[[Class], Class]:
    """Mark a class as one of several that a file, or a field, can hold."""

    def register(cls: Class) -> Class:
        _KINDS[cls] = kind
        return cls

    return register


class Saveable:
    """What users can save, and `jaxbass.load` can open."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this object to `path`, all or nothing. `jaxbass.load(path)` reads it back.

        >>> import jaxbass, tempfile
        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jaxbass.Posterior("joint", draws, draws).save(f"{folder}/answer.jaxbass")
        ...     jaxbass.load(f"{folder}/answer.jaxbass").draws.equals(draws)
        True
        """
        archive.write(path, to_record(self))


def to_record(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float | np.ndarray):
        return value
    if isinstance(value, pd.DataFrame):
        return _table_record(value)
    if isinstance(value, dict):
        return {key: to_record(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [to_record(item) for item in value]
    cls: Any = type(value)
    if not cls.__module__.startswith("jaxbass."):
        raise InputError(
            f"An object that holds a {cls.__name__} cannot be saved: files hold data, never code."
        )
    fields = {name: to_record(getattr(value, name)) for name in _fields(cls)}
    return {"kind": _KINDS[cls]} | fields if cls in _KINDS else fields


def from_record(annotation: Any, record: Any) -> Any:
    """Rebuild a value of the annotated type. A field that the record lacks takes its default."""
    if annotation is Any or not isinstance(record, dict | list):
        return record
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return from_record(arguments[0], record)  # the others are None, or told apart by their kinds
    if origin is list:
        return [from_record(arguments[0], item) for item in record]
    if origin is tuple:
        return tuple(from_record(*pair) for pair in zip(arguments, record, strict=True))
    assert isinstance(record, dict)
    if origin is dict:
        return {key: from_record(arguments[1], item) for key, item in record.items()}
    if annotation is pd.DataFrame:
        return _table(record)
    classes = {kind: cls for cls, kind in _KINDS.items()}
    cls = classes[record["kind"]] if "kind" in record else annotation
    return cls(
        **{name: from_record(_fields(cls)[name], item) for name, item in record.items() if name != "kind"}
    )


@cache
def _fields(cls: type) -> dict[str, Any]:
    """Each field's annotation."""
    hints = typing.get_type_hints(cls)
    if dataclasses.is_dataclass(cls):
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    return hints


def _table_record(table: pd.DataFrame) -> archive.Record:
    """An index is kept only if it has a name."""
    index = [name for name in table.index.names if name is not None]
    columns = table.reset_index(drop=not index).items()
    return {"index": index, "columns": [{"name": name} | _column_record(column) for name, column in columns]}


def _column_record(column: pd.Series) -> archive.Record:
    if column.dtype == "category":
        return {"values": column.cat.codes.to_numpy(), "levels": to_record(list(column.cat.categories))}
    return {"values": column.to_numpy() if column.dtype.kind in "biuf" else to_record(column.tolist())}


def _table(record: archive.Record) -> pd.DataFrame:
    def values(column: archive.Record) -> Any:
        levels = column.get("levels")
        return column["values"] if levels is None else pd.Categorical.from_codes(column["values"], levels)

    table = pd.DataFrame({column["name"]: values(column) for column in record["columns"]})
    return table.set_index(record["index"]) if record["index"] else table
