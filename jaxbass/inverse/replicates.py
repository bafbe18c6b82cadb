"""Several samples of one recipe: how far their summaries scatter, and the likelihood of them all.

Each sample's summaries are the emulator's mean, plus an error that all the samples share, plus an error of
their own. Multiplying their likelihoods would count the shared error once for each sample. Here only their
own errors are averaged, and the result is a likelihood of the same form and shape as one sample's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbass import runtime
from jaxbass.inverse.student import StudentMixture

# What the emulator takes for noise between runs includes the misfit of its own mean, which replicates share.
# With at least half of it shared, three simulated replicates covered as often as one run (0.89 at 90%); with
# none they covered 0.86. The upper limit keeps each sample's own variance above zero.
LEAST_SHARED, MOST_SHARED = 0.5, 0.99


class Scatter(NamedTuple):
    """The samples' squared distances from their common mean: about χ² if they are independent replicates."""

    distance: float
    dof: int


class _Mean(NamedTuple):
    """The samples' weighted mean m, as `observed` = `root` @ m + N(0, I). Every field is [draw, ...]."""

    root: np.ndarray  # [summary, summary]
    observed: np.ndarray  # [summary]
    distance: np.ndarray  # of the samples from that mean


def _mean(likelihoods: Sequence[StudentMixture], shared: float) -> _Mean:
    """Weighted least squares, where the share `shared` of the noise between runs is no sample's own."""
    sds = [np.sqrt(1 - shared * each.share.astype(float)) for each in likelihoods]
    rows = np.hstack([each.transform / sd[..., None] for each, sd in zip(likelihoods, sds, strict=True)])
    values = np.hstack([each.observed / sd for each, sd in zip(likelihoods, sds, strict=True)])
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    seen = sizes > 1e-9 * sizes.max()  # padding, and spreads that single particles cannot show, are not
    observed = (values[:, None] @ left)[:, 0] * seen
    return _Mean(sizes[..., None] * right, observed, np.sum(values**2, 1) - np.sum(observed**2, 1))


def scatter(likelihoods: Sequence[StudentMixture], shared: float = 0.0) -> Scatter:
    """How far apart the samples lie, whatever their conditions."""
    dof = (len(likelihoods) - 1) * int(likelihoods[0].outputs[0])
    return Scatter(float(_mean(likelihoods, shared).distance.mean()), dof)


def shared_noise(likelihoods: Sequence[StudentMixture]) -> float:
    """The share of the noise between runs that these samples have in common.

    Samples that agree better than separate runs would, as portions of one run do, must share more of it.
    """
    distance, dof = scatter(likelihoods)
    between_runs = np.mean([_emulators_part(each) for each in likelihoods])
    return float(np.clip((1 - distance / dof) / max(between_runs, 1e-9), LEAST_SHARED, MOST_SHARED))


def _emulators_part(likelihood: StudentMixture) -> np.ndarray:
    """[draw]: the part of the summaries' variance that is not the sample's own sampling noise."""
    return np.minimum(likelihood.share.sum(1) / likelihood.outputs, 1)


def combined(likelihoods: Sequence[StudentMixture], shared: float) -> StudentMixture:
    """The likelihood of all the samples, up to a constant factor.

    With Σ the emulator's covariance and c its factor, they share an error of covariance (c − 1 + shared) Σ.
    """
    first, (root, observed, _) = likelihoods[0], _mean(likelihoods, shared)
    ratios, axes = np.linalg.eigh(root @ np.asarray(first.forward.covariance, float) @ root.mT)
    variances = 1 + shared * np.maximum(ratios, 0)
    whitener = axes.mT / np.sqrt(variances)[..., None]
    sizes = np.linalg.norm(root, axis=2)
    together = first._replace(
        transform=whitener @ root,
        observed=(whitener @ observed[..., None])[..., 0],
        share=np.maximum(ratios, 0) / variances,
        # Draws that claim more precision have a higher peak. Padding has none, and counts for nothing.
        log_scale=np.sum(np.log(np.where(sizes > 1e-9 * sizes.max(), sizes, 1) / np.sqrt(variances)), 1),
    )
    # A likelihood's power answers for the emulator's part of the variance, and averaging makes that larger.
    growth = _emulators_part(together) / np.maximum(_emulators_part(first), 1e-9)
    return runtime.single_precision(together._replace(power=1 / (1 + growth * (1 / first.power - 1))))
