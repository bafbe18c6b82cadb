"""Method "joint": an emulator of whole runs' summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.names import counted, match_name
from jaxbass.basics.progress import Report
from jaxbass.inverse.student import StudentMixture
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.blends.check import blend_probability
from jaxbass.methods.joint.blends.parts import infer_parts
from jaxbass.methods.joint.error_sizes import report_sizes
from jaxbass.methods.joint.forward.fitting import Fitted, fit_stacks
from jaxbass.methods.joint.forward.format_1 import SavedSpline
from jaxbass.methods.joint.forward.interface import Forward, fit_users_model
from jaxbass.methods.joint.forward.weighing import MEMBERS
from jaxbass.methods.joint.likelihood import likelihood_of, resemblance_p
from jaxbass.methods.joint.summaries.observing import Observed, observe
from jaxbass.methods.joint.summaries.summariser import Summariser
from jaxbass.methods.populations import as_explored, sample_until_converged
from jaxbass.methods.protocol import BlendInference, Inference, Query, Training
from jaxbass.methods.splines import mean_of_draws
from jaxbass.spline.chain import Draws
from jaxbass.storage.records import saved_as

UNSETTLED = (
    "The spline's chains had not settled when training ended. The intervals allow for its errors, but more "
    "iterations may narrow them."
)


@jax.jit
def _mean_over_draws(forward: Forward, x: jax.Array) -> jax.Array:
    return jax.vmap(lambda draw: draw.predict(x)[0])(forward).mean(0)


@saved_as("joint")
@dataclass(eq=False)
class JointModel:
    summariser: Summariser
    forward: Forward  # its fields are [draw, ...]
    parts: list[Draws]  # the surface, if the forward model has one
    converged: bool = True  # whether the surface's chains did

    def mean_outputs(self, x: np.ndarray) -> np.ndarray:
        if self.parts and isinstance(self.forward, SavedSpline):
            return mean_of_draws(self.parts, x)
        with runtime.using():
            return np.asarray(_mean_over_draws(self.forward, x))

    @property
    def scores(self) -> Any:
        return self.summariser.coordinates.scores

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return self.summariser.score_centre, self.summariser.score_loadings


class Joint:
    """The whole sample at once, with the run as the unit of replication."""

    name = "joint"
    training_options: tuple[str, ...] = ("components", "iterations", "chains", "size", "forward")
    calibration_options: tuple[str, ...] = ("bounds", "prior", "error")
    follows_design = True
    for_comparison = False

    def train(self, trainings: Sequence[Training], report: Report, **options: Any) -> list[JointModel]:
        forward = options.get("forward", "auto")
        if not callable(forward):
            forward = match_name(forward, ["auto", *MEMBERS[1:]], "forward model")
        summarise = partial(Summariser.fit, components=options.get("components"))
        summarisers, tables = zip(*runtime.in_threads(summarise, trainings), strict=True)
        if callable(forward):
            fitted = [Fitted(fit_users_model(forward, runs), [], True) for runs in tables]
        else:
            effort = options.get("iterations", c.ITERATIONS), options.get("chains", c.CHAINS)
            fitted = fit_stacks(tables, MEMBERS if forward == "auto" else [forward], *effort, report)
        return [JointModel(summariser, *each) for summariser, each in zip(summarisers, fitted, strict=True)]

    def complete(self, model: JointModel) -> None:
        """Training leaves nothing to add."""

    def likelihoods(self, queries: Sequence[Query]) -> list[StudentMixture]:
        return [likelihood for _, likelihood in runtime.in_threads(_observe, queries)]

    def calibrate(
        self, queries: Sequence[Query], report: Report, detailed: bool, **options: Any
    ) -> list[Inference]:
        samples, likelihoods = zip(*runtime.in_threads(_observe, queries), strict=True)
        results = sample_until_converged(likelihoods, queries, report, 1 if options.get("rough") else None)
        for i, (inference, misfit) in enumerate(results):
            query, observed, misfit = queries[i], samples[i], misfit / float(likelihoods[i].power[0])
            inference.diagnostics["resemblance_p"] = resemblance_p(query.model.forward, observed, misfit)
            if observed.unsized and detailed:
                report_sizes(query, observed, likelihoods[i], inference)
            if observed.wild:
                inference.notes.append(f"{counted(observed.wild, 'wild particle')} left out.")
            if not query.model.converged:
                inference.notes.append(UNSETTLED)
        if not options.get("rough"):
            chances = runtime.in_threads(
                lambda i: blend_probability(queries[i], samples[i].placed), range(len(queries))
            )
            for (inference, _), chance in zip(results, chances, strict=True):
                inference.diagnostics["blend_probability"] = chance
        return [
            found._replace(explored=as_explored(likelihood, query, found))
            for (found, _), likelihood, query in zip(results, likelihoods, queries, strict=True)
        ]

    def calibrate_blend(self, query: Query, report: Report) -> BlendInference:
        return infer_parts(query, lambda part: _observe(part)[0], report)


def _observe(query: Query) -> tuple[Observed, StudentMixture]:
    observed = observe(
        query.model.summariser,
        query.sample,
        query.shifted,
        query.images,
        query.unsized,
        query.sharing,
    )
    return observed, likelihood_of(query.model.forward, observed)
