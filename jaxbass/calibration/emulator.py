"""What `train` learns from a study, and calibration against it."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted, listing
from jaxbass.calibration.background import Background
from jaxbass.calibration.measurement.kept import KeptRuns
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.questions import batches, blends, ratios, replicates
from jaxbass.calibration.questions.asking import Asking
from jaxbass.calibration.questions.batches import Answers
from jaxbass.calibration.questions.blends import Blend
from jaxbass.calibration.questions.ratios import Ratio
from jaxbass.calibration.track_record import TrackRecord
from jaxbass.encoding import InputSpace
from jaxbass.methods.protocol import Model
from jaxbass.methods.registry import METHODS
from jaxbass.regression.output_map import OutputMap
from jaxbass.regression.surface import Surface
from jaxbass.storage.records import Saveable, saved_as
from jaxbass.study.curves import CurveReduction
from jaxbass.study.sample import FeatureGuide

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
    study_name: str = ""  # for reports: the study's file or folder, unless you set another
    kept: KeptRuns | None = None  # as for `guide`; files from jaxbass 0.1 have none either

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

    def _background(self) -> Background:
        """What a report says of the study and the track record."""
        return Background.of(self.study_name, self.design, self.features, self.units, self.track_record)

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
        error: Mapping[str, float] | float | pd.DataFrame | np.ndarray | str | None = None,
        reference: tuple[Any, Mapping[str, Any] | str] | None = None,
        steps: int | None = None,
        sheet: str | Sequence[str] | None = None,
        pool: bool = False,
        device: str | None = None,
        progress: bool = False,
    ) -> Posterior:
        """Infer the conditions that made a sample: p(conditions | sample) ∝ prior × p(sample | conditions).

        Args:
            sample: a table with a row a particle, or the path of one or several files. It may lack up
                to half of the features.
            known: conditions whose values are given.
            bounds: (low, high) for a condition. Its prior is then uniform on them, in logs if it has a
                log scale, or `prior` cut to them.
            prior: a frozen SciPy distribution for a condition, or {level: probability} for a categorical one.
            error: the SD of an error that the sample's measurements share and the study's lack, in a
                feature's own units: by feature, or one number for all. Or the errors' covariance, as a
                matrix or a table with features' names. Or "infer" (method "joint" only), which infers the
                size of such errors, and of a smooth discrepancy along curves, with the conditions.
            reference: to correct for the sample's instrument, a pair: the particles of a reference that
                it measured, and either the reference's conditions or the name of the run that it is.
            steps: method "particle" only; of each chain, warm-up included.
            sheet: the sheet to read, if the sample is in workbooks that hold several tables.
            pool: treat the particles as one sample even if its files, or the values of a column such as
                `sample`, differ by more than one run's images do. By default that raises `InputError`.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=30, particles=50)
        >>> study = jaxbass.Study(table[table.run != table.run[0]], conditions=["feed", "x1", "x2"])
        >>> sample = table[table.run == table.run[0]]
        >>> posterior = jaxbass.train(study, forward="linear").calibrate(sample, {"feed": table.feed[0]})
        >>> list(posterior.summary().index)
        ['x1', 'x2']
        """
        asking = Asking(
            self, known, seed, bounds, prior, error, steps, sheet, pool, device, progress, reference
        )
        return asking.calibrate([asking.read(sample)])[0]

    def calibrate_each(
        self, samples: Any, known: Mapping[str, Any] | None = None, *, sample: str = "sample", **options: Any
    ) -> Answers:
        """Calibrate many samples, each by itself. A sample that cannot be used does not stop the rest.

        Args:
            samples: a table with a column that names each particle's sample, a dict from names to samples,
                or files. In a folder, each file and each subfolder is a sample, unless it has that column.
            known: conditions whose values are given, the same for every sample.
            sample: the name of that column. If there is none named "sample", the column of runs serves.
            options: those of `calibrate`.

        Returns:
            An `Answers`: for each sample, the `Posterior` that `calibrate` gives.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=12, particles=10)
        >>> emulator = jaxbass.train(jaxbass.Study(table, conditions=["feed", "x1"]), forward="linear")
        >>> list(emulator.calibrate_each(table[:20], sample="run"))
        ['R01', 'R02']
        """
        return batches.calibrate_each(Asking(self, known, **options), samples, sample)

    def calibrate_together(
        self, samples: Any, known: Mapping[str, Any] | None = None, *, sample: str = "sample", **options: Any
    ) -> Posterior:
        """Infer the one recipe of several replicates, which are separate runs of it.

        Their own errors average out, and the emulator's error, which they share, does not.

        Args:
            samples: a list of samples, or anything that `calibrate_each` takes.
            known: conditions whose values are given.
            sample: as for `calibrate_each`.
            options: those of `calibrate`.

        Returns:
            A `Posterior`. It has a warning if the replicates point to different conditions.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=12, particles=10)
        >>> emulator = jaxbass.train(jaxbass.Study(table, conditions=["feed", "x1"]), forward="linear")
        >>> emulator.calibrate_together([table[:5], table[5:10]]).diagnostics["replicates"]
        2
        """
        return replicates.calibrate_together(Asking(self, known, **options), samples, sample)

    def calibrate_blend(self, sample: Any, known: Mapping[str, Any] | None = None, **options: Any) -> Blend:
        """Infer the two recipes of a sample that mixes two materials, and their shares of its particles.

        Args:
            sample: as for `calibrate`, with at least 20 particles and every feature.
            known: conditions whose values are given, the same for both parts.
            options: those of `calibrate`. A prior or bounds hold for each part.

        Returns:
            A `Blend`: `parts` has two `Posterior`s, the larger part first, and `share` draws of its share.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=12, particles=10)
        >>> emulator = jaxbass.train(jaxbass.Study(table, conditions=["feed", "x1"]), forward="linear")
        >>> list(emulator.calibrate_blend(table[:20].drop(columns="run")).parts[0].summary().index)
        ['x1']
        """
        return blends.calibrate_blend(Asking(self, known, **options), sample)

    def weigh(
        self, sample: Any, recipes: Any, known: Mapping[str, Any] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Weigh candidate recipes by the likelihood ratio p(sample | recipe) / p(sample | prior).

        Args:
            sample: as for `calibrate`.
            recipes: {name: {condition: value}}, or a table or file with a row a recipe. A value may be a
                range (low, high) or a list of levels. Conditions that are left out follow the prior.
            known: conditions whose values are given, under every recipe and under the prior.
            options: those of `calibrate`.

        Returns:
            A row for each recipe. `log10_ratio` is held within ±log10(runs + 1), and `bounded` says where
            it reached that. `probability` supposes that one of the recipes is right, and that they were
            equally likely. `explains` is False for a recipe that does not explain the sample.
            `attrs["warnings"]` lists what speaks against the result; each is also issued as a warning.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=12, particles=10)
        >>> emulator = jaxbass.train(jaxbass.Study(table, conditions=["feed", "x1"]), forward="linear")
        >>> recipes = {"A": {"feed": "solid", "x1": (20, 30)}, "B": {"feed": "solution"}}
        >>> list(emulator.weigh(table[:10], recipes).columns)
        ['log10_ratio', 'probability', 'explains', 'bounded']
        """
        weights = ratios.weigh(Asking(self, known, **options), sample, recipes)
        _issue(weights.attrs["warnings"])
        return weights

    def same_conditions(
        self, first: Any, second: Any, known: Mapping[str, Any] | None = None, **options: Any
    ) -> Ratio:
        """Weigh one recipe against two: log10 of p(first, second | one recipe) / (p(first) p(second)).

        Args:
            first: a sample, as for `calibrate`.
            second: another.
            known: conditions whose values are given, the same for both.
            options: those of `calibrate`.

        Returns:
            A `Ratio`, which is a float within ±log10(runs + 1). Above 0, the samples favour one recipe.
            Its `warnings` list what speaks against it; each is also issued as a warning.

        >>> import jaxbass
        >>> table = jaxbass.simulate(runs=12, particles=10)
        >>> emulator = jaxbass.train(jaxbass.Study(table, conditions=["feed", "x1"]), forward="linear")
        >>> abs(emulator.same_conditions(table[:10], table[10:20])) < 1.12
        True
        """
        ratio = ratios.same_conditions(Asking(self, known, **options), first, second)
        _issue(ratio.warnings)
        return ratio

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


def _issue(sentences: list[str]) -> None:
    """A table or a number does not show its warnings when it is printed, as a posterior does."""
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=3)
