"""Saving and loading: a zip of one JSON manifest and plain NumPy arrays, with no pickle."""

import dataclasses
import json
import os
import zipfile
import zlib
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.files import replacing

FORMAT_VERSION = 1
MANIFEST = "jaxbass.json"

# The only classes that a file can name, and where each lives today.
_HOMES = {
    "Chain": "spline.chain",
    "CurveReduction": "study.curves",
    "Data": "spline.marginal",
    "Draws": "spline.chain",
    "Emulator": "calibration.emulator",
    "Evaluation": "evaluation.result",
    "FeatureGuide": "study.sample",
    "FoldResult": "evaluation.tables",
    "Frame": "methods.joint.coordinates",
    "GaussianProcess": "methods.joint.gaussian_process",
    "InputSpace": "encoding",
    "JointModel": "methods.joint.model",
    "NormalScores": "methods.scores",
    "OutputMap": "regression.output_map",
    "ParticleModel": "methods.particle.model",
    "Position": "spline.kernel",
    "Observations": "regression.observations",
    "Sampling": "regression.chain_state",
    "Settings": "regression.settings",
    "Posterior": "calibration.posterior",
    "Prior": "spline.prior",
    "Ragged": "basics.ragged",
    "Reserve": "methods.joint.sample_noise",
    "SplineForward": "methods.joint.forward",
    "StandardScores": "methods.scores",
    "Summaries": "methods.joint.moments",
    "Summariser": "methods.joint.summaries",
    "Surface": "regression.surface",
    "Terms": "spline.basis",
}


class Saveable:
    """A dataclass of arrays, tables and plain values, which `load` can rebuild."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this object to `path` atomically; `jaxbass.load(path)` reads it back."""
        arrays: list[np.ndarray] = []
        manifest = json.dumps({"version": FORMAT_VERSION, "object": _encode(self, arrays)})
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
            for number, array in enumerate(arrays):
                with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a surface, an emulator or a posterior that `save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["version"] <= FORMAT_VERSION:
                return _decode(manifest["object"], archive)
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a file that jaxbass saved, or it is cut short or damaged") from error
    raise InputError(
        f"{path} was saved by a newer jaxbass (format {manifest['version']}); upgrade to open it"
    )


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as JSON, with its arrays appended to `arrays` and named by position."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, pd.Series):
        if value.dtype == "category":
            return {"category": each([value.cat.codes.to_numpy(), list(value.cat.categories)])}
        return _encode(value.to_numpy() if value.dtype.kind in "biuf" else value.tolist(), arrays)
    if isinstance(value, pd.DataFrame):
        return {"table": _encode(dict(value.items()), arrays)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if type(value) in (list, tuple):
        return {type(value).__name__: each(value)}
    kind = type(value).__name__
    if kind not in _HOMES:
        raise InputError(f"an object that holds a {kind} cannot be saved: only data is written, never code")
    names = value._fields if isinstance(value, tuple) else [f.name for f in dataclasses.fields(value)]  # type: ignore[attr-defined]
    return {kind: {name: _encode(getattr(value, name), arrays) for name in names}}


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    def each(items: list[Any]) -> list[Any]:
        return [_decode(item, archive) for item in items]

    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "array":
            with archive.open(f"{content}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case "category":
            return pd.Categorical.from_codes(*each(content))
        case "table":
            return pd.DataFrame(_decode(content, archive))
        case "dict":
            return dict(map(each, content))
        case "list":
            return each(content)
        case "tuple":
            return tuple(each(content))
    build = getattr(import_module(f"jaxbass.{_HOMES[kind]}"), kind)
    return build(**{name: _decode(item, archive) for name, item in content.items()})
