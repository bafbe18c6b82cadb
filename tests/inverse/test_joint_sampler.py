"""The whole-sample likelihood against SciPy's density, and its sampler against exact answers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from jaxbass import runtime
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.priors import make_space
from jaxbass.encoding import InputSpace
from jaxbass.inverse.space import at_scores
from jaxbass.methods import populations
from jaxbass.methods.joint.likelihood import likelihood_of
from jaxbass.methods.joint.summaries.observing import Observed
from jaxbass.methods.protocol import Query

INPUTS = InputSpace(["a", "b", "kind"], {"kind": ["p", "q"]}, np.zeros(3), np.ones(3))
DOF = 6.0


class Folded(NamedTuple):
    """Two far-apart values of a give the same summaries."""

    tilt: Any
    covariance: Any
    dof: Any

    def predict(self, x):
        a, b, kind = x.T
        fold = 30 * jnp.maximum(0.4 - a, 0.5 * (a - 0.4))
        return jnp.stack([fold, 8 * b + self.tilt * a, 2 * kind + b], axis=1), 1 + b**2


FORWARD = Folded(np.array([1.0, 2.0]), np.array([0.2 * np.eye(3) + 0.1, 0.4 * np.eye(3)]), np.full(2, DOF))


def plain_moments(x, draw, observation):
    mean, factor = map(np.asarray, Folded(*(field[draw] for field in FORWARD)).predict(np.atleast_2d(x)))
    slope = observation.slope
    return slope * mean[0], factor[0] * FORWARD.covariance[draw] * np.outer(
        slope, slope
    ) + observation.covariance


def log_likelihood(likelihood, x):
    return likelihood.at(x)[0]


def seen(values):
    return Observed(
        np.asarray(values),
        np.array([1, 0.8, 1]),
        np.diag([0.05, 0.1, 0]),
        None,
        np.zeros((40, 1, 3)),
        False,
        0,
        40,
        None,
    )


def space(follow_design):
    rng = np.random.default_rng(0)
    a = rng.random(40)
    design = np.column_stack([a, np.clip(a + 0.3 * rng.normal(size=40), 0, 1), rng.random(40) < 0.3])
    bounds = None if follow_design else {"a": (0, 1), "b": (0, 1)}
    return make_space(INPUTS, design, Beliefs.of(INPUTS, None, bounds, None), follow_design)


def sampled(observations, prior):
    likelihoods = [likelihood_of(FORWARD, observation) for observation in observations]
    jobs = [Query(None, None, [], prior, prior, seed) for seed in range(len(observations))]
    with runtime.using():
        results = populations.sample_until_converged(likelihoods, jobs, lambda _: lambda _: None)
    return likelihoods, [inference for inference, _ in results]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**31))
def test_likelihood_is_the_mixture_of_student_densities(seed):
    rng = np.random.default_rng(seed)
    observation, points = seen(3 * rng.normal(size=3)), np.column_stack([rng.random((4, 2)), [0, 1, 0, 1]])
    expected = [
        logsumexp(
            [
                stats.multivariate_t(*plain_moments(x, draw, observation), DOF).logpdf(observation.values)
                for draw in range(2)
            ]
        )
        for x in points
    ]
    found = log_likelihood(likelihood_of(FORWARD, observation), jnp.float32(points.T))
    np.testing.assert_allclose(found, expected - np.log(2), atol=1e-3)


def test_separated_modes_and_levels_get_the_weights_of_quadrature():
    (likelihood,), (inference,) = sampled([seen([7.0, 4.0, 1.8])], space(follow_design=False))
    line = (np.arange(300) + 0.5) / 300
    grid = np.stack(np.meshgrid(line, line, [0, 1])).reshape(3, -1)
    density = np.exp(np.asarray(log_likelihood(likelihood, jnp.float32(grid)), float))

    def statistics(a, b, kind):
        return np.array([a < 0.4, kind, a, b, b**2])

    expected = statistics(*grid) @ density / density.sum()
    assert np.all((expected[:2] > 0.2) & (expected[:2] < 0.8))
    assert inference.diagnostics["converged"]
    assert abs(inference.diagnostics["log_evidence"] - np.log(density.mean())) < 0.1
    np.testing.assert_allclose(statistics(*inference.draws.T).mean(1), expected, atol=0.04)


def test_simulation_based_calibration():
    """Truths drawn from the prior rank uniformly among posterior draws, and so does their log-likelihood."""
    rng, prior, count = np.random.default_rng(1), space(follow_design=True), 200
    assert abs(prior.root[1, 0]) > 0.3
    truths = np.asarray(at_scores(prior, jnp.float32(prior.root @ rng.normal(size=(3, count))))).T
    observations = [
        seen(stats.multivariate_t(*plain_moments(x, rng.integers(2), seen(0)), DOF).rvs(random_state=rng))
        for x in truths
    ]
    ranks, evaluate = [], jax.jit(log_likelihood)
    for truth, likelihood, inference in zip(truths, *sampled(observations, prior), strict=True):
        points = np.vstack([truth, inference.draws[::8]])
        values = np.column_stack([points, evaluate(likelihood, jnp.float32(points.T))])
        ranks.append(np.mean(values[1:] < values[0], 0) + rng.random() * np.mean(values[1:] == values[0], 0))
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.005


def test_an_unconverged_sample_is_run_longer_and_reported_if_that_fails(monkeypatch):
    sharp, prior = seen([7.0, 4.0, 1.8])._replace(slope=np.ones(3)), space(follow_design=False)
    monkeypatch.setattr(populations, "EFFORTS", ((16, 0, 0),))
    assert not sampled([sharp], prior)[1][0].diagnostics["converged"]
    monkeypatch.setattr(populations, "EFFORTS", ((16, 0, 0), (512, 30, 0)))
    assert sampled([sharp], prior)[1][0].diagnostics["converged"]
