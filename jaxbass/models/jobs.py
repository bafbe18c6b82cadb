"""What an emulator hands to its method, on arrays, and what it gets back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from jaxbass.inverse.space import Space

# Told how much work is coming, it returns the function to tell as each part is done.
Report = Callable[[float], Callable[[float], Any]]


@contextmanager
def reporting(what: str, shown: bool) -> Iterator[Report]:
    with tqdm(total=0, desc=what, disable=not shown, bar_format="{l_bar}{bar}| {elapsed}") as bar:

        def expect(work: float) -> Callable[[float], Any]:
            bar.total += work
            return lambda done: bar.update(min(done, bar.total - bar.n))

        yield expect


class Options(NamedTuple):
    components: int | None = None
    iterations: int | None = None
    chains: int | None = None
    forward: Any = None


class Training(NamedTuple):
    particles: list[np.ndarray]
    x: np.ndarray
    levels: np.ndarray
    size: int | None
    seed: int


class Calibration(NamedTuple):
    model: Any
    sample: np.ndarray
    shifted: list[tuple[np.ndarray, np.ndarray]]  # the sample, up and down by each feature's error
    space: Space
    seed: int


class Inference(NamedTuple):
    """On the unit scale."""

    draws: np.ndarray  # [draw, unknown]
    diagnostics: dict[str, Any]
    notes: list[str]
    chains: Any = None  # method "particle": each particle's own
