"""Outputs by name and in the user's units, as a linear map of the latent outputs that are sampled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.components import principal_axes_of
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import match_name
from jaxbass.encoding import finite_matrix
from jaxbass.runtime import pad


@dataclass(eq=False)
class OutputMap:
    """outputs = centre + latent @ loadings.

    In a new observation, one vector of standard normals makes both the latent noise, through `correlation`,
    and the error that the loadings leave out, through `dropped`.
    """

    names: list[str]
    centre: np.ndarray  # [output]
    loadings: np.ndarray  # [latent, output]
    dropped: np.ndarray | None = None  # [normal, output]
    correlation: np.ndarray | None = None  # [normal, latent], with unit columns
    scalar: bool = False  # results have no output axis

    @property
    def latent_names(self) -> list[str]:
        """The outputs' own names if each is fitted apart, and otherwise "component 1" and so on."""
        apart = np.array_equal(self.loadings, np.diag(np.diag(self.loadings)))
        return self.names if apart else [f"component {i + 1}" for i in range(len(self.loadings))]

    def with_errors(
        self, y: np.ndarray, scores: np.ndarray, residuals: np.ndarray, weights: np.ndarray, shared: bool
    ) -> "OutputMap":
        """Learn `dropped` and `correlation` from the training rows' residuals.

        Components are uncorrelated but their noises are not: ignoring that would move noise between outputs.
        """
        latent = len(self.loadings)
        left = y - self.centre - scores @ self.loadings
        root: Any = np.linalg.qr(np.hstack([residuals, left]) * _root_shares(weights), mode="r")
        root = pad(root * np.where(np.diag(root) < 0, -1, 1)[:, None], max(len(root), latent))
        sizes = np.linalg.norm(root[:, :latent], axis=0)
        own = np.eye(len(root), latent)  # shared terms come with draws of the whole covariance
        correlation = own if shared else np.divide(root[:, :latent], sizes, out=own, where=sizes > 0)
        return replace(self, dropped=root[:, latent:], correlation=correlation)

    def observed(self, y: Any, rows: int) -> np.ndarray:
        """Values of these outputs as [row, output]; a table's columns are matched by name."""
        if isinstance(y, pd.DataFrame) and not self.scalar:
            y = y.rename(columns=str)
            y = y[[match_name(name, y.columns, "column for the output") for name in self.names]]
        values = finite_matrix(y, "y")
        if values.shape != (rows, len(self.names)):
            raise InputError(f"y must have the shape {(rows, len(self.names))}, not {values.shape}.")
        return values


def each_apart(y: np.ndarray, weights: np.ndarray, names: list[str]) -> tuple[OutputMap, np.ndarray]:
    """The map and scores that make each output its own latent output."""
    centre, spread, standard = _standardised(y, weights)
    return OutputMap(names, centre, np.diag(spread)), standard


def principal_components(
    y: np.ndarray, weights: np.ndarray, names: list[str], scale: bool
) -> tuple[OutputMap, np.ndarray, np.ndarray]:
    """All components of y [row, output]: their map, scores of unit variance, and shares of the variance."""
    centre, spread, standard = _standardised(y, weights)
    unit = spread if scale else np.full_like(spread, spread.max())
    if not spread.any():
        return OutputMap(names, centre, np.zeros((1, len(names)))), standard[:, :1], np.ones(1)
    scaled = standard if scale else standard * (spread / unit)
    axes, variances = principal_axes_of(scaled * _root_shares(weights) * np.sqrt(len(y)), len(names))
    # Each component rises with the first output that varies.
    sd, directions = np.sqrt(variances), (axes * np.sign(axes[np.argmax(spread > 0)] + 1e-12)).T
    outputs = OutputMap(names, centre, sd[:, None] * directions * unit)
    return outputs, scaled @ directions.T / sd, sd**2 / np.sum(sd**2)


def given_basis(
    y: np.ndarray, weights: np.ndarray, names: list[str], basis: np.ndarray
) -> tuple[OutputMap, np.ndarray]:
    """The map and scores of y's least-squares coefficients on `basis` [output, function]."""
    if len(basis) != len(names):
        raise InputError(f"basis needs a row for each of the {len(names)} outputs, not shape {basis.shape}.")
    centre, spread, standard = _standardised(y, weights)
    basis = basis / np.maximum(np.abs(basis).max(0), np.finfo(float).tiny)
    coefficients, _, rank, _ = np.linalg.lstsq(basis, (standard * spread).T)
    if rank < basis.shape[1]:
        raise InputError(f"The {basis.shape[1]} columns of basis are linearly dependent (rank {rank}).")
    _, size, scores = _standardised(coefficients.T, weights)
    return OutputMap(names, centre, size[:, None] * basis.T), scores


def _standardised(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted means, SDs and scores, at any offset and size. A constant column has SD exactly 0."""
    size = np.ptp(y, axis=0)
    unit = (y - y[0]) / np.where(size > 0, size, 1)
    mean = np.average(unit, axis=0, weights=weights)
    sd = np.linalg.norm((unit - mean) * _root_shares(weights), axis=0)
    return y[0] + mean * size, sd * size, (unit - mean) / np.where(size > 0, sd, 1)


def _root_shares(weights: np.ndarray) -> np.ndarray:
    return np.sqrt(weights / weights.mean() / (len(weights) - 1))[:, None]
