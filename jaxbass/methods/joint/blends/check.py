"""The probability that a sample is a blend, from how blends of the study's runs differ from the runs.

A blend is wider than its parts along the gap between them, and has another shape. The runs, and blends of
pairs of them, each give a density of such statistics. The log ratio of the two densities is a score, and the
scores of held-out runs and blends say what it is worth.
"""

import numpy as np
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
    products = summariser.products
    if summariser.reserve is None:
        return PRIOR_PROBABILITY
    if products is None or len(placed) < SIMILAR_SIZE * products.particles:
        products = Products.of(summariser.reserve.particles, len(placed))
    if products.particles < FEWEST_PARTICLES or len(products.values) < FEWEST_RUNS:
        return PRIOR_PROBABILITY
    own = Products.of(lone(placed), MOST_OF_A_SAMPLE).statistics()
    # With more statistics than runs, their covariance needs a floor. It is the variance of sampling.
    floor = np.eye(own.shape[1]) / products.particles
    errors = [(1.0, query.shifted)] * bool(query.shifted)
    errors += [(c.LARGEST_INFERRED / size, pairs) for size, pairs in (query.unsized or {}).values()]
    for factor, pairs in errors:  # what a measurement error could do is no sign of a blend
        moved = Ragged.of([each for pair in pairs for each in pair])
        ends = Products.of(moved.holding(summariser.coordinates.of(moved.values)), len(placed)).statistics()
        steps = factor * (ends[::2] - ends[1::2]) / 2
        floor += steps.T @ steps
    # As for every likelihood ratio, n runs cannot support one beyond n + 1.
    bound = np.log(len(products.values) + 1)
    log_ratio = np.clip(_log_ratio(*_scores(own, products, floor)), -bound, bound)
    return float(expit(logit(PRIOR_PROBABILITY) + log_ratio))


def _scores(own: np.ndarray, products: Products, floor: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The sample's score, and those of runs and of blends that had no part in the densities."""
    runs, rng = products.statistics(), np.random.default_rng(0)
    first, second = _pairs(runs[:, : products.axes], rng)
    share = rng.uniform(*SHARES, len(first))
    cases = np.vstack([runs, products.blended(first, second, share).statistics(), own])
    count, alone = len(runs), np.eye(len(runs), dtype=np.float32)
    # [case, run]: each run's share of each case.
    made_of = np.vstack([alone, (share * alone[first].T + (1 - share) * alone[second].T).T, 0 * alone[0]])
    centres, nearness = cases[:-1], np.ones((count, count))
    if count >= RUNS_FOR_KERNELS * runs.shape[1]:
        nearness = _nearness(runs, floor)
    else:  # every run is centred on their mean, and a blend on that plus what mixing adds
        centres = centres - made_of[:-1] @ (runs - runs.mean(0))
    made_of = made_of.astype(np.float32)
    part, scores, times = rng.permutation(count) % PARTS, np.zeros(len(cases)), np.zeros(len(cases))
    for rest in part != np.arange(PARTS)[:, None]:
        held_out, whitener = made_of @ rest == 0, _whitener(runs[rest], nearness[np.ix_(rest, rest)], floor)
        logs = _log_kernels(cases[held_out] @ whitener, centres @ whitener)
        logs[made_of[held_out] @ made_of[:-1].T > 0] = -np.inf
        scores[held_out] += _log_mean(logs[:, count:]) - _log_mean(logs[:, :count])
        times += held_out
    # Blends of distant runs have huge scores, which would otherwise set the slope of `_log_ratio`.
    scores = np.arcsinh(scores[times > 0] / times[times > 0])
    return scores[-1], scores[:count], scores[count:-1]


def _pairs(means: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(len(means), 1)
    gaps = np.sum((means[first] - means[second]) ** 2, 1)
    chosen = rng.permutation(np.argsort(gaps)[int(CLOSEST * len(gaps)) :])[:PAIRS]
    return first[chosen], second[chosen]


def _nearness(runs: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """[run, run]: how much of each run's density comes from each other's kernel, after some steps of EM."""
    nearness = np.ones((len(runs), len(runs)))
    for _ in range(BANDWIDTH_ROUNDS):
        white = runs @ _whitener(runs, nearness, floor)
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
    cases, centres = ((each - centres[0]).astype(np.float32) for each in (cases, centres))
    distances = np.sum(cases**2, 1)[:, None] - 2 * cases @ centres.T + np.sum(centres**2, 1)
    return -(DOF + cases.shape[1]) / 2 * np.log(DOF + np.maximum(distances, 0))


def _log_mean(logs: np.ndarray) -> np.ndarray:
    """Of each row's exponentials, leaving out those of −∞."""
    top = logs.max(1)
    return top + np.log(np.exp(logs - top[:, None]).sum(1) / np.isfinite(logs).sum(1))


def _log_ratio(score: float, of_runs: np.ndarray, of_blends: np.ndarray) -> float:
    """A score as a log likelihood ratio, by logistic regression with Platt's (1999) soft targets."""
    if not len(of_blends):
        return 0.0
    sizes, scores = [len(of_runs), len(of_blends)], np.append(of_runs, of_blends)
    doubt = 1 / (len(of_runs) + 2)
    targets, weights = np.repeat([doubt, 1 - doubt], sizes), np.repeat(1 / np.array(sizes), sizes)
    terms, line = np.column_stack([np.ones(len(scores)), scores]), np.zeros(2)
    for _ in range(8):
        chances = expit(terms @ line)
        curvature = (terms.T * weights * chances * (1 - chances)) @ terms + 1e-9 * np.eye(2)
        line += np.linalg.solve(curvature, terms.T @ (weights * (targets - chances)))
    return float(line[0] + line[1] * score) if line[1] > 0 else 0.0
