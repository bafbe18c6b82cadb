"""Method "particle", which is the paper's, and method "product", which shares its surfaces."""

from collections.abc import Sequence
from typing import Any

from jaxbass.basics.errors import InputError
from jaxbass.basics.progress import Report, silent
from jaxbass.inverse.smc import Likelihood
from jaxbass.methods.joint.method import Joint
from jaxbass.methods.particle import pooling
from jaxbass.methods.particle.model import ParticleModel, fit_surfaces
from jaxbass.methods.protocol import BlendInference, Inference, Query, Training


class Particle:
    """A chain for each particle, with all the draws pooled.

    Pooled chains give no likelihood of a whole sample, and single particles cannot show that a sample is
    unlike the study. For both, this method keeps a linear model of method "joint".
    """

    name = "particle"
    training_options: tuple[str, ...] = ("components", "iterations", "chains")
    calibration_options: tuple[str, ...] = ("bounds", "prior", "error", "steps")
    follows_design = False
    for_comparison = False

    def train(self, trainings: Sequence[Training], report: Report, **options: Any) -> list[ParticleModel]:
        return fit_surfaces(trainings, report, **options)

    def complete(self, model: ParticleModel) -> None:
        if model.whole_sample is None:
            particles = model.kept.split()
            images = None if model.images is None else model.kept.holding(model.images).split()
            training = Training(particles, model.x, model.levels, size=None, seed=0, images=images)
            (model.whole_sample,) = Joint().train([training], silent, forward="linear")

    def likelihoods(self, queries: Sequence[Query]) -> Sequence[Likelihood]:
        return Joint().likelihoods(self._of_whole_samples(queries))

    def calibrate(
        self, queries: Sequence[Query], report: Report, detailed: bool, **options: Any
    ) -> list[Inference]:
        if any(query.unsized for query in queries):
            raise InputError(
                "Method particle cannot infer an error's size, since each of its chains sees one particle. "
                "State the error, or use method joint."
            )
        found = pooling.calibrate(queries, report, options.get("steps"), detailed)
        if not detailed:
            return found
        checks = Joint().calibrate(self._of_whole_samples(queries), report, detailed)
        for inference, check in zip(found, checks, strict=True):
            for name in ("resemblance_p", "blend_probability"):
                inference.diagnostics[name] = check.diagnostics.get(name)
        return [
            each._replace(whole_sample=check.draws, explored=check.explored)
            for each, check in zip(found, checks, strict=True)
        ]

    def calibrate_blend(self, query: Query, report: Report) -> BlendInference:
        return Joint().calibrate_blend(self._of_whole_samples([query])[0], report)

    def _of_whole_samples(self, queries: Sequence[Query]) -> list[Query]:
        for query in queries:
            self.complete(query.model)
        return [query._replace(model=query.model.whole_sample, space=query.design_space) for query in queries]


class Product(Particle):
    """All particles' likelihoods multiplied. With no run-to-run term it is far too confident."""

    name = "product"
    calibration_options: tuple[str, ...] = ("bounds", "prior")
    for_comparison = True

    def calibrate(
        self, queries: Sequence[Query], report: Report, detailed: bool, **options: Any
    ) -> list[Inference]:
        return pooling.multiply(queries, report)
