"""The summaries of a sample that lacks some features.

Each particle's missing values are filled in from its other features. The study's runs are then put through
the same, which shows how much of the summaries survives, and with what error.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint.summaries.summariser import Summariser
from jaxbass.methods.scores import NormalScores, StandardScores

RIDGES = 10.0 ** np.arange(-6, 1.1, 0.5)  # as shares of the predictors' mean variance
LEAST_SLOPE = 0.02  # for a direction that is wholly lost, whose error would otherwise be infinite


class Imputation(NamedTuple):
    """Missing scores from the others: a regression for a run's mean, and one for a particle's offset."""

    scores: NormalScores | StandardScores
    lacking: np.ndarray  # [feature]
    centre: np.ndarray  # [feature]
    between: np.ndarray  # [present, lacking]
    within: np.ndarray  # [present, lacking]
    scatter: np.ndarray  # [lacking, lacking]: a root of the covariance that the second regression leaves

    def __call__(self, runs: Ragged, means: np.ndarray | None = None) -> Ragged:
        """The runs filled in. `means` [run, lacking] replace the first regression's."""
        present = runs.holding(self.scores(np.nan_to_num(runs.values))[:, ~self.lacking].astype(float))
        if means is None:
            means = self.centre[self.lacking] + (present.means() - self.centre[~self.lacking]) @ self.between
        # The seed is fixed so that a sample that an error has moved gets the same draws.
        draws = runs.holding(np.random.default_rng(0).normal(size=(len(runs.values), len(self.scatter))))
        scores = np.zeros(runs.values.shape)
        scores[:, self.lacking] = (
            runs.each_row(means)
            + present.offsets(present.means()) @ self.within
            + draws.offsets(draws.means()) @ self.scatter
        )
        return runs.holding(np.where(self.lacking, self.scores.invert(scores), runs.values))


class Filling(NamedTuple):
    """A whole sample's summaries are about centre + (the filled sample's − filled_centre) @ restoring."""

    imputation: Imputation
    centre: np.ndarray  # [summary]
    filled_centre: np.ndarray  # [summary]
    restoring: np.ndarray  # [summary, summary]
    errors: np.ndarray  # [run, summary]: a root of the covariance of that estimate's error
    remainders: np.ndarray  # [run, 3]: what filling adds to them

    @classmethod
    def fit(cls, summariser: Summariser, peers: Ragged, sample: np.ndarray) -> "Filling":
        """`peers` are the study's runs, and `sample` is NaN in the features that it lacks."""
        peers = peers.thinned(len(sample))
        imputation, held_out = _imputation(summariser.coordinates.scores, peers, np.isnan(sample[0]))
        whole, filled = (
            summariser.directions(summariser.coordinates(runs)[0])
            for runs in (peers, imputation(peers, held_out))
        )
        true, found = ((each.values - each.values.mean(0)) / summariser.scale for each in (whole, filled))
        # Filling pulls the summaries toward the centre, most along the directions that it loses. Undoing
        # that pull leaves an error that does not depend on the truth, as a likelihood needs.
        total = true.T @ true + 1e-3 * len(true) * np.eye(true.shape[1])
        axes = eigh((found - true).T @ (found - true), total)[1]
        slopes = 1 + np.sum((found - true) @ axes * (true @ axes), 0)
        restoring = axes / np.clip(slopes, LEAST_SLOPE, 1) @ axes.T @ total
        return cls(
            imputation,
            whole.values.mean(0),
            filled.values.mean(0),
            restoring * summariser.scale / summariser.scale[:, None],
            (found @ restoring - true) * summariser.scale / np.sqrt(len(true) - 1),
            np.maximum(filled.remainders - whole.remainders, 0),
        )

    def filled(self, sample: np.ndarray) -> np.ndarray:
        return self.imputation(lone(sample)).values

    def restored(self, values: np.ndarray) -> np.ndarray:
        return self.centre + (values - self.filled_centre) @ self.restoring


def _imputation(
    scores: NormalScores | StandardScores, runs: Ragged, lacking: np.ndarray
) -> tuple[Imputation, np.ndarray]:
    """Also returns each run's mean [run, lacking], as predicted without that run."""
    scored = runs.holding(scores(runs.values).astype(float))
    means = scored.means()
    centre, offsets = means.mean(0), scored.offsets(means)
    within, left = _ridge(offsets[:, ~lacking], offsets[:, lacking])
    scatter = np.linalg.qr(left, mode="r") / np.sqrt(max(1, len(left) - len(means)))
    # Runs are far fewer than particles, so their regression is shrunk toward the particles'.
    present, missing = (means - centre)[:, ~lacking], (means - centre)[:, lacking]
    further, errors = _ridge(present, missing - present @ within)
    return Imputation(scores, lacking, centre, within + further, within, scatter), means[:, lacking] - errors


def _ridge(predictors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of centred columns: the slopes, and the residuals of rows left out, which choose the ridge."""
    left, sizes, right = np.linalg.svd(predictors, full_matrices=False)
    projected, squares, fits = left.T @ targets, left**2, []
    for ridge in RIDGES * (np.mean(sizes**2) + 1e-12):
        shares = sizes**2 / (sizes**2 + ridge)
        free = np.maximum(1 - 1 / len(targets) - squares @ shares, 1e-12)[:, None]
        residuals = (targets - left @ (shares[:, None] * projected)) / free
        fits.append((right.T * (sizes / (sizes**2 + ridge)) @ projected, residuals))
    return min(fits, key=lambda fit: np.sum(fit[1] ** 2))
