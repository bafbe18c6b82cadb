"""Where a trial's study comes from: a description that is cheap to send to a worker."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

import jaxbass

CONDITIONS = ["feed", *(f"x{number}" for number in range(1, 10))]


@dataclass(frozen=True)
class Source:
    """A study in files or, without any, from the simulator.

    Attributes:
        reading: the options of `jaxbass.read_study` or `jaxbass.Study`.
        knobs: the options of `jaxbass.simulate`.
        part: (count, number) takes the number-th of the random, disjoint sets of that many runs.
    """

    files: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)
    knobs: dict[str, Any] = field(default_factory=dict)
    part: tuple[int, int] | None = None

    def turn(self, **knobs: Any) -> "Source":
        """With other knobs of the simulator. A study in files has none, and stays as it is."""
        return self if self.files else replace(self, knobs=self.knobs | knobs)

    def read_with(self, **reading: Any) -> "Source":
        return replace(self, reading=self.reading | reading)

    def study(self) -> "jaxbass.Study":
        if self.files:
            study = jaxbass.read_study(list(self.files), **self.reading)
        else:
            study = jaxbass.Study(jaxbass.simulate(**self.knobs), **self.reading)
        if self.part is None:
            return study
        count, number = self.part
        shuffled = np.random.default_rng(0).permutation(study.design.index)
        return study.subset(list(shuffled[count * number :][:count]))

    @cached_property
    def runs(self) -> int:
        if self.part:
            return self.part[0]
        return len(self.study().design) if self.files else self.knobs["runs"]
