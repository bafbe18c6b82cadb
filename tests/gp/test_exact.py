"""The kernel, posterior and evidence against their definitions in plain NumPy and SciPy."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxbass import runtime
from jaxbass.gp import exact
from jaxbass.gp.kernel import Kernel, covariance

seeds = given(st.integers(0, 2**31))
quick = settings(max_examples=10, deadline=None, derandomize=True, database=None)
log_evidence, condition, predict = map(jax.jit, (exact.log_evidence, exact.condition, exact.predict))


def random_case(seed, rows=12):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.random((rows, 2)), rng.integers(0, 3, rows)])
    kernel = Kernel(np.array([False, False, True]), 3.0, rng.random(3), 2.0, 5 * rng.random(3))
    weights = rng.uniform(0.3, 3, rows) * (rng.permutation(rows) > 2)
    return kernel, x, rng.normal(size=(rows, 2)), weights


def plain_covariance(kernel, a, b):
    def one(a, b):
        linear = [*((a[:2] - 0.5) * (b[:2] - 0.5)), (a[2] == b[2]) / 2]
        squared = [*((a[:2] - b[:2]) ** 2), a[2] != b[2]]
        return kernel.level + kernel.slopes @ linear + kernel.curved * np.exp(-kernel.roughness @ squared / 2)

    return np.array([[one(first, second) for second in b] for first in a])


@pytest.mark.parametrize(("kind", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_the_covariance_is_its_definition_in_the_points_precision(kind, tolerance):
    kernel, x, _, _ = random_case(0)
    with runtime.using():
        found = jax.jit(covariance)(kernel, x[:5].astype(kind), x)
    assert found.dtype == kind
    np.testing.assert_allclose(found, plain_covariance(kernel, x[:5], x), rtol=tolerance)


@quick
@seeds
def test_the_evidence_is_likelihood_times_prior_over_posterior_and_ignores_padding(seed):
    kernel, x, y, weights = random_case(seed)
    with runtime.using():
        found = log_evidence(kernel, x, y, weights, 4.0, np.array([0.5, 2]))
    x, y, weights = (part[weights > 0] for part in (x, y, weights))
    rows, scale = plain_covariance(kernel, x, x) + np.diag(1 / weights), np.diag([0.5, 2])
    noise = np.array([[1, 0.3], [0.3, 2]])  # the identity holds at any Σ
    expected = (
        stats.matrix_normal.logpdf(y, rowcov=rows, colcov=noise)
        + stats.invwishart.logpdf(noise, 4, scale)
        - stats.invwishart.logpdf(noise, 4 + len(y), scale + y.T @ np.linalg.solve(rows, y))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@quick
@seeds
def test_the_posterior_is_the_conditional_normal(seed):
    kernel, x, y, weights = random_case(seed)
    new = random_case(seed + 1, rows=5)[1]
    with runtime.using():
        mean, variance = predict(condition(kernel, x, y, weights), new)
    x, y, weights = (part[weights > 0] for part in (x, y, weights))
    cross = plain_covariance(kernel, x, new)
    solved = np.linalg.solve(plain_covariance(kernel, x, x) + np.diag(1 / weights), cross)
    np.testing.assert_allclose(mean, solved.T @ y, atol=1e-10)
    np.testing.assert_allclose(
        variance, np.diag(plain_covariance(kernel, new, new) - cross.T @ solved), atol=1e-10
    )
