"""What a method of calibration must do, and the arrays that it is given and gives back.

Conditions are on the unit scale here: a numeric one runs from 0 to 1 over the study, and a categorical one
is the position of its level.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxbass.basics.progress import Report
from jaxbass.inverse.evidence import Explored
from jaxbass.inverse.smc import Likelihood
from jaxbass.inverse.space import Space
from jaxbass.methods.scores import NormalScores, StandardScores
from jaxbass.spline.chain import Draws

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]  # a sample, moved up and down by each independent error
Unsized = dict[str, tuple[float, Pairs]]  # for each kind of error, a size and its pairs at that size


class Training(NamedTuple):
    """The runs to learn from."""

    particles: list[np.ndarray]  # for each run, [particle, feature]
    x: np.ndarray  # [run, condition]
    levels: np.ndarray  # [condition]: how many levels each has, or 0 if it is numeric
    size: int | None  # the feature to condition on
    seed: int
    images: list[np.ndarray] | None = None  # for each run, each particle's image as a number from 0


class Model(Protocol):
    """What a method learned from a study. A dataclass marked with `saved_as`, so that it can be saved."""

    @property
    def scores(self) -> NormalScores | StandardScores:
        """The map from features to scores of about unit variance."""

    @property
    def parts(self) -> list[Draws]:
        """Spline draws from conditions to latent outputs; empty if the model has no spline."""

    @property
    def to_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """A run's mean scores are centre [feature] + latent outputs @ loadings [latent, feature]."""

    def mean_outputs(self, x: np.ndarray) -> np.ndarray:
        """The latent outputs [point, latent] to expect at the conditions x [point, condition]."""


class Query(NamedTuple):
    """One sample to calibrate."""

    model: Any  # the `Model` that the same method trained
    sample: np.ndarray  # [particle, feature]
    shifted: Pairs  # by errors of 1 SD
    space: Space  # the prior
    design_space: Space  # the same as it would be if the method followed the design
    seed: int
    images: np.ndarray | None = None  # each particle's image as a number from 0, if the sample names them
    features: tuple[int, ...] | None = None  # the emulator's that the sample and `model` have, if not all
    unsized: Unsized | None = None  # errors whose size is to be inferred
    sharing: int = 1  # how many replicates, which will be averaged, have this sample's errors in common


class Inference(NamedTuple):
    """A method's answer to a `Query`."""

    draws: np.ndarray  # [draw, unknown]
    diagnostics: dict[str, Any]
    notes: list[str]
    chains: Any = None  # `ParticleDraws`, from a method that calibrates each particle apart
    whole_sample: np.ndarray | None = None  # and its draws for the sample as a whole, under `design_space`
    explored: Explored | None = None  # its likelihood, sampled under `design_space`, if that was done


class BlendInference(NamedTuple):
    """A method's answer to a `Query` whose sample mixes two materials."""

    parts: tuple[Inference, Inference]  # the larger first
    share: np.ndarray  # [draw]: the first part's share of the particles


class Method(Protocol):
    """A way to calibrate. It takes several studies or samples at once, so that a device can batch them."""

    name: str
    training_options: tuple[str, ...]  # the arguments of `train` that it takes
    calibration_options: tuple[str, ...]  # and those of `calibrate`
    follows_design: bool  # whether its default prior resembles the runs, or is uniform on their range
    for_comparison: bool  # whether only `evaluate` offers it

    def train(self, trainings: Sequence[Training], report: Report, **options: Any) -> Sequence[Model]:
        """A model of each study."""

    def complete(self, model: Any) -> None:
        """Add to a model whatever only `likelihoods` and detailed answers need. It is done before saving."""

    def likelihoods(self, queries: Sequence[Query]) -> Sequence[Likelihood]:
        """Each sample's normalised density, as a function of its conditions."""

    def calibrate(
        self, queries: Sequence[Query], report: Report, detailed: bool, **options: Any
    ) -> list[Inference]:
        """Sample each posterior, and check it. What no score depends on may be left out unless `detailed`.

        Besides its own options, a method may be given `rough=True`: few, quick draws will then do.
        """

    def calibrate_blend(self, query: Query, report: Report) -> BlendInference:
        """Sample the conditions of both parts of a blend, each under the query's prior, and their shares."""
