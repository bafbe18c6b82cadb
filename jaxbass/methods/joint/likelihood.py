"""A sample's likelihood, and whether any conditions explain the sample at all."""

from typing import Any

import jax
import numpy as np
from scipy.special import fdtrc, stdtr

from jaxbass import runtime
from jaxbass.inverse.student import StudentMixture
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.error_sizes import grid_of_sizes
from jaxbass.methods.joint.forward.stack import Stack
from jaxbass.methods.joint.summaries.observing import Observed


def likelihood_of(forward: Any, observed: Observed) -> StudentMixture:
    """The density of the sample's summaries under a `Forward` whose fields are [draw, ...]."""
    slope, added = observed.slope, observed.covariance
    if observed.unsized:
        added = added + np.tensordot(grid_of_sizes(forward, observed) ** 2, [*observed.unsized.values()], 1)
        if len(forward.dof) > 1:  # the sizes take the model's draws in turn
            forward = jax.tree.map(lambda leaf: np.resize(leaf, (len(added), *leaf.shape[1:])), forward)
    dof = np.resize(forward.dof, len(added)) if observed.unsized else forward.dof
    own = np.asarray(forward.covariance, float) * np.outer(slope, slope)
    if not isinstance(forward, Stack):
        # Its tails were not set from held-out runs. A few runs cannot tell the noise's scale either.
        dof = np.minimum(dof, min(c.UNCHECKED_DOF, observed.runs - 2))
    likelihood = StudentMixture.of(forward, observed.values, slope, own, added, dof)
    if isinstance(forward, Stack):
        # The power answers for the emulator's part of the noise, and not for the sample's own.
        likelihood = likelihood._replace(power=1 / (1 + likelihood.share.mean(1) * (1 / forward.power - 1)))
        width = runtime.round_up(len(slope), c.SUMMARIES_STEP)
        likelihood = likelihood.widened(forward.with_outputs(width), width)
    return runtime.single_precision(likelihood)


def resemblance_p(forward: Any, observed: Observed, misfit: float) -> float:
    """The chance that a run of the study would fit as badly, in its summaries or in what they leave out."""
    if observed.far_outside:  # scores are flat out there, so the summaries cannot show how far it is
        return 0.0
    outputs, misfit = max(1, int(np.count_nonzero(observed.slope))), float(np.nan_to_num(misfit, nan=np.inf))
    # The noise's size is itself estimated from the runs, which makes the tails heavier.
    dof = 1 / (1 / float(np.mean(forward.dof)) + 1 / (outputs**0.5 * observed.runs))
    fit_p = fdtrc(outputs, dof, max(0, misfit) / outputs)
    return float(min(1, fit_p / c.FIT_SHARE, remainder_p(observed) / (1 - c.FIT_SHARE)))


def remainder_p(observed: Observed) -> float:
    """The chance that a run of the study leaves as much unsummarised, in the worst respect checked."""
    usual = observed.usual_remainders
    checked = usual.min((0, 1)) > 1e-12
    if not checked.any():
        return 1.0
    # The fourth root of a sum of squares is nearly normal, whether it has few terms or many.
    runs, roots = len(usual), usual[..., checked].reshape(-1, checked.sum()) ** 0.25
    sd = roots.std(0, ddof=1) * np.sqrt(1 + 1 / runs) + c.REMAINDER_TOLERANCE * roots.mean(0)
    excess = (observed.remainders[checked] ** 0.25 - roots.mean(0)) / sd
    return float(min(1, checked.sum() * stdtr(min(runs - 1, c.REMAINDER_DOF), -excess.max())))
