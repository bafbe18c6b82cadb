"""Principal components."""

import numpy as np
from scipy.linalg import eigh


def principal_axes(covariance: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` axes [feature, axis] that have variance, the largest first, and their variances."""
    size = len(covariance)
    if min(size, most) <= 0:
        return np.zeros((size, 0)), np.zeros(0)
    variances, axes = eigh(covariance, subset_by_index=(max(0, size - most), size - 1))
    return _leading(axes[:, ::-1], variances[::-1])


def principal_axes_of(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The same from centred rows, which is quicker where they are fewer than the columns."""
    if len(rows) >= rows.shape[1]:
        return principal_axes(np.dot(rows.T, rows) / len(rows), most)
    mixtures, variances = principal_axes(rows @ rows.T / len(rows), most)
    return _leading(rows.T @ mixtures / np.sqrt(len(rows) * variances), variances)


def _leading(axes: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # An eigenvector's sign is arbitrary; fixing it keeps a seed's draws the same across machines and units.
    signs = np.where(np.cos(np.arange(len(axes))) @ axes < 0, -1, 1)
    keep = variances > 1e-11 * variances.max(initial=0)
    return (axes * signs)[:, keep], variances[keep]
