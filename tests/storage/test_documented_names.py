"""Field names are the saved format, so a new or renamed one must show in its page."""

import re
import typing
from importlib import import_module
from pathlib import Path

from jaxbass import loading
from jaxbass.storage import records

PAGE = (Path(__file__).parents[2] / "docs" / "format.md").read_text()


def saved_names(annotation):
    yield from (name for argument in typing.get_args(annotation) for name in saved_names(argument))
    ours = isinstance(annotation, type) and annotation.__module__.startswith("jaxbass.")
    if ours and typing.Protocol not in annotation.__bases__:
        for name, inner in records._fields(annotation).items():
            yield name
            yield from saved_names(inner)


def test_every_saved_name_and_kind_is_documented():
    for module in loading._MODULES.values():
        import_module(f"jaxbass.{module}")
    names = {name for cls, kind in records._KINDS.items() for name in [kind, *saved_names(cls)]}
    assert {"emulator", "covariance", "knot"} <= names
    assert names - set(re.findall(r"`(\w+)`", PAGE)) == set()
