"""An evaluation's checked arguments, and what each fold may see of the study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.priors import make_space
from jaxbass.calibration.scores import Scorer, Truths
from jaxbass.encoding import InputSpace
from jaxbass.evaluation.folds import Fold, derive_seed
from jaxbass.evaluation.methods import TRAINING_OPTIONS
from jaxbass.study.sample import FeatureGuide, Sample, read_sample, run_as_sample
from jaxbass.study.study import Study

Alter = Callable[[pd.DataFrame], pd.DataFrame]
_ROW, _IMAGE = "particle", "(image)"


class Task(NamedTuple):
    """The unit of work that is batched, saved and sent to a cluster."""

    method: str
    fold: Fold


class Case(NamedTuple):
    """One held-out sample to calibrate."""

    run: str
    cut: int | None
    sample: Sample
    known: dict[str, Any]
    seed: int


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a fold's result depends on, besides the fold and the device.

    Attributes:
        samples: each run's particles as they are when it is held out.
        options: for each method, its options of `train` and `calibrate`.
        cuts: the sample sizes to try, with None for the whole sample.
        ratios: whether to find likelihood ratios too.
    """

    study: Study
    samples: Mapping[str, Sample]
    options: Mapping[str, Mapping[str, Any]]
    known: Sequence[str]
    cuts: Sequence[int | None]
    level: float
    seed: int
    ratios: bool = False

    @property
    def unknown(self) -> list[str]:
        return [name for name in self.study.conditions if name not in self.known]

    @cached_property
    def truths(self) -> Truths:
        return Truths.of(self.study)

    def scorer(self, training: Study) -> Scorer:
        return Scorer(self.truths, training, self.unknown, self.level)

    def training_study(self, fold: Fold) -> Study:
        """The fold's training runs, less any condition that they hold constant and so cannot teach."""
        return self.study.subset(fold.training).varying()

    def check_beliefs(self) -> None:
        """Refuse bad bounds or priors now, and not after the first folds have been trained."""
        inputs = InputSpace.of_study(self.study)
        known = self.study.design[list(self.known)].iloc[0].dropna().to_dict()
        for options in self.options.values():
            if "bounds" in options or "prior" in options:
                beliefs = Beliefs.of(inputs, known, options.get("bounds"), options.get("prior"))
                make_space(inputs, inputs.encode(self.study.design), beliefs, follow_design=False)

    def split_options(self, method: str, training: Study) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those of `train` and those of `calibrate`, less what they say of things that `training` lacks."""
        options = dict(self.options[method])
        for name in {"bounds", "prior"} & set(options):
            options[name] = _about(training.conditions, options[name])
        for name, levels in training.levels.items():
            if name in options.get("prior", {}):
                options["prior"][name] = _about(levels, options["prior"][name])
        return {name: options.pop(name) for name in TRAINING_OPTIONS if name in options}, options

    def training_seed(self, fold: Fold) -> int:
        return derive_seed(self.seed, *fold.held_out)

    def cases(self, fold: Fold, training: Study) -> list[Case]:
        """The fold's samples at each size. A known level that no training run has is not passed on."""
        levels = training.levels
        cases = []
        for run in fold.held_out:
            place, columns = self.truths.places[run], self.truths.columns
            truth = {name: columns[name][place] for name in self.known if name in training.conditions}
            known = {
                name: value
                for name, value in truth.items()
                if pd.notna(value) and value in levels.get(name, [value])
            }
            # Not the training seed, which is derived from the same name when one run is held out.
            seed = derive_seed(self.seed, run, run)
            for cut in self.cuts:
                cases.append(Case(run, cut, self.cut_down(run, self.samples[run], cut), known, seed))
        return cases

    def cut_down(self, run: str, sample: Sample, cut: int | None) -> Sample:
        """Random particles; a smaller cut of a run is part of every larger one."""
        if cut is None or cut >= len(sample.particles):
            return sample
        order = np.random.default_rng([derive_seed(self.seed, run), 1]).permutation(len(sample.particles))
        return sample.rows(np.sort(order[:cut]))


def _about(names: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    present = Names(names)
    return {name: value for key, value in given.items() if (name := present.find(key)) is not None}


def held_out_samples(study: Study, alter: Alter | None) -> dict[str, Sample]:
    """Each run as a sample, after `alter` where there is one."""
    samples = {run: run_as_sample(study, run) for run in study.design.index}
    if alter is None:
        return samples
    guide = FeatureGuide.of(study.particles, study.features, study.run, study.units)
    for run, sample in samples.items():
        table = pd.DataFrame(sample.particles, columns=study.features, copy=True).rename_axis(_ROW)
        altered = alter(table)
        if not isinstance(altered, pd.DataFrame) or altered.empty:
            raise InputError(f"alter must return a DataFrame of particles, and left none of run {run!r}.")
        # Rows keep their images if they keep their index, or if they are as many as before.
        if sample.images is not None and (altered.index.name == _ROW or len(altered) == len(sample.images)):
            rows = altered.index if altered.index.name == _ROW else np.arange(len(altered))
            altered = altered.assign(**{_IMAGE: pd.Series(sample.images).reindex(rows).to_numpy()})
        samples[run] = read_sample(altered, replace(guide, image=_IMAGE), check_units=False)[0]
    return samples
