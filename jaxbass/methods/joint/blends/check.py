"""The probability that a sample is a blend, from how blends of the study's runs differ from the runs.

A blend is wider than its parts along the gap between them, and has another shape. The runs, and blends of
pairs of them, each give a density of such statistics. The log ratio of the two densities is a score, and the
scores of held-out runs and blends say what it is worth.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import expit, logit

from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.products import Products
from jaxbass.methods.joint.summaries.summariser import Summariser
from jaxbass.methods.protocol import Query

# Before the particles are seen. With it, about 2% of pure samples come out as likelier blends than not.
PRIOR_PROBABILITY = 0.3
# Fewer particles say too little of their spread, and fewer runs too little of what is usual.
FEWEST_PARTICLES, FEWEST_RUNS = 10, 12
# Of the sample. Its statistics are then twice as precise as any run's, and more would add nothing.
MOST_OF_A_SAMPLE = 2048
# The runs' own products serve for a sample with this share of their particles. A smaller one is noisier, and
# is compared with as many particles from the reserve.
SIMILAR_SIZE = 0.75
# Blends are made of this many pairs of runs; twice as many caught no more. The closest quarter are left out,
# since their blends are like one run, and shares are near even, since only those show clearly.
PAIRS, CLOSEST, SHARES = 800, 0.25, (0.35, 0.65)
# With this many runs for each statistic, a kernel on each run describes them better than one density does.
RUNS_FOR_KERNELS, BANDWIDTH_ROUNDS = 4, 3
# The densities are Student-t, so that a sample far from both favours neither by much.
DOF = 8
# The densities' covariance is found without each of this many parts of the runs, which it then scores.
PARTS = 4


def blend_probability(query: Query, placed: np.ndarray) -> float:
    """For a query to a `JointModel`, with its particles in `Coordinates`.

    Where nothing could show a blend, it is the prior probability.
    """
    summariser: Summariser = query.model.summariser
    if summariser.reserve is None:
        return PRIOR_PROBABILITY
    whole = summariser.products is not None and len(placed) >= SIMILAR_SIZE * summariser.products.particles
    count = None if whole else min(len(placed), c.KEPT_A_RUN)
    errors = [(1.0, query.shifted)] * bool(query.shifted)
    errors += [(c.LARGEST_INFERRED / size, pairs) for size, pairs in (query.unsized or {}).values()]
    steps = []
    for factor, pairs in errors:  # what a measurement error could do is no sign of a blend
        moved = Ragged.of([each for pair in pairs for each in pair])
        ends = Products.of(moved.holding(summariser.coordinates.of(moved.values)), len(placed)).statistics()
        steps += [*(factor * (ends[::2] - ends[1::2]) / 2)]
    densities = (
        _densities(summariser, count, np.array(steps)) if steps else _without_errors(summariser, count)
    )
    if densities is None:
        return PRIOR_PROBABILITY
    own = Products.of(lone(placed), MOST_OF_A_SAMPLE).statistics()
    return float(expit(logit(PRIOR_PROBABILITY) + densities.log_ratio(own)))


class Density(NamedTuple):
    """A kernel on each run and then on each blend, with the covariance that some of the runs show."""

    origin: np.ndarray  # [statistic]
    whitener: np.ndarray  # [statistic, statistic]
    centres: np.ndarray  # [run then blend, statistic], whitened
    runs: int

    def scores(self, cases: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The log density of blends less that of runs, from the kernels that are `allowed` [case, kernel]."""
        logs, runs = _log_kernels((cases - self.origin) @ self.whitener, self.centres), self.runs
        return _log_mean(logs[:, runs:], allowed[:, runs:]) - _log_mean(logs[:, :runs], allowed[:, :runs])


class Densities(NamedTuple):
    """A `Density` without each part of the runs, and the line from their mean score to a log ratio."""

    parts: list[Density]
    line: np.ndarray

    def log_ratio(self, statistics: np.ndarray) -> float:
        every = np.ones((1, len(self.parts[0].centres)), bool)
        score = np.arcsinh(np.mean([density.scores(statistics, every) for density in self.parts]))
        # As for every likelihood ratio, n runs cannot support one beyond n + 1.
        bound = np.log(self.parts[0].runs + 1)
        return float(np.clip(self.line @ [1, score], -bound, bound))


@lru_cache(maxsize=4)  # a batch of samples shares them
def _without_errors(summariser: Summariser, particles: int | None) -> Densities | None:
    return _densities(summariser, particles, None)


def _densities(summariser: Summariser, particles: int | None, errors: np.ndarray | None) -> Densities | None:
    """For samples of so many particles, or like the runs. `errors` [error, statistic] are of 1 SD."""
    assert summariser.reserve is not None
    products = (
        summariser.products if particles is None else Products.of(summariser.reserve.particles, particles)
    )
    if products is None or products.particles < FEWEST_PARTICLES or len(products.values) < FEWEST_RUNS:
        return None
    runs, rng = products.statistics(), np.random.default_rng(0)
    # With more statistics than runs, their covariance needs a floor. It is the variance of sampling.
    floor = np.eye(runs.shape[1]) / products.particles + (0 if errors is None else errors.T @ errors)
    first, second = _pairs(runs[:, : products.axes], rng)
    share, count = rng.uniform(*SHARES, len(first)), len(runs)
    cases = np.vstack([runs, products.blended(first, second, share).statistics()])
    centres, nearness = cases - runs.mean(0), np.ones((count, count))
    if count >= RUNS_FOR_KERNELS * runs.shape[1]:
        nearness = _nearness(runs, floor)
    else:  # every run is centred on their mean, and a blend on that plus what mixing adds
        centres[count:] -= share[:, None] * centres[first] + (1 - share[:, None]) * centres[second]
        centres[:count] = 0
    # Each case is made of two runs, which for a run are both itself.
    first, second = (np.append(np.arange(count), each) for each in (first, second))
    involved = (np.arange(count)[:, None] == first) | (np.arange(count)[:, None] == second)
    part, scores, parts = rng.permutation(count) % PARTS, np.zeros(len(cases)), []
    scored = part[first] == part[second]
    for k in range(PARTS):
        rest, held_out = part != k, scored & (part[first] == k)
        whitener = _whitener(runs[rest], nearness[rest][:, rest], floor).astype(np.float32)
        parts.append(Density(runs.mean(0), whitener, centres.astype(np.float32) @ whitener, count))
        related = involved[first[held_out]] | involved[second[held_out]]
        scores[held_out] = parts[k].scores(cases[held_out], ~related)
    # Blends of distant runs have huge scores, which would otherwise set the line's slope.
    return Densities(parts, _line(*np.split(np.arcsinh(scores[scored]), [count])))


def _pairs(means: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(len(means), 1)
    gaps = pdist(means)
    chosen = rng.permutation(np.argsort(gaps)[int(CLOSEST * len(gaps)) :])[:PAIRS]
    return first[chosen], second[chosen]


def _nearness(runs: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """[run, run]: how much of each run's density comes from each other's kernel, after some steps of EM."""
    nearness = np.ones((len(runs), len(runs)))
    for _ in range(BANDWIDTH_ROUNDS):
        white = (runs - runs.mean(0)) @ _whitener(runs, nearness, floor)
        logs = _log_kernels(white, white) - np.diag(np.full(len(runs), np.inf))
        nearness = np.exp(logs - logs.max(1, keepdims=True))
    return nearness


def _whitener(runs: np.ndarray, nearness: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """For the covariance of the differences between runs, each pair weighted by its nearness."""
    weights = (nearness + 1e-30) / (nearness + 1e-30).sum(1, keepdims=True)
    weights += weights.T
    covariance = runs.T @ (np.diag(weights.sum(1)) - weights) @ runs / len(runs)
    return np.linalg.inv(np.linalg.cholesky(covariance + floor)).T


def _log_kernels(cases: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[case, centre], up to a constant. Single precision halves the time."""
    cases, centres = (np.asarray(each, np.float32) for each in (cases, centres))
    logs = -2 * cases @ centres.T
    logs += np.einsum("ij,ij->i", centres, centres)
    logs += DOF + np.einsum("ij,ij->i", cases, cases)[:, None]
    np.log(np.maximum(logs, DOF, out=logs), out=logs)
    return np.multiply(logs, -(DOF + cases.shape[1]) / 2, out=logs)


def _log_mean(logs: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Of each row's exponentials that are `allowed`."""
    logs = logs - np.float32(1e30) * ~allowed
    top = logs.max(1)
    # Exponentials that underflow would add nothing either, but take twenty times as long.
    total = np.exp(np.maximum(logs - top[:, None], -60)).sum(1)
    return top + np.log(total / np.count_nonzero(allowed, axis=1))


def _line(of_runs: np.ndarray, of_blends: np.ndarray) -> np.ndarray:
    """From a score to a log likelihood ratio, by logistic regression with Platt's (1999) soft targets."""
    if not len(of_blends):
        return np.zeros(2)
    sizes, scores = [len(of_runs), len(of_blends)], np.append(of_runs, of_blends)
    doubt = 1 / (len(of_runs) + 2)
    targets, weights = np.repeat([doubt, 1 - doubt], sizes), np.repeat(1 / np.array(sizes), sizes)
    terms, line = np.column_stack([np.ones(len(scores)), scores]), np.zeros(2)
    for _ in range(8):
        chances = expit(terms @ line)
        curvature = (terms.T * weights * chances * (1 - chances)) @ terms + 1e-9 * np.eye(2)
        line += np.linalg.solve(curvature, terms.T @ (weights * (targets - chances)))
    return line * (line[1] > 0)
