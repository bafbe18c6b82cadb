"""Tuning, the sparse posterior and the draws, each against the exact process."""

import jax
import numpy as np
import pytest

from jaxbass import runtime
from jaxbass.gp import exact, sparse, tuning
from jaxbass.gp.paths import Noises, Paths
from jaxbass.gp.process import choose_kernel, fit_process
from jaxbass.gp.tuning import Rows

RNG = np.random.default_rng(0)
CATEGORICAL, VARIES = np.array([False, False, True]), np.ones(3, bool)
LOGS = np.array([3, -3, 1.5, 0.5, -1, 0, 1, -2])
KERNEL = tuning.kernel_of(LOGS, CATEGORICAL, VARIES)


def points(count):
    return np.column_stack([RNG.random((count, 2)), RNG.integers(0, 3, count)])


def rows_of(count):
    x, weights = points(count), RNG.uniform(0.5, 1.5, count)
    return Rows(
        x, np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * RNG.normal(size=count) / weights**0.5, weights
    )


ROWS, NEW = rows_of(50), points(40)


@pytest.fixture(autouse=True)
def float64():
    with runtime.using():
        yield


@jax.jit
def exact_moments(kernel, rows, x):
    mean, variance = exact.predict(exact.condition(kernel, rows.x, rows.y[:, None], rows.weights), x)
    return mean[:, 0], variance


def test_the_written_out_loss_and_gradient_are_those_of_the_evidence():
    @jax.jit
    def loss(logs):
        values = jax.numpy.exp(logs)
        kernel = KERNEL._replace(level=tuning.LEVEL + values[0], curved=values[0], jaggedness=values[1])
        kernel = kernel._replace(roughness=values[2:5], saturation=values[5:])
        return -exact.log_evidence(
            kernel, ROWS.x, ROWS.y[:, None], ROWS.weights, 1e-9, 50 * tuning.LEAST_NOISE
        )

    def local(logs):
        problem = tuning.kernel_of(logs, CATEGORICAL, VARIES), ROWS.take(slice(None))
        return runtime.in_batches(runtime.compiled(tuning.local), [problem], 1)[0]

    slopes = [(loss(LOGS + step) - loss(LOGS - step)) / 2e-3 for step in 1e-3 * np.eye(len(LOGS))]
    np.testing.assert_allclose(local(LOGS).gradient, slopes, atol=1e-3)
    assert local(LOGS + 1).loss - local(LOGS).loss == pytest.approx(
        float(loss(LOGS + 1) - loss(LOGS)), abs=1e-6
    )


def test_leaving_a_row_out_matches_refitting_without_it():
    residuals, variances = sparse.leave_one_out(sparse.condition(KERNEL, ROWS, 50), ROWS, 8)
    for row in range(8):
        without = ROWS._replace(weights=ROWS.weights * (np.arange(50) != row))
        mean, variance = (float(part[row]) for part in exact_moments(KERNEL, without, ROWS.x[:40]))
        assert residuals[row] == pytest.approx(ROWS.y[row] - mean, abs=1e-5)
        assert variances[row] == pytest.approx(variance + 1 / ROWS.weights[row], rel=1e-4)


def test_draws_have_the_exact_posteriors_mean_and_variance():
    process = fit_process(ROWS, tuning.Tuned(KERNEL, 10.0, np.zeros(50)), 50)._replace(unresolved=0.0)
    noises, rng = Noises(np.full(4001, 0.3), np.zeros(4001)), np.random.default_rng(0)
    paths = Paths.of(process, ROWS, noises, rng)
    draws, (mean, variance) = paths.values(NEW, np.arange(4001)), exact_moments(KERNEL, ROWS, NEW)
    np.testing.assert_allclose(draws.mean(0), mean, atol=1e-5)
    np.testing.assert_allclose(paths.mean().values(NEW)[0], mean, atol=1e-5)
    np.testing.assert_allclose(draws.var(0), 0.3 * variance, rtol=0.13)  # four standard errors


def test_averaging_an_expansion_over_an_input_is_exact():
    process = fit_process(ROWS, tuning.Tuned(KERNEL, 10.0, np.zeros(50)), 50)
    rng = np.random.default_rng(0)
    expansion = Paths.of(process, ROWS, Noises.of(process, 4, rng), rng).expansion(rng)
    nodes, weights = np.array([[0, 0, 0], [0.1, 0.5, 0.7], [0, 1, 2]]), np.tile([0.2, 0.3, 0.5], (3, 1))
    found = expansion.given(np.array([True, False, False]), expansion.input_means(nodes, weights)).values(NEW)
    expected = sum(
        p * q * expansion.values(NEW * [1, 0, 0] + [0, second, third])
        for second, p in zip(nodes[1], weights[1], strict=True)
        for third, q in zip(nodes[2], weights[2], strict=True)
    )
    np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-6)


def test_a_few_centres_use_all_of_many_rows(monkeypatch):
    monkeypatch.setattr("jaxbass.gp.process.STAGES", (32, 48, 64))
    monkeypatch.setattr("jaxbass.gp.process.MOST_ROWS_FOR_MORE_CENTRES", 100)
    monkeypatch.setattr(sparse, "ROWS_A_TILE", 64)
    rows, truth = rows_of(3000), np.sin(4 * NEW[:, 0]) + NEW[:, 1] * NEW[:, 2]
    process, rng = fit_process(rows, choose_kernel(rows, CATEGORICAL), 500), np.random.default_rng(0)
    mean = Paths.of(process, rows, Noises.of(process, 2, rng), rng).mean().values(NEW)[0]
    assert process.centres <= 64
    assert np.sqrt(np.mean((mean - truth) ** 2)) < 0.02  # the centres' own rows would give about 0.07
    assert process.noise == pytest.approx(0.01, rel=0.2)
