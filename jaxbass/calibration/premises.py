"""What holds before any sample is seen. It is worked out once for all the samples that share it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from jaxbass.basics.checks import check_count
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.cautions import combination_warnings, design_warnings, range_warnings
from jaxbass.calibration.measurement.reading import Measuring, measured
from jaxbass.calibration.priors import make_space, prior_draws, tied
from jaxbass.inverse.space import Space
from jaxbass.methods.protocol import Inference, Query
from jaxbass.methods.registry import METHODS
from jaxbass.study.sample import Sample


class Trained(Measuring, Protocol):
    """The parts of an `Emulator` that calibration uses."""

    method: str
    strays: list[str]

    def _doubts(self, inferred: list[str]) -> list[str]: ...


@dataclass(eq=False)
class Premises:
    """An emulator, and what the analyst states."""

    emulator: Trained
    beliefs: Beliefs

    def __post_init__(self) -> None:
        self.inputs, self.unknown = self.emulator.inputs, self.beliefs.unknown(self.emulator.inputs)
        self._before: dict[bool, np.ndarray] = {}

    @cached_property
    def design_space(self) -> Space:
        """The prior that follows the design."""
        return make_space(self.inputs, self.emulator.x, self.beliefs, follow_design=True)

    @cached_property
    def space(self) -> Space:
        """The method's own prior."""
        if METHODS[self.emulator.method].follows_design:
            return self.design_space
        return make_space(self.inputs, self.emulator.x, self.beliefs, follow_design=False)

    @cached_property
    def design_warnings(self) -> list[str]:
        return design_warnings(self.inputs, self.emulator.x, self.beliefs)

    def before(self, space: Space) -> np.ndarray:
        """Encoded draws [draw, unknown] from either of the two priors."""
        if (which := space is self.design_space) not in self._before:
            self._before[which] = tied(self.inputs, space, prior_draws(space))
        return self._before[which]

    def query(self, sample: Sample, seed: int, error: Any) -> Query:
        """A sample and its prior as the arrays that a method takes."""
        spaces = {"design_space": self.design_space, "space": self.space}
        fields: dict[str, Any] = spaces | measured(self.emulator, sample, error)
        return Query(seed=check_count("seed", seed, 0), **fields)

    def cautions(self, query: Query, found: Inference) -> list[str]:
        """Warnings for an answer that lies, or rests on values that lie, where the design has no runs."""
        inputs, x = self.inputs, self.emulator.x
        space, draws = query.space, found.draws
        if found.whole_sample is not None:  # a prior that ends with the range cannot show a sample beyond it
            space, draws = query.design_space, found.whole_sample
        return [
            *range_warnings(inputs, x, self.unknown, tied(inputs, space, draws), self.before(space)),
            *combination_warnings(inputs, x, space, draws),
            *self.design_warnings,
        ]
