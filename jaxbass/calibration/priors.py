"""What is known of a sample's conditions beforehand, from the design and from the analyst."""

import numpy as np
from scipy.special import ndtr, ndtri

from jaxbass.basics.errors import InputError
from jaxbass.beliefs import RANKS, Beliefs, level_chances, unit_quantiles
from jaxbass.encoding import InputSpace
from jaxbass.inverse.space import SCORES, Blanks, Space, Sums, with_known

RANK_STEPS = np.gradient(RANKS)
PRIOR_DRAWS = 2000
UNIFORM_SHARE = 0.3
BANDWIDTH = 0.12
BOUND_SHARE = 0.5  # of the runs that repeat a bound, the part that the prior puts exactly there
TAIL_SCALE = 0.1  # of the range: how far the nearer half of a tail's mass reaches
FAR_TAIL_SCALE = 0.3  # the same for its farther half, so that a sample well outside can pull its answer there
LEAST_INDEPENDENCE = 0.005


def make_space(inputs: InputSpace, design: np.ndarray, beliefs: Beliefs, follow_design: bool) -> Space:
    """The prior on the unit scale. `design` is the training runs' encoded conditions.

    Where the analyst says nothing it is uniform on the range, or with `follow_design` resembles the runs.
    Either way it has mass on a bound that runs repeat, or no interval could ever hold a sample made there.
    """
    known = np.zeros(len(inputs.names))
    tables = np.zeros((2, len(inputs.names), len(SCORES)))
    ends = np.outer(inputs.level_counts, [0.0, 1.0])
    recorded = inputs.masked(design)
    for i, name in enumerate(inputs.names):
        low, span, levels = inputs.low[i], inputs.high[i] - inputs.low[i], inputs.levels.get(name)
        runs = recorded[~np.isnan(recorded[:, i]), i]
        if name in beliefs.known:
            value = beliefs.known[name]
            known[i] = levels.index(value) if levels else inputs.to_unit(name, np.float64(value))
        if levels:
            seen = np.bincount(runs.astype(int)) + 1.0 if follow_design else np.ones(len(levels))
            tables[:, i] = _level_tables(
                level_chances(name, beliefs.prior[name], levels) if name in beliefs.prior else seen
            )
            continue
        if not span and name not in beliefs.known:
            raise InputError(f"{name} is {low:g} in every run, so it cannot be inferred; give it as known.")
        if name in beliefs.prior or name in beliefs.bounds:
            quantiles = unit_quantiles(name, beliefs, inputs)
            tables[:, i] = quantiles, np.log(RANK_STEPS / np.maximum(np.gradient(quantiles), 1e-300))
        elif follow_design:
            tables[0, i] = np.maximum(_design_quantiles(runs), inputs.floor(name))
        else:
            # Pooled chains stay near their prior, so only the runs' full share keeps a bound in the interval.
            below, above = _bound_masses(runs, 1)
            ends[i] = np.array([-below, 1 - below]) / (1 - below - above)
            tables[0, i] = np.clip(ends[i, 0] + RANKS * np.ptp(ends[i]), 0, 1)

    free = np.array([name not in beliefs.known for name in inputs.names])
    stated = np.array([name in beliefs.prior or name in beliefs.bounds for name in inputs.names])
    discrete = inputs.level_counts > 0
    linked = ~discrete & ~stated & (inputs.high > inputs.low) & follow_design
    parts = np.array([np.isin(inputs.names, each.parts) for each in inputs.sums]).reshape(-1, len(free))
    correlation = _correlation(design, tables[0], linked, parts.T @ parts if len(parts) else None)
    mean, covariance = _given_known(correlation, known, tables[0], free)
    quantiles, log_density = tables[:, free]
    if not follow_design and not stated.any():
        quantiles = log_density = ends[free]
    arrays = known, np.eye(len(free))[:, free], quantiles, log_density, mean, np.linalg.cholesky(covariance)
    given, placement, quantiles, log_density, mean, root = (part.astype(np.float32) for part in arrays)
    ties = _sums(inputs, parts, free, stated), _blanks(inputs)
    return Space(given, placement, discrete[free], quantiles, log_density, mean, root, *ties)


def _sums(inputs: InputSpace, parts: np.ndarray, free: np.ndarray, stated: np.ndarray) -> Sums | None:
    """Parts with no stated prior make up the total. Only if they cannot are the other unknown ones scaled."""
    if not inputs.sums:
        return None
    span = np.where(inputs.high > inputs.low, inputs.high - inputs.low, 1)
    weights = parts * span / np.array([[each.total] for each in inputs.sums])
    movable = np.array([parts & free & ~stated, parts & free])
    return Sums(*(part.astype(np.float32) for part in (weights, -inputs.low / span, movable)))


def _blanks(inputs: InputSpace) -> Blanks | None:
    if not inputs.blanks:
        return None
    count, most = len(inputs.names), max(len(blank.levels) for blank in inputs.blanks.values())
    switches, levels = np.zeros((count, count), np.float32), np.full((most, count), -1, np.float32)
    for name, (switch, absent) in inputs.blanks.items():
        switches[inputs.names.index(name), inputs.names.index(switch)] = 1
        levels[: len(absent), inputs.names.index(name)] = list(map(inputs.levels[switch].index, absent))
    return Blanks(switches, levels, np.array(list(map(inputs.fill, inputs.names)), np.float32))


def tied(inputs: InputSpace, space: Space, draws: np.ndarray) -> np.ndarray:
    """A sampler's draws [draw, unknown] as the likelihood saw them, with NaN where one does not apply."""
    if space.sums is None and space.blanks is None:
        return draws
    # Rounded, so that a part which the known ones fix has one value and not a cloud of rounding errors.
    return inputs.masked(with_known(space, draws.T.astype(float), np).T.round(12))[:, space.placement.any(1)]


def prior_draws(space: Space) -> np.ndarray:
    """[draw, unknown]: evenly spaced quantiles of each unknown condition's own prior, before `tied`.

    Where conditions are tied, each column is put in the order of a joint draw, so that rows can be tied too.
    """
    values = _prior_quantiles(space)
    if space.sums is None and space.blanks is None:
        return values
    joint = np.random.default_rng(0).normal(size=values.shape) @ space.root.T
    return np.take_along_axis(values, joint.argsort(0).argsort(0), axis=0)


def _prior_quantiles(space: Space) -> np.ndarray:
    ranks = (np.arange(PRIOR_DRAWS) + 0.5) / PRIOR_DRAWS
    if space.quantiles.shape[1] == 2:
        values = space.quantiles[:, 0] + ranks[:, None] * np.ptp(space.quantiles, axis=1)
        return np.where(space.discrete, np.floor(values), np.clip(values, 0, 1))
    scores = space.mean + ndtri(ranks)[:, None] * np.linalg.norm(space.root, axis=1)
    return np.column_stack(
        [table[np.searchsorted(SCORES[:-1], at)] for table, at in zip(space.quantiles, scores.T, strict=True)]
    )


def _bound_masses(values: np.ndarray, share: float) -> list[float]:
    return [share * max(0, np.sum(values == bound) - 1) / (len(values) + 1) for bound in (0, 1)]


def _design_quantiles(values: np.ndarray) -> np.ndarray:
    """A smoothed histogram of the runs, with mass on each bound that they repeat, and a tail beyond each.

    A new run like these would lie beyond a bound once in n + 1 times, and that is each tail's mass.
    """
    runs, grid = len(values), np.linspace(0, 1, 25)
    atoms = _bound_masses(values, BOUND_SHARE)
    weights = 1 - BOUND_SHARE * ((values == 0) | (values == 1))
    smooth = ndtr((grid[:, None] - np.append(values, [-values, 2 - values])) / BANDWIDTH) @ np.tile(
        weights, 3
    )
    inside = UNIFORM_SHARE * grid + (1 - UNIFORM_SHARE) * (smooth - smooth[0]) / (smooth[-1] - smooth[0])
    tail = 1 / (runs + 1)
    cumulative = tail + atoms[0] + inside * (1 - 2 * tail - sum(atoms))
    # Few runs leave wide gaps between them, and as wide a one past each end.
    near, depth = max(TAIL_SCALE, 1 / max(runs - 1, 1)), np.log(np.maximum(tail / RANKS, 1))
    beyond = near * depth + max(FAR_TAIL_SCALE - near, 0) * np.maximum(depth - np.log(2), 0)
    return np.interp(RANKS, cumulative, grid) - beyond + beyond[::-1]


def _level_tables(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    level = np.searchsorted(np.cumsum(weights) / weights.sum(), RANKS)
    return level, np.log(weights[level])


def _scores(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    ends = [
        np.minimum(np.searchsorted(quantiles, values, side), len(RANKS) - 1) for side in ("left", "right")
    ]
    return np.clip(ndtri((RANKS[ends[0]] + RANKS[ends[1]]) / 2), -3, 3)


def _correlation(
    design: np.ndarray, quantiles: np.ndarray, linked: np.ndarray, summed: np.ndarray | None
) -> np.ndarray:
    """The design's correlations, shrunk so that those no larger than chance would give vanish.

    Those between the parts of one sum, which `summed` [condition, condition] marks, are no chance, and stay.
    """
    correlation = np.eye(len(linked))
    if linked.sum() > 1:
        found = np.corrcoef([_scores(design[:, i], quantiles[i]) for i in np.flatnonzero(linked)])
        pairs = found[np.triu_indices(len(found), 1)]
        chance = 3 * np.sum((1 - pairs**2) ** 2) / len(design)
        shrinkage = np.clip(chance / max(np.sum(pairs**2), 1e-12), LEAST_INDEPENDENCE, 1)
        target = np.eye(len(found))
        if summed is not None:
            target = np.where(
                summed[np.ix_(linked, linked)] & (target == 0), (1 - LEAST_INDEPENDENCE) * found, target
            )
        correlation[np.ix_(linked, linked)] = (1 - shrinkage) * found + shrinkage * target
    return correlation


def _given_known(
    correlation: np.ndarray, known: np.ndarray, quantiles: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    scores = np.array([_scores(known[i], quantiles[i]) for i in np.flatnonzero(~free)])
    gain = np.linalg.solve(correlation[~free][:, ~free], correlation[~free][:, free]).T
    return gain @ scores, correlation[free][:, free] - gain @ correlation[~free][:, free]
