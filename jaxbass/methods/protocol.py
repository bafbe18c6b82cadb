"""What an emulator hands to its method, on arrays, and what it gets back."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.inverse.space import Space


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
