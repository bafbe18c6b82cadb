"""Taking a blend apart: draws of its share, and of the summaries that each part would have alone.

This is approximate Bayesian computation with a regression adjustment (Beaumont, Zhang and Balding 2002).
Blends like the sample are made from the reserve's particles, so that their parts are known. They and the
sample are cut into two clusters in one way, and a regression says what the clusters tell of the parts. Its
held-out errors give the draws their spread: little where the parts lie apart, and much where they overlap.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.blends.donors import Donors
from jaxbass.methods.joint.summaries.directions import Directions
from jaxbass.methods.joint.summaries.products import Products

# The share is uniform beforehand, from this to 1 less this. A smaller part passes for wild particles.
LEAST_SHARE = 0.05
# Of so many random pairs of runs with a share, the nearest to the sample are kept. Their shares are then
# blurred by this SD in log odds. With fewer runs than this it grows, since few pairs match by accident.
CANDIDATES, NEAREST, SHARE_JITTER, FEW_RUNS = 20_000, 200, 0.3, 30
# So many blends are made from those, and the nearest give the regression about eight for each coefficient.
BLENDS, DRAWS = 1500, 500
# Of a made blend. A larger sample is treated as if it were this noisy, which costs little beside run effects.
MOST_PARTICLES = 1000
VALUES_AT_ONCE = 2**20
# Clusters that lie apart settle in a few rounds. Others need not settle, only be treated alike.
CLUSTER_ROUNDS = 6
# On statistics of unit variance, of which some nearly repeat others.
RIDGE = 0.001
# Parts are ordered by size, except where the shares are this near to even. There they keep their sides, or
# each part of an even blend would have both recipes in its draws.
NEARLY_EVEN = 0.1


class Unmixed(NamedTuple):
    """Draws of a blend's two parts, the larger first."""

    share: np.ndarray  # [draw]: the first part's
    summaries: np.ndarray  # [draw, part, summary], as `Directions` gives them


def unmix(sample: np.ndarray, reserve: Ragged, directions: Directions, seed: int) -> Unmixed:
    """For particles in `Coordinates`."""
    rng, count = np.random.default_rng(seed), min(len(sample), MOST_PARTICLES)
    widest = np.linalg.eigh(np.atleast_2d(np.cov(sample[:, : c.SPREAD_AXES].T)))[1][:, -1]
    donors, (pairs, shares) = Donors.of(reserve), _candidates(sample, reserve, rng)
    batches = min(BLENDS, -(-BLENDS * count * sample.shape[1] // VALUES_AT_ONCE))
    seen, truths = [], []
    for rows in np.array_split(np.arange(BLENDS) % len(pairs), batches):
        share = expit(
            logit(shares[rows])
            + SHARE_JITTER * max(1, FEW_RUNS / len(reserve.counts)) * rng.normal(size=len(rows))
        )
        first = np.clip(np.rint(share * count).astype(int), 2, count - 2)
        parts = donors.new_runs(pairs[rows].ravel(), np.column_stack([first, count - first]).ravel(), rng)
        made = Unmixed(first / count, directions(parts).values.reshape(len(rows), 2, -1))
        # Until the end, the first part is the one further along the sample's widest direction.
        along = parts.means()[:, : len(widest)] @ widest
        made = _swapped(made, along[::2] < along[1::2])
        truths.append(np.column_stack([logit(made.share), made.summaries.reshape(len(rows), -1)]))
        seen.append(_clusters(parts.values.reshape(len(rows), count, -1), widest, directions))
    (own,) = _clusters(sample[None], widest, directions)
    draws = rng.permutation(_adjusted(np.vstack(seen), np.vstack(truths), own))
    found = Unmixed(expit(draws[:, 0]), draws[:, 1:].reshape(len(draws), 2, -1))
    found = _swapped(found, np.full(len(draws), found.share.mean() < 0.5))
    return _swapped(found, found.share < 0.5 - NEARLY_EVEN)


def _swapped(draws: Unmixed, where: np.ndarray) -> Unmixed:
    summaries = np.where(where[:, None, None], draws.summaries[:, ::-1], draws.summaries)
    return Unmixed(np.where(where, 1 - draws.share, draws.share), summaries)


def _candidates(sample: np.ndarray, runs: Ragged, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The two runs [blend, part] and the first one's share [blend] of the blends most like the sample."""
    pairs = rng.integers(len(runs.counts), size=(CANDIDATES, 2))
    shares = rng.uniform(LEAST_SHARE, 1 - LEAST_SHARE, CANDIDATES)
    blends = Products.of(runs, len(runs.values)).blended(pairs[:, 0], pairs[:, 1], shares)
    gaps = blends.statistics() - Products.of(lone(sample), len(sample)).statistics()
    nearest = np.argsort(np.sum(gaps**2, 1))[:NEAREST]
    return pairs[nearest], shares[nearest]


def _clusters(blends: np.ndarray, start: np.ndarray, directions: Directions) -> np.ndarray:
    """[blend, statistic]: what two-means clustering shows of `blends` [blend, particle, axis].

    The first two statistics are the first cluster's share, in log odds, and the gap between the clusters.
    It begins with a cut across the direction `start`, so that like blends have their clusters in one order.
    """
    (count, size, _), leading = blends.shape, blends[..., : len(start)]
    leading = leading - leading.mean(1, keepdims=True)
    along = leading @ start.astype(leading.dtype)
    covariance_with_start, upper = (along[:, None] @ leading)[:, 0] / size, along > 0
    for _ in range(CLUSTER_ROUNDS):
        inside = np.clip(upper.sum(1, keepdims=True), 1, size - 1).astype(leading.dtype)
        total = (upper[:, None].astype(leading.dtype) @ leading)[:, 0]
        high, low = total / inside, -total / (size - inside)
        upper = (leading @ (high - low)[..., None])[..., 0] > np.sum(high**2 - low**2, 1, keepdims=True) / 2
    gap = np.linalg.norm(high - low, axis=1)
    inside = np.clip(upper.sum(1), 2, size - 2)
    order = np.argsort(~upper, axis=1, kind="stable") + size * np.arange(count)[:, None]
    whole = Ragged(blends.reshape(count * size, -1), np.full(count, size))
    clusters = Ragged(whole.values[order.ravel()], np.column_stack([inside, size - inside]).ravel())
    summaries = (directions(each).values.reshape(count, -1) for each in (clusters, whole))
    return np.column_stack([logit(inside / size), gap, covariance_with_start, *summaries])


def _adjusted(seen: np.ndarray, truths: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The regression's prediction for the sample, plus the held-out errors of the blends most like it."""
    offsets = (seen - own) / np.maximum(seen.std(0), 1e-9)
    # The clusters' share and gap decide how well the parts can be told, and count as much as all the rest.
    near = np.argsort(np.mean(offsets**2, 1) + np.mean(offsets[:, :2] ** 2, 1))[:DRAWS]
    terms = np.column_stack([np.ones(len(near)), offsets[near]])
    penalty = RIDGE * len(near) * np.diag(np.arange(terms.shape[1]) > 0)
    solver = np.linalg.solve(terms.T @ terms + penalty, terms.T)
    coefficients = solver @ truths[near]
    errors = (truths[near] - terms @ coefficients) / (1 - np.sum(terms * solver.T, 1, keepdims=True))
    return coefficients[0] + errors
