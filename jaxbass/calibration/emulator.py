"""What `train` learns from a study, and calibration against it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, counted, listing
from jaxbass.basics.progress import reporting
from jaxbass.basics.ragged import thinned
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.priors import make_space, prior_draws
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Inference, Model, Query
from jaxbass.methods.registry import METHODS, given_options
from jaxbass.regression.output_map import OutputMap
from jaxbass.regression.surface import Surface
from jaxbass.storage.records import Saveable, saved_as
from jaxbass.study.curves import CurveReduction
from jaxbass.study.sample import FeatureGuide, read_sample

FLAG_LEVEL = 0.02
WELL_OUTSIDE = 0.1  # of a condition's range: about as far as the default prior reaches
OUTDATED = (
    "This emulator was trained by jaxbass 0.1, which could take noise for signal and give intervals that "
    "are too narrow. Train it again."
)


@saved_as("emulator")
@dataclass(eq=False, repr=False)
class Emulator(Saveable):
    """How a study's conditions shape its particles. Made by `jaxbass.train`."""

    method: str
    inputs: InputSpace
    runs: list[str]
    x: np.ndarray  # the runs' conditions, encoded
    features: list[str]
    curves: CurveReduction
    model: Model
    guide: FeatureGuide | None = None  # a fold's emulator has none: its samples are already checked
    outdated: bool = False  # whether jaxbass 0.1 trained it

    @property
    def warnings(self) -> list[str]:
        """Plain sentences on what speaks against this emulator. Every answer that it gives repeats them."""
        return [OUTDATED] if self.outdated else []

    @property
    def conditions(self) -> list[str]:
        return list(self.inputs.names)

    @property
    def categorical(self) -> list[str]:
        return list(self.inputs.levels)

    @property
    def units(self) -> dict[str, str]:
        """The unit of each condition or feature that has one."""
        return self.inputs.units | (self.guide.units if self.guide else {})

    @property
    def design(self) -> pd.DataFrame:
        """The training runs' conditions."""
        return self.inputs.decode(self.x).set_axis(pd.Index(self.runs, name="run"))

    def calibrate(
        self,
        sample: Any,
        known: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        prior: Mapping[str, Any] | None = None,
        error: Mapping[str, float] | float | None = None,
        steps: int | None = None,
        sheet: str | Sequence[str] | None = None,
        device: str | None = None,
        progress: bool = False,
    ) -> Posterior:
        """Infer the conditions that made a sample: p(conditions | sample) ∝ prior × p(sample | conditions).

        Args:
            sample: a table with a row a particle, or the path of one or several files.
            known: conditions whose values are given.
            bounds: (low, high) for a condition. Its prior is then uniform on them, or `prior` cut to them.
            prior: a frozen SciPy distribution for a condition, or {level: probability} for a categorical one.
            error: the SD of an error that the sample's measurements share and the study's lack, in a
                feature's own units: by feature, or one number for all.
            steps: method "particle" only; of each chain, warm-up included.
            sheet: the sheet to read, if the sample is in workbooks that hold several tables.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=30, particles=50)
        >>> study = jaxbass.Study(table[table.run != table.run[0]], conditions=["feed", "x1", "x2"])
        >>> sample = table[table.run == table.run[0]]
        >>> posterior = jaxbass.train(study).calibrate(sample, known={"feed": table.feed[0]})
        >>> list(posterior.summary().index)
        ['x1', 'x2']
        """
        assert self.guide is not None
        particles, notes = read_sample(sample, self.guide, sheet=sheet)
        options: dict[str, Any] = {"bounds": bounds, "prior": prior, "error": error, "steps": steps}
        options |= {"device": device, "progress": progress, "detailed": True}
        (posterior,) = calibrate_many([self], [particles], [known], seeds=[seed], **options)
        posterior.diagnostics["notes"][:0] = notes
        return posterior

    def predict(self, conditions: Any) -> pd.DataFrame:
        """Each feature's typical value, a row for each row of `conditions`.

        That is its mean for method "particle", and about its median for "joint".
        """
        centre, loadings = self.model.to_scores
        scores = centre + self.model.mean_outputs(self.inputs.encode(conditions)) @ loadings
        values = self.model.scores.invert(scores)
        index = conditions.index if isinstance(conditions, pd.DataFrame) else None
        return pd.DataFrame(values, index, self.curves.names)

    @property
    def surface(self) -> Surface:
        """The fitted surface, from conditions to each feature's mean score."""
        if not self.model.parts:
            raise InputError('Only an emulator whose forward model is "bass" has a surface.')
        return Surface(self.inputs, OutputMap(self.curves.names, *self.model.to_scores), 1, self.model.parts)

    def sobol(self, **options: Any) -> pd.DataFrame:
        """Which conditions move which features. The options are those of `Surface.sobol`."""
        return self.surface.sobol(**options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the emulator to `path`, all or nothing. `jaxbass.load(path)` reads it back."""
        METHODS[self.method].complete(self.model)
        super().save(path)

    def __repr__(self) -> str:
        return (
            f"<Emulator by method {self.method}, from {counted(len(self.runs), 'run')}: "
            f"conditions {listing(self.conditions, 12)}; features {listing(self.features, 6)}>"
        )


def calibrate_many(
    emulators: Sequence[Emulator],
    samples: Sequence[np.ndarray],
    knowns: Sequence[Any],
    *,
    seeds: Sequence[int],
    bounds: Any = None,
    prior: Any = None,
    error: Any = None,
    steps: int | None = None,
    device: str | None = None,
    progress: bool = False,
    detailed: bool = False,
) -> list[Posterior]:
    """`Emulator.calibrate` for checked samples of one method, at once.

    Unless `detailed`, a method may leave out whatever an evaluation's scores do not need.
    """
    method = METHODS[emulators[0].method]
    options = given_options({"steps": steps}, [method.name])
    beliefs = [
        Beliefs.of(each.inputs, known, bounds, prior) for each, known in zip(emulators, knowns, strict=True)
    ]
    queries = [_query(*each, error) for each in zip(emulators, samples, beliefs, seeds, strict=True)]
    with runtime.using(device), reporting("Calibrating", progress) as report:
        found = method.calibrate(queries, report, detailed, **options)
        return [_posterior(*each, detailed) for each in zip(emulators, beliefs, queries, found, strict=True)]


def _query(emulator: Emulator, sample: np.ndarray, beliefs: Beliefs, seed: int, error: Any) -> Query:
    space = design_space = make_space(emulator.inputs, emulator.x, beliefs, follow_design=True)
    if not METHODS[emulator.method].follows_design:
        space = make_space(emulator.inputs, emulator.x, beliefs, follow_design=False)
    shifted, seed = _shifted(emulator, sample, error), check_count("seed", seed, 0)
    return Query(emulator.model, emulator.curves(sample), shifted, space, design_space, seed)


def _shifted(emulator: Emulator, sample: np.ndarray, error: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    if error is None:
        return []
    features, sds = emulator.features, np.zeros(sample.shape[1])
    names = Names(features)
    stated = error if hasattr(error, "items") else dict.fromkeys(features, error)
    for name, sd in stated.items():
        if not isinstance(sd, int | float | np.number) or not 0 <= sd < np.inf:
            raise InputError(f"The error of {name} must be an SD, a number of 0 or more, not {sd!r}.")
        sds[features.index(names.match(name, "feature"))] = sd
    some, columns = thinned(sample, 500), np.arange(len(sds))
    steps = (sds * (columns == column) for column in np.flatnonzero(sds))
    return [(emulator.curves(some + step), emulator.curves(some - step)) for step in steps]


def _extrapolating(inputs: InputSpace, name: str) -> str:
    low, high = (ends[inputs.names.index(name)] for ends in (inputs.low, inputs.high))
    return (
        f"What is given for {name} reaches outside the study's range, {low:g} to {high:g}. "
        "There the emulator can only extrapolate."
    )


def _posterior(
    emulator: Emulator, beliefs: Beliefs, query: Query, found: Inference, detailed: bool
) -> Posterior:
    inputs, unknown = emulator.inputs, beliefs.unknown(emulator.inputs)
    far = beliefs.beyond(inputs, WELL_OUTSIDE)
    chance = found.diagnostics.get("resemblance_p")
    diagnostics = found.diagnostics | {
        "resemblance_p": chance,
        "resembles_study": None if chance is None else chance >= FLAG_LEVEL,
        "particles": len(query.sample),
        "device": runtime.describe_device(),
        "notes": [_extrapolating(inputs, name) for name in beliefs.beyond(inputs, 0) if name not in far]
        + found.notes,
    }
    draws, before = (inputs.decode(unit, unknown) for unit in (found.draws, prior_draws(query.space)))
    posterior = Posterior(emulator.method, draws, before, beliefs.known, diagnostics)
    posterior.cautions = emulator.warnings + [_extrapolating(inputs, name) for name in far]
    posterior.units = dict(inputs.units)
    if detailed and found.chains is not None:
        unit, rhat, ess, modes = found.chains
        columns = inputs.decode(unit.reshape(-1, len(unknown)), unknown)
        numbers = [column.cat.codes if name in inputs.levels else column for name, column in columns.items()]
        posterior.particle_draws = np.column_stack(numbers).astype(float, copy=False).reshape(unit.shape)
        posterior.particle_diagnostics = pd.DataFrame({"rhat": rhat, "ess": ess})
        posterior.particle_modes = inputs.decode(modes, unknown)
    return posterior
