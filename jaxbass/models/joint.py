"""Method "joint": an emulator of whole runs' summaries, and a posterior from the whole sample at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy.special import fdtrc

from jaxbass import runtime
from jaxbass.data.names import counted, match_name
from jaxbass.errors import InputError
from jaxbass.inverse.joint import Likelihood, Population, Task, run_smc
from jaxbass.models import forward as forwards
from jaxbass.models.forward import Runs
from jaxbass.models.gaussian_process import fit_gaussian_process
from jaxbass.models.jobs import Calibration, Inference, Options, Report, Training
from jaxbass.models.summariser import Observation, Summariser
from jaxbass.spline.chain import Draws

POPULATIONS = 4
# Draws in each population and moves at each temperature. A sample goes on to the next until it converges.
EFFORTS = ((512, 7), (512, 30), (4096, 40))
LARGEST_RHAT = 1.02
INFLATION, MOST_DOF = 1.0, 1000


@dataclass(eq=False)
class JointModel:
    summariser: Summariser
    forward: Any  # a `Forward` whose fields are [draw, ...]
    parts: list[Draws]  # the surface, if the forward model is one

    def typical_scores(self, x: np.ndarray) -> np.ndarray:
        with runtime.using():
            means = np.asarray(jax.vmap(lambda draw: draw.predict(jax.numpy.asarray(x))[0])(self.forward))
        centre, loadings = self.to_scores
        return centre + means.mean(0) @ loadings

    @property
    def scores(self) -> Any:
        return self.summariser.frame.scores

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return self.summariser.typical_scores()


def train(jobs: Sequence[Training], options: Options, report: Report) -> list[JointModel]:
    def summarise(job: Training) -> tuple[Summariser, Runs]:
        runs = Runs(job.x, np.zeros(0), np.zeros(0), job.levels, job.seed)
        return Summariser.fit(job.particles, runs, options.components, job.size)

    summarisers, tables = zip(*runtime.in_threads(summarise, jobs), strict=True)
    kind = options.forward or "bass"
    if not callable(kind):
        kind = match_name(kind, ["bass", "linear", "gp"], "forward model")
    if kind == "bass":
        fitted = forwards.fit_splines(tables, options.iterations, options.chains, report)
        return [
            JointModel(each, forward, [draws])
            for each, (forward, draws) in zip(summarisers, fitted, strict=True)
        ]
    if kind == "linear":
        models = forwards.fit_linear(tables)
    else:
        models = [_fit_with(fit_gaussian_process if kind == "gp" else kind, runs) for runs in tables]
    return [JointModel(each, forward, []) for each, forward in zip(summarisers, models, strict=True)]


def _fit_with(fit: Callable[[Runs], Any], runs: Runs) -> Any:
    """A forward model, or a list of its posterior draws, checked and stacked."""
    with runtime.using():
        fitted = fit(runs)
        draws = fitted if isinstance(fitted, list) else [fitted]
        if not all(hasattr(draws[0], name) for name in ("_fields", "predict", "covariance", "dof")):
            raise InputError("forward must return a NamedTuple with covariance, dof and a method predict.")
        mean, factor = draws[0].predict(jax.numpy.asarray(runs.x))
        found = np.shape(mean), np.shape(factor), np.shape(draws[0].covariance)
        if found != (wanted := (runs.y.shape, runs.weights.shape, runs.y.shape[1:] * 2)):
            raise InputError(
                f"The forward model's mean, factor and covariance have shapes {found}, not {wanted}."
            )
        if not (
            np.isfinite(mean).all()
            and np.min(factor) > 0.999
            and np.linalg.eigvalsh(draws[0].covariance)[0] > 0
        ):
            raise InputError(
                "The forward model needs a finite mean, a factor of 1 or more, and a full-rank covariance."
            )
        return jax.tree.map(lambda *leaves: np.stack(leaves), *draws)


def calibrate(jobs: Sequence[Calibration], report: Report) -> list[Inference]:
    def prepare(job: Calibration) -> tuple[Observation, Likelihood]:
        observation = job.model.summariser.observe(job.sample, job.shifted)
        return observation, likelihood_of(job.model.forward, observation)

    observations, likelihoods = zip(*runtime.in_threads(prepare, jobs), strict=True)
    results: dict[int, Inference] = {}
    waiting = list(range(len(jobs)))
    for effort in range(len(EFFORTS)):
        found = _sample([(likelihoods[i], jobs[i]) for i in waiting], effort, report)
        for i, populations in zip(waiting, found, strict=True):
            results[i] = _inference(populations, likelihoods[i], observations[i])
        waiting = [i for i in waiting if not results[i].diagnostics["converged"]]
        if not waiting:
            break
    return [results[i] for i in range(len(jobs))]


def _sample(cases: Sequence[tuple[Likelihood, Calibration]], effort: int, report: Report) -> list[Population]:
    """Independent populations for each case, as [population, ...]."""
    size, moves = EFFORTS[effort]
    tasks = [
        Task(likelihood, job.space, runtime.key_data(job.seed, effort, population))
        for likelihood, job in cases
        for population in range(POPULATIONS)
    ]
    advance = report(len(tasks))

    def run(stack: Task) -> Population:
        with jax.enable_x64(False):
            populations = jax.device_get(runtime.stacked(run_smc, size)(stack, np.int32(moves)))
        advance(len(stack.key))
        return populations

    width = max(leaf.shape[1] for leaf in jax.tree.leaves(tasks[0].likelihood) if leaf.ndim > 1)
    done = runtime.in_batches(run, tasks, 40 * size * width * len(tasks[0].likelihood.dof))
    groups = (done[i : i + POPULATIONS] for i in range(0, len(done), POPULATIONS))
    return [jax.tree.map(lambda *leaves: np.stack(leaves), *group) for group in groups]


def _inference(populations: Population, likelihood: Likelihood, observation: Observation) -> Inference:
    """Converged where independent populations agree, in centre and in spread."""
    scores = populations.scores.astype(float)
    both = np.concatenate([scores, np.abs(scores - scores.mean((0, 1)))], axis=-1)
    between, within = both.mean(1).var(0, ddof=1), both.var(1).mean(0) + 1e-300
    rhat = float(np.sqrt(1 + np.max(between / within)))
    ess = float(min(POPULATIONS / np.mean((between / within)[: scores.shape[-1]]), scores[..., 0].size))
    diagnostics = {
        "converged": bool(populations.finished.all() and rhat <= LARGEST_RHAT),
        "rhat": rhat,
        "ess": ess,
        "resemblance_p": resemblance_p(likelihood, observation, float(populations.misfit.mean())),
    }
    wild = [f"{counted(observation.wild, 'wild particle')} left out."] if observation.wild else []
    return Inference(populations.draws.reshape(-1, scores.shape[-1]), diagnostics, wild)


def likelihood_of(forward: Any, observation: Observation) -> Likelihood:
    """Each draw's predictive density, with the model's covariance and the sample's made diagonal together."""
    slope = observation.slope
    own = INFLATION * np.asarray(forward.covariance, float) * np.outer(slope, slope)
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
    return runtime.single_precision(Likelihood(forward, *parts, np.minimum(forward.dof, MOST_DOF)))


def resemblance_p(likelihood: Likelihood, observation: Observation, misfit: float) -> float:
    """The chance that a run of the study would fit as badly, in its summaries or in what they leave out."""
    outputs = max(1, np.count_nonzero(observation.slope))
    fit_p = fdtrc(outputs, float(np.mean(likelihood.dof)), max(0, misfit) / outputs)
    return float(min(1, 2 * fit_p, 2 * observation.remainder_p))
