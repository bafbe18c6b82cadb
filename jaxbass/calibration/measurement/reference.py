"""Correcting a sample for its instrument, by a reference sample that the same instrument measured."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import counted, listing, match_name
from jaxbass.basics.ragged import lone, thinned
from jaxbass.calibration.measurement.kept import KeptRuns
from jaxbass.encoding import InputSpace
from jaxbass.methods.joint.forward.linear import independent, linear_columns
from jaxbass.methods.joint.summaries.curved import CurvedMap

ENOUGH_FOR_A_SPREAD = 20  # particles, which give an SD to ±16%
ENOUGH_IMAGES = 5  # to judge a mean's error by how they differ
MOST_OUTSIDE = 0.1  # of a condition's range: further out, the study cannot say what a reference should read
CLEAR = 3.0  # SDs, past which a note names a feature's correction


class Instrument(NamedTuple):
    """On soft logs, what the study would have measured is centre + shift + exp(stretch) · (reading − centre).

    That undoes a gain, and nearly undoes an offset that is small beside the values.
    """

    kept: KeptRuns
    centre: np.ndarray  # [feature]: the reference's mean reading; NaN if it lacks the feature
    correction: np.ndarray  # [2, feature]: the shift and the stretch
    errors: np.ndarray  # [direction, 2, feature]: independent errors of that correction, each of 1 SD

    @classmethod
    def of(
        cls, kept: KeptRuns, particles: np.ndarray, images: np.ndarray | None, truth: "Truth"
    ) -> "Instrument":
        """From the reference's `particles` [particle, reduced feature], and what it should have read."""
        if len(particles) < (fewest := min(ENOUGH_FOR_A_SPREAD, int(np.median(kept.particles.counts)))):
            raise InputError(f"It needs at least {fewest} particles, and has {len(particles)}.")
        lacking, particles = np.isnan(particles[0]), np.nan_to_num(particles)
        (read,) = _means_and_spreads(kept.statistics(lone(particles)))
        errors = np.vstack([truth.errors, _sampling_errors(kept, particles, images)])
        used = np.outer([True, len(particles) >= ENOUGH_FOR_A_SPREAD and not kept.one_row], ~lacking)
        errors = (errors * used).reshape(len(errors), -1)
        # As few directions as have the same covariance, since each costs a pass over the sample.
        left, sizes, _ = np.linalg.svd(errors / (np.linalg.norm(errors, axis=0) + 1e-300), False)
        errors = (left[:, sizes > 1e-6].T @ errors).reshape(-1, *read.shape)
        return cls(kept, np.where(lacking, np.nan, read[0]), (truth.expected - read) * used, errors)

    def corrected(self, particles: np.ndarray, error: np.ndarray | float = 0.0) -> np.ndarray:
        """A reading of exactly zero means that there was nothing to measure, and so stays zero."""
        shift, stretch = self.correction + error
        logs = self.centre + shift + np.exp(stretch) * (self.kept.logs(particles) - self.centre)
        return np.where(particles == 0, 0, self.kept.from_logs(logs))

    def note(self, features: list[str], particles: int) -> str:
        shift, sd = self.correction[0], np.linalg.norm(self.errors[:, 0], axis=0)
        read, true = self.kept.from_logs(self.centre), self.kept.from_logs(self.centre + shift)
        clear = [
            f"{features[at]} as {read[at]:.3g} for {true[at]:.3g}"
            for at in np.argsort(-np.abs(shift) / (sd + 1e-300))
            if abs(shift[at]) > CLEAR * sd[at]
        ]
        found = f"It read {listing(clear, 4)}." if clear else "No single feature clearly read high or low."
        return (
            f"Corrected for the instrument by a reference of {counted(particles, 'particle')}. {found} "
            "The intervals allow for the correction's uncertainty."
        )


class Truth(NamedTuple):
    """What the study's instrument would have read of the reference."""

    expected: np.ndarray  # [2, feature]: the soft logs' mean and log SD
    errors: np.ndarray  # [direction, 2, feature]

    @classmethod
    def of(cls, known: Any, kept: KeptRuns, inputs: InputSpace, runs: list[str], x: np.ndarray) -> "Truth":
        """`known` is the name of a run, or gives conditions by name."""
        if hasattr(known, "items"):
            return cls._of_conditions(kept, inputs, x, *_encoded(known, inputs))
        place = runs.index(match_name(known, runs, "run of the study"))
        if place not in kept.places:
            return cls._of_conditions(kept, inputs, x, list(range(x.shape[1])), x[place])
        at = list(kept.places).index(place)
        expected = _means_and_spreads(kept.of_runs())[at]
        if kept.one_row:
            # One row does not show its own error. That is at most what the conditions leave unexplained.
            errors = cls._of_conditions(kept, inputs, x, list(range(x.shape[1])), x[place]).errors
            return cls(expected, np.sqrt(2) * errors)
        return cls(expected, _sampling_errors(kept, kept.particles.split()[at], None))

    @classmethod
    def _of_conditions(
        cls, kept: KeptRuns, inputs: InputSpace, x: np.ndarray, given: list[int], point: np.ndarray
    ) -> "Truth":
        """A regression on the conditions. Its errors are those that it makes on runs that are left out."""
        columns = linear_columns(np.vstack([point, x[kept.places][:, given]]), inputs.level_counts[given])
        columns = columns[:, independent(columns[1:])]
        runs = _means_and_spreads(kept.of_runs())
        centre, scale = runs.mean(0), runs.std(0) + 1e-12
        targets = ((runs - centre) / scale).reshape(len(runs), -1)
        if curved := CurvedMap.fit(columns[1:], targets):
            expected, residuals = curved[0](columns[:1]), targets - curved[1]
        else:
            design = np.column_stack([np.ones(len(columns)), columns])
            weights = design @ np.linalg.pinv(design[1:])
            free = np.maximum(1 - np.diag(weights[1:]), 1 / len(runs))
            expected, residuals = weights[0] @ targets, (targets - weights[1:] @ targets) / free[:, None]
        errors = residuals.reshape(runs.shape) * scale / np.sqrt(len(runs))
        return cls(centre + scale * expected.reshape(centre.shape), errors)


def _encoded(known: Any, inputs: InputSpace) -> tuple[list[int], np.ndarray]:
    """The places of the conditions that are given, and their values on the unit scale."""
    values = {}
    for key, value in known.items():
        name = match_name(key, inputs.names, "condition")
        if name in inputs.levels:
            unit = float(inputs.levels[name].index(match_name(value, inputs.levels[name], f"{name!r} level")))
        else:
            unit = float(inputs.to_unit(name, np.float64(inputs.number(name, value, f"Its {name}"))))
            if abs(unit - 0.5) > 0.5 + MOST_OUTSIDE:
                raise InputError(f"Its {name}, {value}, is well outside the study's range.")
        values[inputs.names.index(name)] = unit
    if not values:
        raise InputError(f"Give its conditions, which are {listing(inputs.names)}.")
    return list(values), np.array(list(values.values()))


def _means_and_spreads(statistics: np.ndarray) -> np.ndarray:
    """[run, 2, feature]. One row a run has no spread, and 0 stands for it."""
    return np.hstack([statistics, 0 * statistics])[:, :2]


def _sampling_errors(kept: KeptRuns, particles: np.ndarray, images: np.ndarray | None) -> np.ndarray:
    """[particle or image, 2, feature]: what each adds to the error of the mean and of the log SD."""
    logs = kept.tamed(lone(particles)).values
    offsets = logs - logs.mean(0)
    variance = np.mean(offsets**2, 0)
    terms = np.stack([offsets, (offsets**2 - variance) / (2 * variance + 1e-12)], axis=1)
    some = thinned(terms, 1000)
    errors = some / np.sqrt(len(some) * max(1, len(terms) - 1))
    if images is None or images.max() + 1 < ENOUGH_IMAGES:
        return errors
    sums = np.zeros((images.max() + 1, *terms.shape[1:]))
    np.add.at(sums, images, terms)
    # A few images span few directions, so the particles' errors stay. They stand in for the run's own images.
    return np.vstack([errors, sums / len(terms) * np.sqrt(len(sums) / (len(sums) - 1))])
