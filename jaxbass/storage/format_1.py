"""Reading format 1, which jaxbass 0.1 wrote, into the records of format 2.

Format 1 wraps each value in a dict whose one key is its class or container, and numbers its arrays.
"""

from typing import Any

import numpy as np

# Each class that format 1 could name, and what format 2 adds to its fields.
_ADDED: dict[str, dict[str, Any]] = {
    "Emulator": {"kind": "emulator", "outdated": True},
    "Evaluation": {"kind": "evaluation"},
    "FoldResult": {"kind": "fold"},
    "Posterior": {"kind": "posterior"},
    "Surface": {"kind": "surface"},
    "JointModel": {"kind": "joint"},
    "ParticleModel": {"kind": "particle"},
    "SplineForward": {"kind": "spline"},
    "GaussianProcess": {"kind": "process"},
    "NormalScores": {"kind": "normal"},
    "StandardScores": {"kind": "standard"},
}
# The fields that format 2 calls by another name.
_RENAMED = {"Summariser": {"frame": "coordinates", "summaries": "directions"}}
_SKEW = 2  # its number among the kinds of single statistic


def converted(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The record for a node of format 1's manifest."""

    def each(items: list[Any]) -> list[Any]:
        return [converted(item, arrays) for item in items]

    if not isinstance(node, dict):
        return node
    ((wrapper, content),) = node.items()
    match wrapper:
        case "array":
            return arrays[str(content)]
        case "list" | "tuple":
            return each(content)
        case "dict":
            return dict(map(each, content))
        case "category":
            return dict(zip(["values", "levels"], each(content), strict=True))
        case "table":
            columns = [
                {"name": name} | (column if isinstance(column, dict) else {"values": column})
                for name, column in converted(content, arrays).items()
            ]
            return {"index": [], "columns": columns}
    names = _RENAMED.get(wrapper, {})
    fields = {names.get(name, name): converted(item, arrays) for name, item in content.items()}
    if wrapper == "Emulator" and fields["method"] == "particle":
        levels = [len(fields["inputs"]["levels"].get(name, ())) for name in fields["inputs"]["names"]]
        fields["model"] |= {"x": fields["x"], "levels": np.array(levels)}
    if wrapper == "Summariser":
        _complete_summariser(fields)
    return fields | _ADDED.get(wrapper, {})


def _complete_summariser(summariser: dict[str, Any]) -> None:
    """Add the arrays that format 1 left implicit."""
    coordinates, directions, scale = summariser["coordinates"], summariser["directions"], summariser["scale"]
    axes, skews = directions["mean_axes"], directions.pop("skews")
    directions |= {"single_axes": np.eye(len(axes), skews), "single_kinds": np.full(skews, _SKEW)}
    loadings = np.eye(len(scale), axes.shape[1]) @ axes.T @ coordinates["loadings"]
    centre = coordinates["centre"] + directions["mean_centre"] @ coordinates["loadings"]
    summariser |= {
        "score_centre": centre + summariser["centre"] @ loadings,
        "score_loadings": scale[:, None] * loadings,
    }
