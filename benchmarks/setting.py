"""What a benchmark runs on, as the command line chose it."""

from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import jaxbass

Size = TypeVar("Size")

RELEASE = "541a10b"  # version 0.1.1
SIMULATED_CONDITIONS = ("feed", *(f"x{i}" for i in range(1, 10)))


@dataclass
class Setting:
    path: Path | None
    conditions: list[str]
    known: list[str]
    device: str
    quick: bool
    rivals: bool
    folds: int | None = None
    baseline: str = RELEASE

    def size(self, full: Size, quick: Size) -> Size:
        return quick if self.quick else full

    def has(self, rival: str) -> bool:
        return self.rivals and find_spec(rival) is not None

    @property
    def iterations(self) -> int:
        return self.size(10_000, 1000)

    @cached_property
    def study(self) -> "jaxbass.Study":
        if self.path:
            return jaxbass.read_study(self.path, conditions=self.conditions)
        table = jaxbass.simulate(**self.size({}, {"runs": 24, "particles": 100}))
        return jaxbass.Study(table, conditions=self.conditions)

    @property
    def described(self) -> str:
        return f"{len(self.study.design)} runs, {sum(map(len, self.study.particles)):,} particles"

    def sample(self, particles: int) -> tuple[Any, dict[str, Any]]:
        """The largest run's particles, repeated if it has too few, and its known conditions."""
        import numpy as np

        run = np.argmax([len(each) for each in self.study.particles])
        rows = self.study.particles[run]
        return rows[np.arange(particles) % len(rows)], self.study.design.iloc[run][self.known].to_dict()
