"""Method "joint": the likelihood of a whole sample, and whether the study explains it at all."""

from typing import Any

import numpy as np
from scipy.special import fdtrc

from jaxbass import runtime
from jaxbass.inverse.student import StudentMixture
from jaxbass.methods.joint.summaries import Observation
from jaxbass.methods.protocol import Query

# Real studies have odd runs. With lighter tails, one is explained away by extreme conditions.
MOST_DOF = 8
FIT_SHARE = 0.9  # of the chance of a false alarm; what the summaries leave out is wrong by far or not at all


def observed(query: Query) -> tuple[Observation, StudentMixture]:
    """A sample's summaries, and their likelihood."""
    observation = query.model.summariser.observe(query.sample, query.shifted)
    # A handful of runs cannot tell the noise's scale, however firm its prior: that was scaled to them.
    most_dof = min(MOST_DOF, len(query.model.summariser.remainders) - 2)
    return observation, likelihood_of(query.model.forward, observation, most_dof)


def likelihood_of(forward: Any, observation: Observation, most_dof: int = MOST_DOF) -> StudentMixture:
    slope, dof = observation.slope, np.minimum(forward.dof, most_dof)
    own = np.asarray(forward.covariance, float) * np.outer(slope, slope)
    return runtime.single_precision(
        StudentMixture.of(forward, observation.values, slope, own, observation.covariance, dof)
    )


def resemblance_p(likelihood: StudentMixture, observation: Observation, misfit: float) -> float:
    """The chance that a run of the study would fit as badly, in its summaries or in what they leave out."""
    outputs = max(1, int(np.count_nonzero(observation.slope)))
    fit_p = fdtrc(
        outputs, float(np.mean(likelihood.forward.dof)), max(0, np.nan_to_num(misfit, nan=np.inf)) / outputs
    )
    return float(min(1, fit_p / FIT_SHARE, observation.remainder_p / (1 - FIT_SHARE)))
