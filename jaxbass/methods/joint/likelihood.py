"""Method "joint": the likelihood of a whole sample, and whether the study explains it at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import fdtrc

from jaxbass import runtime
from jaxbass.basics.names import counted
from jaxbass.basics.progress import Report
from jaxbass.inverse.smc import Likelihood
from jaxbass.methods.joint.summaries import Observation
from jaxbass.methods.populations import sample_until_converged
from jaxbass.methods.protocol import Calibration, Inference

# Real studies have odd runs. With lighter tails, one is explained away by extreme conditions.
MOST_DOF = 8
FIT_SHARE = 0.9  # of the chance of a false alarm; what the summaries leave out is wrong by far or not at all


def calibrate(jobs: Sequence[Calibration], report: Report) -> list[Inference]:
    def prepare(job: Calibration) -> tuple[Observation, Likelihood]:
        observation = job.model.summariser.observe(job.sample, job.shifted)
        # A handful of runs cannot tell the noise's scale, however firm its prior: that was scaled to them.
        most_dof = min(MOST_DOF, len(job.model.summariser.remainders) - 2)
        return observation, likelihood_of(job.model.forward, observation, most_dof)

    observations, likelihoods = zip(*runtime.in_threads(prepare, jobs), strict=True)
    results = sample_until_converged(likelihoods, jobs, report)
    for (inference, misfit), likelihood, observation in zip(results, likelihoods, observations, strict=True):
        inference.diagnostics["resemblance_p"] = resemblance_p(likelihood, observation, misfit)
        if observation.wild:
            inference.notes.append(f"{counted(observation.wild, 'wild particle')} left out.")
    return [inference for inference, _ in results]


def likelihood_of(forward: Any, observation: Observation, most_dof: int = MOST_DOF) -> Likelihood:
    """Each draw's predictive density, with the model's covariance and the sample's made diagonal together."""
    slope = observation.slope
    own = np.asarray(forward.covariance, float) * np.outer(slope, slope)
    total = np.linalg.cholesky(own + observation.covariance + 1e-9 * np.eye(len(slope)))
    whitener = np.linalg.inv(total)
    share, axes = np.linalg.eigh(whitener @ own @ whitener.mT)
    transform = axes.mT @ whitener
    log_scale = -np.log(np.diagonal(total, axis1=1, axis2=2)).sum(1)
    parts = (
        transform * slope,
        transform @ observation.values,
        np.clip(share, 0, 1),
        log_scale - log_scale.max(),
    )
    return runtime.single_precision(Likelihood(forward, *parts, np.minimum(forward.dof, most_dof)))


def resemblance_p(likelihood: Likelihood, observation: Observation, misfit: float) -> float:
    """The chance that a run of the study would fit as badly, in its summaries or in what they leave out."""
    outputs = max(1, int(np.count_nonzero(observation.slope)))
    fit_p = fdtrc(
        outputs, float(np.mean(likelihood.forward.dof)), max(0, np.nan_to_num(misfit, nan=np.inf)) / outputs
    )
    return float(min(1, fit_p / FIT_SHARE, observation.remainder_p / (1 - FIT_SHARE)))
