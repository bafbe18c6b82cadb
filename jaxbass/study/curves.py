"""Reducing the curves that particles carry to a few numbers each."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.components import principal_axes
from jaxbass.basics.ragged import Ragged
from jaxbass.study.study import Study

HARMONICS = 8
CURVE_COMPONENTS = 4


class CurveReduction(NamedTuple):
    """Turns particles [particle, feature] into [particle, reduced feature].

    Scalars pass through, a curve becomes its principal components, and an outline its Fourier amplitudes.
    """

    names: list[str]  # of the reduced features
    scalars: np.ndarray  # the columns of the scalar features
    curves: list[tuple[np.ndarray, np.ndarray]]  # each curve's columns, and its axes [point, component]
    outlines: list[np.ndarray]  # each outline's columns

    @classmethod
    def fit(cls, study: Study) -> "CurveReduction":
        """The reduction for a study's curves and outlines, with principal axes from its particles."""
        place = {name: column for column, name in enumerate(study.features)}
        curves, outlines, reduced = [], [], []
        for name, points in study.curves.items():
            columns = np.array([place.pop(point) for point in points])
            values = Ragged.of(study.particles).pooled(8192)[:, columns]
            axes = principal_axes(np.atleast_2d(np.cov(values.T)), CURVE_COMPONENTS)[0]
            curves.append((columns, axes))
            reduced += [f"{name} component {k + 1}" for k in range(axes.shape[1])]
        for name, points in study.outlines.items():
            outlines.append(np.array([place.pop(point) for point in points]))
            reduced += [f"{name} harmonic {k}" for k in range(_harmonics(len(points)) + 1)]
        return cls([*place, *reduced], np.array(list(place.values()), int), curves, outlines)

    def __call__(self, particles: np.ndarray) -> np.ndarray:
        if not self.curves and not self.outlines:
            return particles
        parts = [particles[:, self.scalars], *(particles[:, columns] @ axes for columns, axes in self.curves)]
        return np.hstack([*parts, *(_amplitudes(particles[:, columns]) for columns in self.outlines)])


def _harmonics(points: int) -> int:
    return min(HARMONICS, (points - 1) // 2)


def _amplitudes(radii: np.ndarray) -> np.ndarray:
    """Mean radius, then amplitudes relative to it. Rotation and starting point change only the phases."""
    amplitudes = np.abs(np.fft.rfft(radii, norm="forward"))[:, : _harmonics(radii.shape[1]) + 1]
    amplitudes[:, 1:] /= np.where(amplitudes[:, :1] > 0, amplitudes[:, :1], 1)
    return amplitudes
