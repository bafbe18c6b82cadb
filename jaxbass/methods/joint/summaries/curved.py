"""For one row a run: summaries that undo a curved dependence on things that the study did not record.

A spectrum's response to a condition may be scaled by, say, the sample's thickness. No model of conditions
alone can follow that, but a regression of the conditions on the row can. Where such a regression is far
better than a straight-line one, its predictions become the summaries (Fearnhead and Prangle 2012).
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from jaxbass.basics.ragged import some_of
from jaxbass.methods.joint import constants as c


class CurvedMap(NamedTuple):
    """Kernel ridge regression: predictions = exp(−|values − centres|² / width) @ coefficients + level."""

    centres: np.ndarray  # [run, component]
    width: float
    coefficients: np.ndarray  # [run, target]
    level: np.ndarray  # [target]

    @classmethod
    def fit(cls, values: np.ndarray, targets: np.ndarray) -> "tuple[CurvedMap, np.ndarray] | None":
        """The map, and each run's prediction made without it. None unless it beats a straight line by far."""
        some = some_of(len(values), c.MOST_CURVED_TUNING_RUNS)
        distances = cdist(values[some], values[some], "sqeuclidean")
        errors = {}
        for width in distances.mean() * np.array(c.CURVED_WIDTHS):
            variances, axes = np.linalg.eigh(np.exp(-distances / width) + 1)
            for ridge in c.CURVED_RIDGES:
                scaled = axes / (variances + ridge)
                residuals = scaled @ (axes.T @ targets[some]) / np.sum(scaled * axes, 1, keepdims=True)
                errors[width, ridge] = np.abs(residuals).mean()
        width, ridge = min(errors, key=errors.__getitem__)
        if errors[width, ridge] > c.CURVED_GAIN * straight_line_error(values[some], targets[some]):
            return None
        used = some_of(len(values), c.MOST_CURVED_RUNS)
        gram = np.exp(-cdist(values[used], values[used], "sqeuclidean") / width) + 1
        inverse = np.linalg.inv(gram + ridge * np.eye(len(used)))
        coefficients = inverse @ targets[used]
        fitted = cls(values[used], float(width), coefficients, coefficients.sum(0))
        held_out = fitted(values)
        held_out[used] = targets[used] - coefficients / np.diag(inverse)[:, None]
        return fitted, held_out

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (
            np.exp(-cdist(values, self.centres, "sqeuclidean") / self.width) @ self.coefficients + self.level
        )


def straight_line_error(values: np.ndarray, targets: np.ndarray) -> float:
    """The mean absolute error of least squares, leaving one run out."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(values)), values]))[0]
    kept = np.maximum(1 - np.sum(basis**2, 1, keepdims=True), 1e-9)
    return float(np.abs((targets - basis @ (basis.T @ targets)) / kept).mean())
