"""The steps that all questions share: reading samples, calibrating them, and sampling likelihoods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.basics.progress import silent
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.background import Background
from jaxbass.calibration.inference import infer_many
from jaxbass.calibration.measurement.reading import check_features, measured, read_reference
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.premises import Premises, Trained
from jaxbass.calibration.questions.pooling import refuse_unlike_parts
from jaxbass.inverse.evidence import Explored
from jaxbass.methods.populations import as_explored, sample_until_converged
from jaxbass.methods.protocol import Query
from jaxbass.methods.registry import METHODS
from jaxbass.study.sample import FeatureGuide, Sample, read_sample


class Asked(Trained, Protocol):
    """The parts of an `Emulator` that the questions use."""

    guide: FeatureGuide | None

    def _background(self) -> Background: ...


class Read(NamedTuple):
    """A checked sample, and notes on what was left out of it."""

    sample: Sample
    notes: list[str]


@dataclass
class Asking:
    """An emulator, with the options of `Emulator.calibrate`."""

    emulator: Asked
    known: Any = None
    seed: int = 0
    bounds: Any = None
    prior: Any = None
    error: Any = None
    steps: int | None = None
    sheet: str | Sequence[str] | None = None
    pool: bool = False
    device: str | None = None
    progress: bool = False
    reference: Any = None

    def __post_init__(self) -> None:
        self.beliefs = Beliefs.of(self.emulator.inputs, self.known, self.bounds, self.prior)
        self.premises = Premises(self.emulator, self.beliefs)
        self.instrument, self.instrument_notes = None, list[str]()
        if self.reference is not None:
            found = read_reference(self.emulator, self.guide, self.reference, self.sheet)
            self.instrument, self.instrument_notes = found

    @property
    def guide(self) -> FeatureGuide:
        assert self.emulator.guide is not None
        return self.emulator.guide

    def read(self, source: Any) -> Read:
        """One sample, checked against the study and, unless `pool`, for being one material."""
        sample, notes = read_sample(source, self.guide, sheet=self.sheet, may_lack=True)
        sample = sample._replace(instrument=self.instrument)
        with runtime.using(self.device):
            notes += check_features(self.emulator, sample) + self.instrument_notes
        if sample.divisions and not self.pool:
            query = self.premises.query(sample, self.seed, None)

            def likelihoods(parts: list[Sample]) -> Sequence[Any]:
                # The parts share the instrument's errors, which therefore excuse no difference between them.
                queries = (query._replace(**measured(self.emulator, part, None)) for part in parts)
                return self.likelihoods([each._replace(shifted=[]) for each in queries])

            refuse_unlike_parts(sample, likelihoods)
        return Read(sample, notes)

    def calibrate(self, samples: Sequence[Read]) -> list[Posterior]:
        """Each sample's posterior, with all its checks."""
        return self.calibrate_and_explore(samples)[0]

    def calibrate_and_explore(self, samples: Sequence[Read]) -> tuple[list[Posterior], list[Explored]]:
        """The same, and each sample's likelihood as it was sampled under the prior of `query`."""
        count = len(samples)
        names = ("bounds", "prior", "error", "steps", "device", "progress")
        posteriors, found = infer_many(
            [self.emulator] * count,
            [each.sample for each in samples],
            [self.known] * count,
            seeds=[self.seed] * count,
            detailed=True,
            **{name: getattr(self, name) for name in names},
        )
        background = self.emulator._background()
        for posterior, each in zip(posteriors, samples, strict=True):
            if posterior.draws.empty:
                raise InputError(
                    f"No unknown condition applies given {posterior.known}, so none is left to infer."
                )
            posterior.diagnostics["notes"][:0] = each.notes
            posterior.background = background
        return posteriors, [each.explored for each in found if each.explored is not None]

    def query(self, sample: Sample) -> Query:
        """The sample under the prior that follows the design, which is the one that its likelihood takes."""
        query = self.premises.query(sample, self.seed, self.error)
        return query._replace(space=query.design_space)

    def likelihoods(self, queries: Sequence[Query]) -> Sequence[Any]:
        with runtime.using(self.device):
            return METHODS[self.emulator.method].likelihoods(queries)


def explore(likelihoods: Sequence[Any], queries: Sequence[Query]) -> list[Explored]:
    """Sample each likelihood under its query's prior."""
    results = sample_until_converged(likelihoods, queries, silent)
    return list(map(as_explored, likelihoods, queries, (found for found, _ in results)))


def refuse_copies(samples: dict[str, Read]) -> None:
    """A sample that is given twice would count as twice the evidence."""
    seen: dict[bytes, str] = {}
    for name, each in samples.items():
        if (first := seen.setdefault(np.sort(each.sample.particles, 0).tobytes(), name)) != name:
            raise InputError(f"Samples {first} and {name} hold the same particles. Give each sample once.")
