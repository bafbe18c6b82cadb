"""Choosing the summaries: directions in which runs differ, and single statistics that follow a condition."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.components import Components, outside
from jaxbass.methods.joint.summaries.coordinates import Coordinates
from jaxbass.methods.joint.summaries.curved import CurvedMap, straight_line_error
from jaxbass.methods.joint.summaries.moments import LOG_SD, SKEW, Moments, measure
from jaxbass.methods.joint.summaries.screening import Screen


class Summarised(NamedTuple):
    values: np.ndarray  # [run, summary]
    remainders: np.ndarray  # [run, 3]: what the summaries leave of the mean, the spread and the minor axes


class Directions(NamedTuple):
    """The summaries are components of the mean, components of the spread, and single statistics, in order."""

    mean_centre: np.ndarray
    mean_axes: np.ndarray  # [axis, summary]
    spread_centre: np.ndarray
    spread_axes: np.ndarray  # [SPREAD_AXES², summary]
    single_axes: np.ndarray  # [axis, summary]: what each single statistic is taken along
    single_kinds: np.ndarray  # [summary]: which of `shape_statistics` it is
    curved: CurvedMap | None = None  # if there is one, it maps all of those to the final summaries

    def __call__(self, runs: Ragged) -> Summarised:
        """Of runs in `Coordinates`."""
        return self.of_measured(*measure(runs, self.single_axes))

    def of_measured(self, moments: Moments, statistics: np.ndarray) -> Summarised:
        """From what `measure` gives along `single_axes`."""
        mean, spread = moments.mean - self.mean_centre, moments.spread - self.spread_centre
        singles = statistics[:, self.single_kinds, np.arange(len(self.single_kinds))]
        values = [mean @ self.mean_axes, spread @ self.spread_axes, singles]
        summaries = np.hstack(values) if self.curved is None else self.curved(np.hstack(values))
        return Summarised(summaries, self.left_out(Moments(mean, spread, moments.minor_variance)))

    def left_out(self, offsets: Moments) -> np.ndarray:
        """The remainders [..., 3] of moments that are given as offsets from the centres."""
        mean, spread = outside(offsets.mean, self.mean_axes), outside(offsets.spread, self.spread_axes)
        return np.stack([mean, spread, offsets.minor_variance], axis=-1)


class Choice(NamedTuple):
    """Directions, and what they would give for the training runs if those had not helped to choose them."""

    directions: Directions
    values: np.ndarray  # [run, summary]
    remainders: np.ndarray  # [run, 3]
    optimism: np.ndarray  # [3]: by how much the runs' own remainders are smaller than those
    means: np.ndarray  # [run, axis]


def for_particles(runs: Ragged, coordinates: Coordinates, screen: Screen, components: int | None) -> Choice:
    assert coordinates.loadings is not None
    counts, axes = runs.counts, runs.values.shape[1]
    features = coordinates.loadings / np.maximum(np.linalg.norm(coordinates.loadings, axis=0), 1e-9)
    # With few features there is room for each axis's skewness. Two particles have none.
    skewed = np.eye(axes, axes if axes <= c.MOST_AXES_FOR_SKEW and np.median(counts) > 2 else 0)
    moments, statistics = measure(runs, np.hstack([features, skewed]))
    statistics, along_axes = np.split(statistics, [features.shape[1]], axis=2)
    # Small runs count for less, or their sampling noise would choose the directions.
    weights = 1 / (1 / counts + 1 / np.median(counts))
    weights /= weights.sum()
    sampling = weights @ (1 / counts)
    room = max(2, len(counts) // c.RUNS_A_SUMMARY)

    most = components or int(np.clip(room * c.SHARE_OF_MEANS, 1, c.MOST_MEANS))
    means = Components.of(moments.mean, weights, most, _emphasis(coordinates, len(counts)))
    means = means.first(components or max(1, _above(means, sampling)))
    room = max(0, room - means.axes.shape[1])
    spreads = Components.of(moments.spread, weights, min(c.MOST_SPREADS, room))
    spreads = spreads.first(_above(spreads, 2 * sampling))  # a log variance has a sampling variance of 2 / n
    skews = min(skewed.shape[1], room - spreads.axes.shape[1])
    directions = Directions(
        moments.mean.mean(0),
        means.axes,
        moments.spread.mean(0),
        spreads.axes,
        np.eye(axes, skews),
        np.full(skews, SKEW),
    )
    if axes == 1 and spreads.axes.size:
        # The log SD repeats the spread, but for a trace that follows the run's size and would pass for exact.
        statistics[:, LOG_SD] = 0
    directions, own = _with_singles(
        directions, moments, along_axes[..., :skews], statistics, features, screen
    )
    # Axes that were decorrelated on the runs' own particles fit those better than they will a sample's.
    excess = axes / (coordinates.whitened_on - axes) if coordinates.whitened_on else 0
    return _corrected(directions, own, means, spreads, excess * moments.minor_variance)


def for_rows(runs: Ragged, effects: np.ndarray, screen: Screen, components: int | None) -> Choice:
    """For one row a run, which has no spread. `effects` [run, effect] are the conditions' linear terms."""
    count, no_axes = len(runs.counts), np.zeros((runs.values.shape[1], 0))
    moments, none = measure(runs, no_axes)
    weights, targets = np.full(count, 1 / count), (effects - effects.mean(0)) / effects.std(0)
    counts = [components] if components else np.minimum(c.MEANS_OF_ROWS, max(2, count // c.RUNS_A_SUMMARY))
    means, spreads = (
        Components.of(moments.mean, weights, counts[-1]),
        Components.of(moments.spread, weights, 0),
    )
    # The fewest components from which a straight line tells the conditions nearly as well as from more.
    scores = means.offsets @ means.axes
    errors = np.array([straight_line_error(scores[:, :each], targets) for each in counts])
    means = means.first(counts[np.argmax(errors <= (1 + c.WORTHWHILE_GAIN) * errors.min())])
    directions = Directions(
        moments.mean.mean(0), means.axes, moments.spread.mean(0), spreads.axes, no_axes, np.zeros(0, int)
    )
    directions, own = _with_singles(directions, moments, none[:, :1], moments.mean[:, None], None, screen)
    choice = _corrected(directions, own, means, spreads, np.zeros(count))
    if curved := CurvedMap.fit(choice.values, targets):
        return choice._replace(directions=directions._replace(curved=curved[0]), values=curved[1])
    return choice


def _emphasis(coordinates: Coordinates, runs: int) -> np.ndarray | None:
    """Whitening magnifies axes of low variance. Where there are many for each run, their noise would choose
    the directions, so they are played down again."""
    if not coordinates.whitened_on:
        return None
    assert coordinates.axes is not None
    precisions = np.sum(coordinates.axes**2, 0)
    return 1 / np.sqrt(1 + c.MINOR_AXES_PENALTY * (len(precisions) / runs) ** 2 * precisions)


def _above(components: Components, sampling: float) -> int:
    """The number of components, up to the last along which runs differ by more than sampling explains."""
    return int(
        np.max(np.flatnonzero(components.new_variances() > c.SIGNAL_TO_NOISE * sampling) + 1, initial=0)
    )


def _with_singles(
    directions: Directions,
    moments: Moments,
    so_far: np.ndarray,
    statistics: np.ndarray,
    features: np.ndarray | None,
    screen: Screen,
) -> tuple[Directions, Summarised]:
    """Add those of the features' `statistics` [run, kind, feature] that tell what the summaries miss.

    `so_far` has the same along `directions.single_axes`. Also returns the runs' summaries.
    """
    most, summaries = (
        max(2, len(statistics) // c.RUNS_A_SINGLE),
        directions.of_measured(moments, so_far).values,
    )
    chosen = screen.additions(statistics.reshape(len(statistics), -1), summaries, most)
    kinds, columns = np.divmod(chosen, statistics.shape[2])
    axes = np.arange(statistics.shape[2])[:, None] == columns if features is None else features[:, columns]
    directions = directions._replace(
        single_axes=np.hstack([directions.single_axes, axes]),
        single_kinds=np.append(directions.single_kinds, kinds),
    )
    return directions, directions.of_measured(moments, np.concatenate([so_far, statistics[..., columns]], 2))


def _corrected(
    directions: Directions, own: Summarised, means: Components, spreads: Components, minor: np.ndarray
) -> Choice:
    deflation = np.concatenate(
        [means.deflation(), spreads.deflation(), np.ones(len(directions.single_kinds))]
    )
    centre, optimism = own.values.mean(0), np.column_stack([means.optimism(), spreads.optimism(), minor])
    values, remainders = centre + deflation * (own.values - centre), own.remainders + optimism
    return Choice(directions, values, remainders, optimism.mean(0), directions.mean_centre + means.offsets)
