"""Replicates and likelihood ratios on arrays, against the exact answers of a normal model."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats

from jaxbass import runtime
from jaxbass.inverse import replicates
from jaxbass.inverse.evidence import Explored, log_ratios_of_pairs
from jaxbass.inverse.student import StudentMixture

NEARLY_NORMAL = [1e6]


class Line(NamedTuple):
    slopes: Any
    covariance: Any
    unsure: Any

    def predict(self, x):
        return x * self.slopes, 1 + self.unsure * jnp.square(x[:, 0])


def likelihood(line, values, added):
    found = StudentMixture.of(line, values, np.ones(len(values)), line.covariance, added, NEARLY_NORMAL)
    return runtime.single_precision(found)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(seed=st.integers(0, 1000), count=st.integers(1, 4), shared=st.floats(0, 0.99))
def test_combined_replicates_match_their_joint_normal_density(seed, count, shared):
    rng, x = np.random.default_rng(seed), np.linspace(-1, 1, 5)
    own, *added = stats.wishart(6, np.eye(3) / 6).rvs(count + 1, rng)
    line, values = Line(rng.normal(size=(1, 3)), own[None], np.ones(1)), rng.normal(size=(count, 3))
    together = replicates.combined(
        [likelihood(line, *each) for each in zip(values, added, strict=True)], shared
    )
    apart = linalg.block_diag(*((1 - shared) * own + each for each in added))
    exact = [
        stats.multivariate_normal.logpdf(
            (values - at * line.slopes).ravel(), cov=apart + np.tile((at**2 + shared) * own, (count, count))
        )
        for at in x
    ]
    np.testing.assert_allclose(np.diff(together.at(x[None])[0]), np.diff(exact), atol=0.01)


def test_samples_that_agree_too_well_are_found_to_share_their_noise():
    rng, line = np.random.default_rng(0), Line(np.ones((1, 40)), np.eye(40)[None], np.zeros(1))

    def shared(sd):
        samples = [likelihood(line, sd * rng.normal(size=40), np.zeros((40, 40))) for _ in range(5)]
        return replicates.shared_noise(samples)

    assert shared(1) == replicates.LEAST_SHARED
    assert shared(0.3) == pytest.approx(1 - 0.3**2, abs=0.03)


def test_the_ratio_for_one_recipe_matches_the_normal_model():
    rng, variance, values = np.random.default_rng(0), 0.04, [0.5, 0.6, 1.4]
    line, alone = Line(np.ones((1, 1)), np.full((1, 1, 1), variance), np.zeros(1)), 1 + variance
    samples = [
        Explored(
            likelihood(line, np.array([y]), np.zeros((1, 1))),
            rng.normal(y / alone, np.sqrt(variance / alone), (1, 2048)),
            stats.norm.logpdf(y, scale=np.sqrt(alone)),
            True,
        )
        for y in values
    ]
    with runtime.using():
        found = log_ratios_of_pairs(samples)
    assert len(found) == 3
    for (i, j), ratio in found.items():
        one = stats.multivariate_normal.logpdf([values[i], values[j]], cov=1 + variance * np.eye(2))
        assert ratio == pytest.approx(one - samples[i].log_evidence - samples[j].log_evidence, abs=0.2)
