"""What `train` learns from a study, and calibration against it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted, listing
from jaxbass.calibration.inference import calibrate_many
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.track_record import TrackRecord
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Model
from jaxbass.methods.registry import METHODS
from jaxbass.regression.output_map import OutputMap
from jaxbass.regression.surface import Surface
from jaxbass.storage.records import Saveable, saved_as
from jaxbass.study.curves import CurveReduction
from jaxbass.study.sample import FeatureGuide, read_sample

OUTDATED = (
    "This emulator was trained by jaxbass 0.1, which could take noise for signal and give intervals that "
    "are too narrow. Train it again."
)


@saved_as("emulator")
@dataclass(eq=False, repr=False)
class Emulator(Saveable):
    """How a study's conditions shape its particles. Made by `jaxbass.train`.

    >>> import jaxbass
    >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
    >>> jaxbass.train(study, forward="linear").method
    'joint'
    """

    method: str
    inputs: InputSpace
    runs: list[str]
    x: np.ndarray  # the runs' conditions, encoded
    features: list[str]
    curves: CurveReduction
    model: Model
    guide: FeatureGuide | None = None  # a fold's emulator has none: its samples are already checked
    outdated: bool = False  # whether jaxbass 0.1 trained it
    strays: list[str] = field(default_factory=list)  # a sentence on each run that the others contradict
    record: TrackRecord | None = None  # filled in at the first use of `track_record`

    def __post_init__(self) -> None:
        self.measure_record: Callable[[], TrackRecord | None] | None = None  # set by `train`; never saved

    def _measured(self) -> TrackRecord | None:
        if self.measure_record is not None:
            self.record, self.measure_record = self.measure_record(), None
        return self.record

    @property
    def track_record(self) -> pd.DataFrame | None:
        """Scores on up to 40 held-out training runs, shaped like `Evaluation.metrics`, with 90% intervals.

        The first use trains four more emulators with the same options. It is None for fewer than eight runs.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="linear").track_record["condition"].tolist()
        ['feed', 'x1']
        """
        record = self._measured()
        return None if record is None else record.metrics

    @property
    def warnings(self) -> list[str]:
        """Plain sentences on what speaks against this emulator: contradicted runs, or a bad track record.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="linear").warnings
        []
        """
        return self._doubts(self.conditions) + self.strays

    def _doubts(self, inferred: list[str]) -> list[str]:
        """The warnings that an answer about the conditions `inferred` repeats."""
        record = self._measured()
        bad = {} if record is None else record.warnings
        return [OUTDATED] * self.outdated + [bad[name] for name in inferred if name in bad]

    @property
    def conditions(self) -> list[str]:
        """The conditions' names.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="linear").conditions
        ['feed', 'x1']
        """
        return list(self.inputs.names)

    @property
    def categorical(self) -> list[str]:
        """The names of the conditions that have levels.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="linear").categorical
        ['feed']
        """
        return list(self.inputs.levels)

    @property
    def units(self) -> dict[str, str]:
        """The unit of each condition or feature that has one.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> study.units["x1"] = "°C"
        >>> jaxbass.train(study, forward="linear").units
        {'x1': '°C'}
        """
        return self.inputs.units | (self.guide.units if self.guide else {})

    @property
    def design(self) -> pd.DataFrame:
        """The training runs' conditions.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="linear").design.shape
        (12, 2)
        """
        return self.inputs.decode(self.inputs.masked(self.x)).set_axis(pd.Index(self.runs, name="run"))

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
            bounds: (low, high) for a condition. Its prior is then uniform on them, in logs if it has a
                log scale, or `prior` cut to them.
            prior: a frozen SciPy distribution for a condition, or {level: probability} for a categorical one.
            error: the SD of an error that the sample's measurements share and the study's lack, in a
                feature's own units: by feature, or one number for all.
            steps: method "particle" only; of each chain, warm-up included.
            sheet: the sheet to read, if the sample is in workbooks that hold several tables.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=30, particles=50)
        >>> study = jaxbass.Study(table[table.run != table.run[0]], conditions=["feed", "x1", "x2"])
        >>> sample = table[table.run == table.run[0]]
        >>> posterior = jaxbass.train(study, forward="linear").calibrate(sample, {"feed": table.feed[0]})
        >>> list(posterior.summary().index)
        ['x1', 'x2']
        """
        assert self.guide is not None
        checked, notes = read_sample(sample, self.guide, sheet=sheet)
        options: dict[str, Any] = {"bounds": bounds, "prior": prior, "error": error, "steps": steps}
        options |= {"device": device, "progress": progress, "detailed": True}
        (posterior,) = calibrate_many([self], [checked], [known], seeds=[seed], **options)
        if posterior.draws.empty:
            raise InputError(
                f"No unknown condition applies given {posterior.known}, so none is left to infer."
            )
        posterior.diagnostics["notes"][:0] = notes
        return posterior

    def predict(self, conditions: Any) -> pd.DataFrame:
        """Each feature's typical value, a row for each row of `conditions`.

        That is its mean for method "particle", and about its median for "joint".

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="linear").predict({"feed": "solid", "x1": [20, 30]}).shape[0]
        2
        """
        centre, loadings = self.model.to_scores
        scores = centre + self.model.mean_outputs(self.inputs.encode(conditions)) @ loadings
        values = self.model.scores.invert(scores)
        index = conditions.index if isinstance(conditions, pd.DataFrame) else None
        return pd.DataFrame(values, index, self.curves.names)

    @property
    def surface(self) -> Surface:
        """The fitted surface, from conditions to each feature's mean score.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> jaxbass.train(study, forward="bass", iterations=200).surface.inputs.names
        ['feed', 'x1']
        """
        if not self.model.parts:
            raise InputError("Only an emulator whose forward model has a spline has a surface.")
        return Surface(self.inputs, OutputMap(self.curves.names, *self.model.to_scores), 1, self.model.parts)

    def sobol(self, **options: Any) -> pd.DataFrame:
        """Which conditions move which features. The options are those of `Surface.sobol`.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> list(jaxbass.train(study, forward="bass", iterations=200).sobol().index)
        ['feed', 'x1']
        """
        return self.surface.sobol(**options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the emulator to `path`, all or nothing. `jaxbass.load(path)` reads it back.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["feed", "x1"])
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jaxbass.train(study, forward="linear").save(f"{folder}/model.jaxbass")
        ...     jaxbass.load(f"{folder}/model.jaxbass").conditions
        ['feed', 'x1']
        """
        self._measured()
        METHODS[self.method].complete(self.model)
        super().save(path)

    def __repr__(self) -> str:
        return (
            f"<Emulator by method {self.method}, from {counted(len(self.runs), 'run')}: "
            f"conditions {listing(self.conditions, 12)}; features {listing(self.features, 6)}>"
        ) + "".join(f"\nWARNING: {warning}" for warning in self.strays)
