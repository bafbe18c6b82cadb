"""The `error` of `calibrate`, as independent steps of 1 SD that move all of a sample's particles alike."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names
from jaxbass.methods.protocol import Model
from jaxbass.study.curves import CurveReduction

# The discrepancy's kernel is an even mix of these lengths, as shares of the curve: a tilt, and a few bends.
DISCREPANCY_LENGTHS = (0.5, 0.15)
DISCREPANCY_DIRECTIONS = 10  # which hold over 99% of that kernel's variance
FEWEST_POINTS = 3


def is_inferred(error: Any) -> bool:
    return isinstance(error, str) and error.strip().lower() == "infer"


def stated_steps(error: Any, features: list[str]) -> np.ndarray:
    """[step, feature], from SDs or from a covariance matrix."""
    if error is None or is_inferred(error):
        return np.zeros((0, len(features)))
    if isinstance(error, pd.DataFrame) or (not hasattr(error, "items") and np.iterable(error)):
        if isinstance(error, str) or np.asarray(error, object).ndim != 2:
            raise InputError(f"error must be an SD, SDs by feature, a covariance or 'infer', not {error!r}.")
        return _root(*_covariance(error, features), len(features))
    names, sds = Names(features), np.zeros(len(features))
    stated = error if hasattr(error, "items") else dict.fromkeys(features, error)
    for name, sd in stated.items():
        if not isinstance(sd, int | float | np.number) or not 0 <= sd < np.inf:
            raise InputError(f"The error of {name} must be an SD, a number of 0 or more, not {sd!r}.")
        sds[features.index(names.match(name, "feature"))] = sd
    return sds * (np.flatnonzero(sds)[:, None] == np.arange(len(sds)))


def _covariance(error: Any, features: list[str]) -> tuple[np.ndarray, list[int]]:
    """The matrix, and the places of its features. A table names them, and need not have them all."""
    places = list(range(len(features)))
    if isinstance(error, pd.DataFrame):
        names = Names(features)
        labelled = not isinstance(error.index, pd.RangeIndex)
        places, rows = (
            [features.index(names.match(name, "feature")) for name in labels]
            for labels in (error.columns, error.index if labelled else error.columns)
        )
        if sorted(rows) != sorted(set(places)):
            raise InputError("The error's covariance must name the same features, once, in rows and columns.")
        error = error.iloc[[rows.index(place) for place in places]] if labelled else error
    try:
        matrix = np.asarray(error, float)
    except (TypeError, ValueError):
        raise InputError("The error's covariance must be a square matrix of numbers.") from None
    if not np.isfinite(matrix).all():
        raise InputError("The error's covariance has a cell that is blank or is no finite number.")
    if matrix.shape != (len(places),) * 2:
        raise InputError(
            f"The error's covariance must be {len(places)} × {len(places)}, with a row and a "
            f"column for each feature. Its shape is {matrix.shape}."
        )
    return matrix, places


def _root(covariance: np.ndarray, places: list[int], features: int) -> np.ndarray:
    """Found from the correlations, since features' units may differ by many orders of magnitude."""
    sds = np.sqrt(np.abs(np.diag(covariance)))
    correlations = covariance / np.outer(*[np.where(sds > 0, sds, 1)] * 2)
    variances, axes = np.linalg.eigh(correlations)
    # A matrix that was written with a few digits is a little short of both.
    if np.abs(correlations - correlations.T).max(initial=0) > 1e-3 or variances.min(initial=0) < -1e-2:
        raise InputError("The error's covariance must be symmetric, with no direction of negative variance.")
    steps = np.zeros((int(np.sum(real := variances > 1e-9)), features))
    steps[:, places] = (axes[:, real] * np.sqrt(variances[real])).T * sds
    return steps


def unsized_steps(model: Model, curves: CurveReduction) -> dict[str, np.ndarray]:
    """[step, reduced feature] for each error whose size is inferred, at a size of 1.

    Sizes are in units of the study's SD of each feature, or of its mean variance along a named curve.
    """
    scores = ndtri((np.arange(64) + 0.5) / 64)
    sds = model.scores.invert(np.tile(scores[:, None], len(curves.names))).std(0)
    own, smooth = np.eye(len(sds)), []
    for points in _numbered(curves.names[: len(curves.scalars)]):
        smooth.append(_smooth_root(len(points)) @ own[points])
    start = len(curves.scalars)
    for columns, axes in curves.curves:
        components = slice(start, start := start + axes.shape[1])
        # The axes are orthonormal, so independent errors of the points are such errors of the components.
        sds[components] = np.sqrt(np.sum(sds[components] ** 2) / len(columns))
        smooth.append(_smooth_root(len(columns)) @ axes @ own[components])
    return {"error": own * sds} | ({"discrepancy": np.vstack(smooth) * sds} if smooth else {})


def _numbered(features: list[str]) -> list[list[int]]:
    """The features that differ only in a number, in its order: curves that the study did not name as such."""
    families: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for place, name in enumerate(features):
        if found := re.fullmatch(r"(.*?)([0-9]+(?:\.[0-9]+)?)([^0-9]*)", name):
            families.setdefault((found[1], found[3]), []).append((float(found[2]), place))
    return [[place for _, place in sorted(each)] for each in families.values() if len(each) >= FEWEST_POINTS]


def _smooth_root(points: int) -> np.ndarray:
    """[direction, point]: a root of the discrepancy's covariance, found on a coarse grid."""
    coarse = np.linspace(0, 1, min(points, 64))
    kernel = np.mean([np.exp(-(((coarse[:, None] - coarse) / at) ** 2) / 2) for at in DISCREPANCY_LENGTHS], 0)
    variances, axes = (part[..., -DISCREPANCY_DIRECTIONS:] for part in np.linalg.eigh(kernel))
    root = axes * np.sqrt(np.maximum(variances, 0))
    return np.array([np.interp(np.linspace(0, 1, points), coarse, each) for each in root.T])
