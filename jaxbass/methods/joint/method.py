"""Method "joint": an emulator of whole runs' summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted, match_name
from jaxbass.basics.progress import Report
from jaxbass.inverse.student import StudentMixture
from jaxbass.methods.joint import forward as forwards
from jaxbass.methods.joint.forward import Forward, Runs, SplineForward
from jaxbass.methods.joint.gaussian_process import fit_gaussian_process
from jaxbass.methods.joint.likelihood import observed, resemblance_p
from jaxbass.methods.joint.summaries import Summariser
from jaxbass.methods.populations import sample_until_converged
from jaxbass.methods.protocol import Inference, Query, Training
from jaxbass.methods.splines import mean_of_draws
from jaxbass.spline.chain import Draws
from jaxbass.storage.records import saved_as


@saved_as("joint")
@dataclass(eq=False)
class JointModel:
    summariser: Summariser
    forward: Forward  # its fields are [draw, ...]
    parts: list[Draws]  # the surface, if the forward model is one

    def mean_outputs(self, x: np.ndarray) -> np.ndarray:
        if self.parts and isinstance(self.forward, SplineForward):
            return mean_of_draws(self.parts, x)
        with runtime.using():
            points = jax.numpy.asarray(x)
            return np.asarray(jax.vmap(lambda draw: draw.predict(points)[0])(self.forward)).mean(0)

    @property
    def scores(self) -> Any:
        return self.summariser.frame.scores

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return self.summariser.typical_scores()


class Joint:
    """The whole sample at once, with the run as the unit of replication."""

    name = "joint"
    training_options: tuple[str, ...] = ("components", "iterations", "chains", "size", "forward")
    calibration_options: tuple[str, ...] = ("bounds", "prior", "error")
    follows_design = True
    for_comparison = False

    def train(self, trainings: Sequence[Training], report: Report, **options: Any) -> list[JointModel]:
        kind: Any = options.get("forward") or "bass"
        if not callable(kind):
            kind = match_name(kind, ["bass", "linear", "gp"], "forward model")
        summarise = partial(Summariser.fit, components=options.get("components"))
        summarisers, tables = zip(*runtime.in_threads(summarise, trainings), strict=True)
        if kind == "bass":
            fitted = forwards.fit_splines(tables, options.get("iterations"), options.get("chains"), report)
            return [
                JointModel(each, forward, [draws])
                for each, (forward, draws) in zip(summarisers, fitted, strict=True)
            ]
        if kind == "linear":
            models = forwards.fit_linear(tables)
        else:
            models = [_fit_with(fit_gaussian_process if kind == "gp" else kind, runs) for runs in tables]
        return [JointModel(each, forward, []) for each, forward in zip(summarisers, models, strict=True)]

    def complete(self, model: JointModel) -> None:
        """Training leaves nothing to add."""

    def likelihoods(self, queries: Sequence[Query]) -> list[StudentMixture]:
        return [likelihood for _, likelihood in runtime.in_threads(observed, queries)]

    def calibrate(
        self, queries: Sequence[Query], report: Report, detailed: bool, **options: Any
    ) -> list[Inference]:
        observations, likelihoods = zip(*runtime.in_threads(observed, queries), strict=True)
        results = sample_until_converged(likelihoods, queries, report)
        for (inference, misfit), likelihood, observation in zip(
            results, likelihoods, observations, strict=True
        ):
            inference.diagnostics["resemblance_p"] = resemblance_p(likelihood, observation, misfit)
            if observation.wild:
                inference.notes.append(f"{counted(observation.wild, 'wild particle')} left out.")
        return [inference for inference, _ in results]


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
        return runtime.stack(draws)
