"""The methods' names as people type them. Results use this too, so it imports no method."""

import re

from jaxbass.basics.names import folded

_SPELLINGS = {"extratrees": "extra_trees", "trees": "extra_trees", "gaussianprocess": "gp"}


def method_name(typed: str) -> str:
    """The usual spelling of "Extra-Trees" and the like."""
    letters = re.sub("[-_ ]", "", folded(typed))
    return _SPELLINGS.get(letters, typed)
