"""Standard test functions of emulation, each on its usual box scaled to the unit cube."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def _scaled(unit: np.ndarray, *ranges: tuple[float, float]) -> np.ndarray:
    low, high = np.transpose(ranges)
    return (low + unit * (high - low)).T


def friedman(unit: np.ndarray) -> np.ndarray:
    x = unit.T
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def ishigami(unit: np.ndarray) -> np.ndarray:
    x = _scaled(unit, (-np.pi, np.pi))
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def borehole(unit: np.ndarray) -> np.ndarray:
    radii, aquifers = [(0.05, 0.15), (100, 50_000)], [(63_070, 115_600), (990, 1110), (63.1, 116), (700, 820)]
    rw, r, tu, hu, tl, hl, length, kw = _scaled(unit, *radii, *aquifers, (1120, 1680), (9855, 12_045))
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def piston(unit: np.ndarray) -> np.ndarray:
    ranges = (30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000), (290, 296), (340, 360)
    mass, area, v0, k, p0, ambient, t0 = _scaled(unit, *ranges)
    force, gas = p0 * area + 19.62 * mass - k * v0 / area, p0 * v0 * ambient / t0
    volume = area / (2 * k) * (np.sqrt(force**2 + 4 * k * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (k + area**2 * gas / volume**2))


def otl_circuit(unit: np.ndarray) -> np.ndarray:
    rb1, rb2, rf, rc1, rc2, beta = _scaled(
        unit, (50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)
    )
    base, gain = 12 * rb2 / (rb1 + rb2), beta * (rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def wing_weight(unit: np.ndarray) -> np.ndarray:
    shape = (150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18)
    sw, fuel, aspect, sweep, q, taper, tc, nz, gross, paint = _scaled(
        unit, *shape, (2.5, 6), (1700, 2500), (0.025, 0.08)
    )
    cos = np.cos(np.radians(sweep))
    planform = sw**0.758 * (aspect / cos**2) ** 0.6 * taper**0.04 * (100 * tc / cos) ** -0.3
    return 0.036 * planform * fuel**0.0035 * q**0.006 * (nz * gross) ** 0.49 + sw * paint


def robot_arm(unit: np.ndarray) -> np.ndarray:
    angles = np.cumsum(2 * np.pi * unit[:, :4], axis=1)
    return np.abs(np.sum(unit[:, 4:] * np.exp(1j * angles), axis=1))


class Function(NamedTuple):
    evaluate: Callable[[np.ndarray], np.ndarray]
    inputs: int


FUNCTIONS = {
    "friedman": Function(friedman, 10),
    "borehole": Function(borehole, 8),
    "piston": Function(piston, 7),
    "ishigami": Function(ishigami, 3),
    "otl_circuit": Function(otl_circuit, 6),
    "wing_weight": Function(wing_weight, 10),
    "robot_arm": Function(robot_arm, 8),
}


def branin(unit: np.ndarray) -> np.ndarray:
    a, b = _scaled(unit, (-5, 10), (0, 15))
    return (b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6) ** 2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(a)


def franke(unit: np.ndarray) -> np.ndarray:
    a, b = 9 * unit.T
    peaks = 0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4) + 0.5 * np.exp(
        -((a - 7) ** 2 + (b - 3) ** 2) / 4
    )
    return (
        peaks
        + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


def currin(unit: np.ndarray) -> np.ndarray:
    a, b = unit.T
    return -np.expm1(-0.5 / b) * np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)


def park(unit: np.ndarray) -> np.ndarray:
    a, b, c, d = unit.T
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


def dette_pepelyshev(unit: np.ndarray) -> np.ndarray:
    a, b, c = unit.T[:3]
    logs = np.log1p(np.cumsum(unit[:, 2:], axis=1)[:, 1:]) @ np.arange(4, 9)
    return (
        4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2 + 16 * np.sqrt(c + 1) * (2 * c - 1) ** 2 + logs
    )


def oscillator(unit: np.ndarray) -> np.ndarray:
    """The margin of an undamped spring under a pulse."""
    ranges = (0.8, 1.2), (0.7, 1.3), (0.07, 0.13), (0.35, 0.65), (0.4, 1.6), (0.4, 1.6)
    mass, k1, k2, limit, force, duration = _scaled(unit, *ranges)
    return 3 * limit - np.abs(2 * force / (k1 + k2) * np.sin(np.sqrt((k1 + k2) / mass) * duration / 2))


def ackley(unit: np.ndarray) -> np.ndarray:
    x = 4 * unit - 2
    return -20 * np.exp(-0.2 * np.sqrt(np.mean(x**2, 1))) - np.exp(np.mean(np.cos(2 * np.pi * x), 1))


def michalewicz(unit: np.ndarray) -> np.ndarray:
    return -np.sum(np.sin(np.pi * unit) * np.sin(np.arange(1, 5) * np.pi * unit**2) ** 20, axis=1)


def corner_peak(unit: np.ndarray) -> np.ndarray:
    """Genz's."""
    return (1 + unit @ np.linspace(0.05, 0.3, 8)) ** -9.0


def discontinuous(unit: np.ndarray) -> np.ndarray:
    """Genz's."""
    return np.exp(unit @ np.linspace(0.6, 0.1, 6)) * (unit[:, 0] < 0.7) * (unit[:, 1] < 0.6)


# For reporting only: no default of `fit` was chosen on these.
UNSEEN = {
    function.__name__: Function(function, inputs)
    for inputs, functions in {
        2: (branin, franke, currin),
        4: (park, ackley, michalewicz),
        6: (oscillator, discontinuous),
        8: (dette_pepelyshev, corner_peak),
    }.items()
    for function in functions
}
