"""A run's summaries: where its particles lie, how they spread, and how they lean."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.components import principal_axes, principal_axes_of
from jaxbass.basics.ragged import Ragged

MOST_MEANS = 10
MEANS_OF_ROWS = (10, 15, 20, 30)
WORTHWHILE_GAIN = 0.1
SPREAD_AXES = 10
MOST_SPREADS = 8
MOST_AXES_FOR_SKEW = 4
RUNS_A_SUMMARY = 3
# A direction is kept where runs differ along it by this many times their sampling variance.
SIGNAL_TO_NOISE = 2.5
SPREAD_FLOOR = 0.02


class Moments(NamedTuple):
    """Of runs in a frame's coordinates. Each is on about the same scale for a run of any size."""

    mean: np.ndarray  # [run, axis]
    spread: np.ndarray  # [run, SPREAD_AXES²]: the matrix logarithm of the leading axes' covariance
    skew: np.ndarray  # [run, axis], where axes are few
    minor_scatter: np.ndarray  # [run]: mean variance along the other axes

    @classmethod
    def of(cls, runs: Ragged) -> "Moments":
        mean, dof = runs.means(), runs.counts - 1
        offsets = runs.offsets(mean)
        scatter, minor = runs.holding(offsets[:, :SPREAD_AXES]).products(), offsets[:, SPREAD_AXES:]
        minor_scatter = runs.holding(np.einsum("ij,ij->i", minor, minor)).sums() / np.maximum(
            1, dof * minor.shape[1]
        )
        skew = mean[:, :0]
        if mean.shape[1] <= MOST_AXES_FOR_SKEW:
            # Few particles say little of their own SD, so it is drawn toward the frame's, which is 1.
            sd = np.sqrt((np.diagonal(scatter, 0, 1, 2) + 2) / (dof[:, None] + 2))
            standard = np.clip(offsets / runs.each_row(sd), -2.5, 2.5)
            skew = runs.holding(standard * standard**2).means()
        return cls(mean, _log_covariance(scatter, dof), skew, minor_scatter)


def _log_covariance(scatter: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Few particles are shrunk toward the identity before the logarithm, and scaled back after it."""
    size, counted = scatter.shape[-1], np.maximum(dof, 1)[:, None]
    trust = np.minimum(1, counted / (4 * size))
    variances, axes = np.linalg.eigh(scatter)
    shrunk = (variances * trust / counted + 1 - trust + SPREAD_FLOOR) / (1 + SPREAD_FLOOR)
    logs = (np.log(shrunk) / trust + trust * (size + 1) / (2 * counted)) * (dof[:, None] > 0)
    return ((axes * logs[:, None]) @ axes.mT).reshape(len(dof), -1)


class Summaries(NamedTuple):
    """The few directions of the moments along which a study's runs differ."""

    mean_centre: np.ndarray
    mean_axes: np.ndarray
    spread_centre: np.ndarray
    spread_axes: np.ndarray
    skews: int

    @classmethod
    def of_particles(cls, moments: Moments, counts: np.ndarray, components: int | None) -> "Summaries":
        budget = max(2, len(counts) // RUNS_A_SUMMARY)
        centres = moments.mean.mean(0), moments.spread.mean(0)
        # Small runs count for less, or their sampling noise would choose the axes.
        weights = 1 / (1 / counts + 1 / np.median(counts))
        weights /= weights.sum()
        noise = weights @ (1 / counts)
        offsets = (moments.mean - centres[0]) * np.sqrt(weights)[:, None]
        mean_axes, variances = principal_axes(offsets.T @ offsets, components or MOST_MEANS)
        if components is None:
            clear = np.sum(variances > SIGNAL_TO_NOISE * noise)
            mean_axes = mean_axes[:, : np.clip(clear, 1, max(1, budget * 2 // 3))]
        room = max(0, budget - mean_axes.shape[1])
        offsets = (moments.spread - centres[1]) * np.sqrt(weights * len(counts))[:, None]
        spread_axes = principal_axes_of(offsets, min(MOST_SPREADS, room))[0]
        skews = min(moments.skew.shape[1], room - spread_axes.shape[1])
        if np.median(counts) < 3:  # two particles have no skew but rounding error
            skews = 0
        return cls(centres[0], mean_axes, centres[1], spread_axes, skews)

    @classmethod
    def of_rows(cls, moments: Moments, x: np.ndarray, components: int | None) -> "Summaries":
        """For one row a run, where the frame's axes are already the principal ones."""
        kept = components or _informative_count(moments.mean, x)
        axes, no_axes = (
            np.eye(moments.mean.shape[1], min(kept, moments.mean.shape[1])),
            np.zeros((moments.spread.shape[1], 0)),
        )
        return cls(moments.mean.mean(0), axes, moments.spread.mean(0), no_axes, 0)

    def __call__(self, moments: Moments) -> np.ndarray:
        means = (moments.mean - self.mean_centre) @ self.mean_axes
        spreads = (moments.spread - self.spread_centre) @ self.spread_axes
        return np.concatenate([means, spreads, moments.skew[..., : self.skews]], axis=-1)

    def remainders(self, moments: Moments) -> np.ndarray:
        """[..., 3]: how much of the mean, of the spread and of the minor axes the summaries leave out."""

        def outside(offsets: np.ndarray, axes: np.ndarray) -> np.ndarray:
            return np.sum((offsets - offsets @ axes @ axes.T) ** 2, -1)

        mean = outside(moments.mean - self.mean_centre, self.mean_axes)
        spread = outside(moments.spread - self.spread_centre, self.spread_axes)
        return np.stack([mean, spread, moments.minor_scatter], axis=-1)


def _informative_count(components: np.ndarray, x: np.ndarray) -> int:
    """The fewest components from which a linear fit tells the conditions nearly as well as from more."""
    counts = np.minimum(MEANS_OF_ROWS, max(2, len(x) // RUNS_A_SUMMARY))
    targets, errors = (x - x.mean(0)) / np.maximum(x.std(0), 1e-12), []
    for count in counts:
        basis = np.linalg.qr(np.column_stack([np.ones(len(x)), components[:, :count]]))[0]
        left_out = (targets - basis @ (basis.T @ targets)) / np.maximum(1 - np.sum(basis**2, 1), 1e-9)[
            :, None
        ]
        errors.append(np.abs(left_out).mean())
    return int(counts[np.argmax(np.array(errors) <= (1 + WORTHWHILE_GAIN) * min(errors))])
