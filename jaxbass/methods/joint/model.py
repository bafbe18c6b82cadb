"""Method "joint": an emulator of whole runs' summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import match_name
from jaxbass.basics.progress import Report
from jaxbass.methods.joint import forward as forwards
from jaxbass.methods.joint.forward import Runs
from jaxbass.methods.joint.gaussian_process import fit_gaussian_process
from jaxbass.methods.joint.summaries import Summariser
from jaxbass.methods.protocol import Options, Training
from jaxbass.spline.chain import Draws


@dataclass(eq=False)
class JointModel:
    summariser: Summariser
    forward: Any  # a `Forward` whose fields are [draw, ...]
    parts: list[Draws]  # the surface, if the forward model is one

    def mean_summaries(self, x: np.ndarray) -> np.ndarray:
        with runtime.using():
            points = jax.numpy.asarray(x)
            return np.asarray(jax.vmap(lambda draw: draw.predict(points)[0])(self.forward)).mean(0)

    @property
    def scores(self) -> Any:
        return self.summariser.frame.scores

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return self.summariser.typical_scores()


def train(jobs: Sequence[Training], options: Options, report: Report) -> list[JointModel]:
    kind: Any = options.forward or "bass"
    if not callable(kind):
        kind = match_name(kind, ["bass", "linear", "gp"], "forward model")
    summarise = partial(Summariser.fit, components=options.components)
    summarisers, tables = zip(*runtime.in_threads(summarise, jobs), strict=True)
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
        return runtime.stack(draws)
