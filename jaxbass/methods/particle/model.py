"""Method "particle": a surface for each principal component, fitted to every particle of the study."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.components import principal_axes
from jaxbass.basics.errors import InputError
from jaxbass.basics.progress import Report
from jaxbass.basics.ragged import Ragged
from jaxbass.inverse.metropolis import MergedSplines
from jaxbass.methods.joint.method import JointModel
from jaxbass.methods.protocol import Training
from jaxbass.methods.scores import StandardScores
from jaxbass.methods.splines import mean_of_draws
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.spline.marginal import Data, padded
from jaxbass.spline.predict import Splines
from jaxbass.spline.prior import make_prior
from jaxbass.spline.sampler import Schedule, join, new_chain, sample
from jaxbass.storage.records import saved_as

COMPONENTS, SURFACE_DRAWS = 10, 32
# Where a component varies mostly within runs, a longer chain predicts new runs no better. Where it varies
# mostly between them, as with one spectrum a run, the surface's own error limits the answer, and it does.
FEW_ITERATIONS, MANY_ITERATIONS = 2000, 10_000
KEPT_A_RUN = 256
PARAMETERS_A_TERM = 2  # its coefficient and its knot
LEAST_FREE_SHARE = 0.4  # where terms are as many as runs, errors still stop at about the components' own SD


class Whitened(NamedTuple):
    """whitener @ (components − intercept) is the surfaces' value plus N(0, I). Every field is [draw, ...]."""

    surfaces: MergedSplines
    intercept: np.ndarray
    whitener: np.ndarray


@saved_as("particle")
@dataclass(eq=False)
class ParticleModel:
    scores: StandardScores
    axes: np.ndarray  # [feature, component]
    sds: np.ndarray  # [component]
    parts: list[Draws]  # a surface for each component, scaled to unit variance
    kept: Ragged  # some particles of each run, from which `whole_sample` is trained
    x: np.ndarray  # the runs' conditions
    levels: np.ndarray
    images: np.ndarray | None = None  # [kept particle]
    whole_sample: JointModel | None = None  # trained when it is first needed
    noise: np.ndarray | None = None  # [component, component]: of a new run's particle; None from 0.1

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(self.axes)), (self.axes * self.sds).T

    def mean_outputs(self, x: np.ndarray) -> np.ndarray:
        return mean_of_draws(self.parts, x)

    def components(self, particles: np.ndarray) -> np.ndarray:
        return self.scores(particles) @ (self.axes / self.sds)

    @property
    def most_terms(self) -> int:
        return int(np.hstack([part.active for part in self.parts]).sum(1).max())

    def whitened(self, width: int, shifted: Sequence[tuple[np.ndarray, np.ndarray]]) -> Whitened:
        """All components' terms in `width` slots, with measurement errors added to the noise."""
        terms, coefficients = jax.tree.map(
            lambda field: runtime.pad(field[:, :width], width, 1), Splines.of(self.parts).merged()
        )
        noise = np.hstack([part.noise for part in self.parts]) * np.eye(len(self.parts))
        if self.noise is not None:
            noise = np.broadcast_to(self.noise, noise.shape)
        for up, down in shifted:
            shift = (self.components(up) - self.components(down)).mean(0) / 2
            noise = noise + np.outer(shift, shift)
        whitener = np.linalg.inv(np.linalg.cholesky(noise))
        surfaces = MergedSplines(
            terms if terms.subset.any() else terms._replace(subset=None), whitener @ coefficients.mT
        )
        intercept = np.hstack([part.intercept for part in self.parts])
        return Whitened(runtime.single_precision(surfaces), intercept, whitener)


def fit_surfaces(
    trainings: Sequence[Training],
    report: Report,
    components: int = COMPONENTS,
    iterations: int | None = None,
    chains: int = 1,
) -> list[ParticleModel]:
    reduced = runtime.in_threads(partial(_reduce, most=components), trainings)
    starts = [
        new_chain(
            data,
            make_prior(training.levels, data.count.sum()),
            runtime.key_data(training.seed, component, chain),
        )
        for training, (_, tables) in zip(trainings, reduced, strict=True)
        for component, data in enumerate(tables)
        for chain in range(chains)
    ]
    form = Form(categorical=any(training.levels.any() for training in trainings))
    lengths = [iterations or _iterations_for(start.data) for start in starts]
    advance = report(sum(lengths))
    draws: dict[int, Draws] = {}
    for length in set(lengths):
        alike = [i for i, each in enumerate(lengths) if each == length]
        schedule = Schedule.of(length, -(-SURFACE_DRAWS // chains))
        outcomes = sample([starts[i] for i in alike], form, schedule, advance)
        draws |= {i: outcome.draws for i, outcome in zip(alike, outcomes, strict=True)}
    in_order = (draws[i] for i in range(len(starts)))
    for model, tables in reduced:
        model.parts = [join([next(in_order) for _ in range(chains)]) for _ in tables]
        model.noise = _noise_of_new_runs(model, tables)
    return [model for model, _ in reduced]


def _iterations_for(component: Data) -> int:
    within_runs = component.scatter.item() / component.count.sum()  # of a variance of 1
    return FEW_ITERATIONS if within_runs > 0.5 else MANY_ITERATIONS


def _noise_of_new_runs(model: ParticleModel, tables: Sequence[Data]) -> np.ndarray:
    """The variance within runs, plus the covariance of the surfaces' errors on runs that they have not seen.

    With many particles a run the first is nearly all. With few, the surfaces fit their own runs too well, so
    their residuals are scaled up by generalised cross-validation.
    """
    runs, components = len(model.x), len(tables)
    counts = tables[0].count[:runs]
    residuals = np.column_stack([data.y[0, :runs] for data in tables]) - model.mean_outputs(model.x)
    fitted = 1 + PARAMETERS_A_TERM * np.array([part.active.sum(1).mean() for part in model.parts])
    # An estimated covariance fits its own residuals too well also, by as many parameters as it has rows.
    residuals /= np.maximum(1 - (fitted + components) / runs, LEAST_FREE_SHARE)
    between = residuals.T * counts @ residuals
    between += (np.diag(np.diag(between)) - between) * min(1, components / runs) ** 2
    within = np.diag([data.scatter.item() + 1e-9 * runs for data in tables])
    return (within + between) / counts.sum()


def _reduce(training: Training, most: int) -> tuple[ParticleModel, list[Data]]:
    """Each component's collapsed data, from the runs' means and the scatter about them."""
    runs = Ragged.of(training.particles)
    counts, means = runs.counts, runs.means()
    offsets = runs.offsets(means)
    within = offsets.T @ offsets
    centre = counts @ means / counts.sum()
    covariance = (within + (means - centre).T * counts @ (means - centre)) / counts.sum()
    scores = StandardScores.of(centre, np.sqrt(np.diag(covariance)))
    inverse_sd = scores(centre + scores.sd) / np.where(scores.sd > 0, scores.sd, 1)
    axes, variances = principal_axes(covariance * np.outer(inverse_sd, inverse_sd), most)
    if not len(variances):
        raise InputError("No feature varies in the training runs, so there is nothing to learn from.")
    model = ParticleModel(
        scores, axes, np.sqrt(variances), [], runs.thinned(KEPT_A_RUN), training.x, training.levels
    )
    if training.images is not None:
        model.images = Ragged.of(training.images).thinned(KEPT_A_RUN).values
    projection = inverse_sd[:, None] * axes / model.sds
    scatters = np.sum(projection * (within @ projection), 0)
    return model, [
        padded(Data(training.x.T, y[None], counts, counts, np.full((1, 1), max(0, scatter))))
        for y, scatter in zip(model.components(means).T, scatters, strict=True)
    ]
