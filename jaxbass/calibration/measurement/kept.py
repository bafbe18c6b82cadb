"""The particles that an emulator keeps of its study, and what can be learned from them later."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxbass.basics.names import match_name
from jaxbass.basics.progress import silent
from jaxbass.basics.ragged import Ragged, some_of, thinned
from jaxbass.methods.joint.summaries.moments import SKEW, shape_statistics
from jaxbass.methods.protocol import Model, Training
from jaxbass.methods.registry import METHODS
from jaxbass.study.curves import CurveReduction
from jaxbass.study.images import renumbered
from jaxbass.study.study import Study

# 256 particles give a run's mean to 0.06 SD. Studies with many runs or features keep fewer, within 8 MB.
MOST_RUNS, MOST_PARTICLES, FEWEST_PARTICLES, MOST_VALUES = 1024, 256, 16, 2**20
# Values are cut off this many SDs from their run's mean, repeatedly, since wild ones inflate the SD itself.
CUT_OFF, CUTS = 3.5, 3
# A one-signed feature is on a log scale down to this share of its 2nd percentile.
LINEAR_BELOW = 0.1


@dataclass(eq=False)
class KeptRuns:
    """Features are compared here on **soft logs**, asinh(value / softness).

    An instrument's gain only shifts those, and unlike normal scores they go on rising past the study's range.
    """

    particles: Ragged  # [particle, reduced feature]
    places: np.ndarray  # [kept run]: among the emulator's runs
    images: np.ndarray | None = None  # [particle]: as a number within its run
    size: int | None = None  # the feature that the emulator conditions on
    seed: int = 0  # and `options`, with which the emulator was trained
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.worked_out: dict[Any, Any] = {}  # what every sample would otherwise compute again; never saved

    @classmethod
    def of(cls, study: Study, curves: CurveReduction, seed: int, options: dict[str, Any]) -> "KeptRuns":
        """`options` are those of `train` that the method takes."""
        places = some_of(len(study.particles), MOST_RUNS)
        most = np.clip(MOST_VALUES // (len(places) * len(curves.names)), FEWEST_PARTICLES, MOST_PARTICLES)
        kept = Ragged.of([curves(thinned(study.particles[place], most)) for place in places])
        images = None
        if study.images is not None:
            images = np.concatenate([thinned(study.images[place], most) for place in places])
        # A count may have been written as 1e4.
        given = {
            name: int(value) if isinstance(value, float) else value
            for name, value in options.items()
            if value is not None
        }
        size = given.pop("size", None)
        size = None if size is None else curves.names.index(match_name(size, curves.names, "feature"))
        return cls(kept, places, images, size, int(seed), given)

    def with_only(self, features: tuple[int, ...] | None) -> "KeptRuns":
        """The same runs with these features alone, or with all for None."""
        if features is None:
            return self
        if (key := ("features", features)) not in self.worked_out:
            particles = self.particles.holding(self.particles.values[:, features])
            size = None if self.size is None else features.index(self.size)
            self.worked_out[key] = replace(self, particles=particles, size=size)
        return self.worked_out[key]

    def model(self, method: str, x: np.ndarray, levels: np.ndarray) -> Model:
        """A model of these particles, trained as the emulator's own was. `x` has all the emulator's runs."""
        if "model" not in self.worked_out:
            runs = self.particles
            images = None if self.images is None else [*map(renumbered, runs.holding(self.images).split())]
            training = Training(runs.split(), x[self.places], levels, self.size, self.seed, images)
            (self.worked_out["model"],) = METHODS[method].train([training], silent, **self.options)
        return self.worked_out["model"]

    @cached_property
    def one_row(self) -> bool:
        """Whether most runs have a single row, and so no spread."""
        return bool(np.median(self.particles.counts) < 2)

    @cached_property
    def softness(self) -> np.ndarray:
        """[feature]. The more of a feature's values are zero or of the rarer sign, the less like a log."""
        values = self.particles.pooled(4096)
        other = 1 - np.maximum(np.mean(values > 0, 0), np.mean(values < 0, 0))
        sizes = np.sort(np.where(values == 0, np.inf, np.abs(values)), axis=0)
        ranks = (np.clip(2 * other, 0.02, 0.9) * np.count_nonzero(values, axis=0)).astype(int)
        softness = sizes[ranks, np.arange(len(ranks))] * np.where(other > 0, 1, LINEAR_BELOW)
        return np.where(np.isfinite(softness), softness, 1)

    def logs(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.softness)

    def from_logs(self, logs: np.ndarray) -> np.ndarray:
        return np.sinh(logs) * self.softness

    def tamed(self, runs: Ragged) -> Ragged:
        """The soft logs, with wild ones pulled in."""
        logs = runs.holding(self.logs(runs.values))
        for _ in range(0 if self.one_row else CUTS):
            offsets = logs.offsets(logs.means())
            limit = logs.each_row(CUT_OFF * np.sqrt(logs.holding(offsets**2).means()))
            logs = logs.holding(logs.values - offsets + np.clip(offsets, -limit, limit))
        return logs

    @cached_property
    def _usual_sd(self) -> np.ndarray:
        logs = self.tamed(self.particles.thinned(FEWEST_PARTICLES))
        sd = logs.offsets(logs.means()).std(0)
        return np.where(sd > 1e-9, sd, 1)

    def statistics(self, runs: Ragged) -> np.ndarray:
        """[run, kind, feature]: the soft logs' mean and, unless `one_row`, their log SD and skewness."""
        logs = self.tamed(runs)
        if self.one_row:
            return logs.means()[:, None]
        found = shape_statistics(logs.holding(logs.values / self._usual_sd))[:, : SKEW + 1]
        found[:, 0] *= self._usual_sd
        return found

    def of_runs(self, count: int = MOST_PARTICLES) -> np.ndarray:
        """The kept runs' `statistics`, from `count` particles of each at most."""
        if count not in self.worked_out:
            self.worked_out[count] = self.statistics(self.particles.thinned(count))
        return self.worked_out[count]
