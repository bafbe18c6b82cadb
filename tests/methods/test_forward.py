"""The stacked forward model, against plain computations and on tables whose truth is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from jaxbass import InputError, runtime
from jaxbass.basics.progress import silent
from jaxbass.gp import exact
from jaxbass.gp.kernel import Kernel, covariance
from jaxbass.methods.joint import constants
from jaxbass.methods.joint.forward import splines, tuning
from jaxbass.methods.joint.forward.fitting import fit_stacks
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.linear import small_inverses
from jaxbass.methods.joint.forward.members import Regression, SmoothBasis
from jaxbass.methods.joint.forward.noise import HeldOut, fit_noise, normalisers
from jaxbass.methods.joint.forward.table import Table
from jaxbass.methods.joint.forward.weighing import MEMBERS, best_shares

quick = settings(max_examples=10, deadline=None, derandomize=True)


def table(mean, seed=0, count=30, noise=lambda rng, x: rng.normal(size=(len(x), 4))):
    rng = np.random.default_rng(seed)
    x = rng.random((count, 2))
    return Runs(x, mean(x) + noise(rng, x), np.ones(count), np.zeros(2, int), seed)


def stacks(tables, members=MEMBERS[:3]):
    with runtime.using():
        fitted = fit_stacks(tables, members, constants.ITERATIONS, constants.CHAINS, silent)
    return [jax.tree.map(lambda leaf: leaf[0], each.forward) for each in fitted]


def compiled(function, *arguments):
    with runtime.using():
        return jax.device_get(jax.jit(function)(*arguments))


def predicted(stack, x):
    return iter(compiled(type(stack).predict, stack, x))


def widened(scales):
    return jax.tree.map(
        lambda leaf: runtime.pad(leaf, constants.CONDITIONS_STEP) if leaf.ndim else leaf, scales
    )


@quick
@given(st.integers(0, 2**31))
def test_held_out_residuals_are_those_of_refitting_without_each_run(seed):
    rng, precision = np.random.default_rng(seed), np.diag([0.1, 2, 5])
    columns, y, weights = rng.normal(size=(3, 9)), rng.normal(size=(2, 9)), rng.uniform(0.2, 3, 9)
    held_out = compiled(Regression.fit, columns, precision, y, weights).held_out
    for run, column in enumerate(columns.T):
        weighted = columns * weights * (np.arange(9) != run)
        spread = np.linalg.inv(weighted @ columns.T + precision)
        np.testing.assert_allclose(held_out.residuals[:, run], y[:, run] - y @ weighted.T @ spread @ column)
        np.testing.assert_allclose(held_out.variances[run], column @ spread @ column)


@quick
@given(st.integers(0, 2**31), st.lists(st.booleans(), min_size=4, max_size=4).filter(any))
def test_the_shares_are_those_of_constrained_least_squares(seed, allowed):
    rng, allowed = np.random.default_rng(seed), np.array(allowed)
    errors = rng.normal(size=(4, 1)) * rng.normal(size=30) + rng.random((4, 1)) * rng.normal(size=(4, 30))
    # With a last row of ones, the solution is proportional to the one whose shares add up to 1.
    expected = optimize.nnls(np.vstack([errors[allowed].T, np.ones(allowed.sum())]), np.arange(31) == 30)[0]
    found = compiled(best_shares, errors, allowed)
    np.testing.assert_allclose(found[allowed], expected / expected.sum(), atol=1e-6)
    assert not found[~allowed].any()


@quick
@given(st.integers(0, 2**31), st.integers(0, 5))
def test_small_inverses_are_inverses(seed, size):
    roots = np.random.default_rng(seed).normal(size=(7, 5, 8))
    dense = np.arange(5) < size
    matrices = roots @ roots.mT * (np.eye(5, dtype=bool) | (dense & dense[:, None]))
    np.testing.assert_allclose(
        compiled(small_inverses, matrices.T, size).T, np.linalg.inv(matrices), atol=1e-9
    )


def test_with_a_bump_at_every_run_the_process_is_the_exact_one():
    runs = table(lambda x: 3 * np.sin(5 * x[:, :1]), count=12)._replace(levels=np.array([0, 3]))
    runs.x[:, 1] = np.arange(12) % 3
    scales = tuning.Scales(np.log([2.0, 0.5]), np.log(4.0), np.log([30.0, 1.0]))
    # The kernel's linear part is about ½, and the members' about 0: a flat constant makes them the same.
    kernel = Kernel(runs.levels > 0, constants.FLAT_VARIANCE, np.array([2, 0.5]), 4.0, np.array([30, 1.0]))
    padded, tuned = Table.of(runs), tuning.Tuned(widened(scales), widened(scales))
    found = compiled(lambda each: SmoothBasis.of(each, tuned).regressions(each)[-1].held_out, padded)
    with runtime.using():
        given_rest = exact.condition(kernel, runs.x[1:], runs.y[1:], runs.weights[1:])
        mean, variance = exact.predict(given_rest, runs.x[:1])
    np.testing.assert_allclose(found.residuals[:4, 0], runs.y[0] - np.asarray(mean[0]), atol=1e-3)
    np.testing.assert_allclose(found.variances[0], variance[0], rtol=1e-3)


def test_the_tuning_gradient_is_that_of_the_plain_evidence():
    runs = table(lambda x: 3 * np.sin(5 * x[:, :1]), count=10)
    scales = tuning.Scales(np.array([0.3, -1.0]), np.array(0.5), np.array([1.0, 0.2]))

    def plain(scales):
        slopes, curved, roughness = jax.tree.map(jnp.exp, scales)
        kernel = Kernel(runs.levels > 0, constants.FLAT_VARIANCE, slopes, curved, roughness)
        total = covariance(kernel, runs.x, runs.x) + jnp.eye(10)
        scatter = runs.y.T @ jnp.linalg.solve(total, runs.y)
        scatter += constants.TUNING_RIDGE * jnp.diag(jnp.diag(scatter))
        return (4 * jnp.linalg.slogdet(total)[1] + 9 * jnp.linalg.slogdet(scatter)[1]) / 2

    found = compiled(
        lambda wide, padded: jax.grad(tuning._loss)(wide, wide, True, padded, 9),
        widened(scales),
        Table.of(runs),
    )
    expected = compiled(jax.grad(plain), scales)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.ravel(ours)[: theirs.size], np.ravel(theirs), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_runs_with_no_noise_at_all_are_fitted_exactly(seed):
    slopes = 1e4 * np.random.default_rng(seed).normal(size=(2, 4))
    (stack,) = stacks([table(lambda x: (x - 0.5) @ slopes, seed, noise=lambda rng, x: 0)], MEMBERS)
    grid = np.random.default_rng(1).random((20, 2))
    np.testing.assert_allclose(next(predicted(stack, grid)), (grid - 0.5) @ slopes, atol=1)


def test_a_fit_that_breaks_down_is_refused():
    with pytest.raises(InputError, match="cannot be fitted"):
        stacks([table(lambda x: 1e200 * x[:, :1])])


def test_pure_noise_is_not_fitted():
    fitted = stacks([table(lambda x: 0, seed) for seed in range(8)], MEMBERS)
    grid = np.random.default_rng(0).random((200, 2))
    invented = [next(predicted(stack, grid)).var(0).mean() for stack in fitted]
    assert np.mean(invented) < 0.015  # least squares on two conditions would give 2 / 30


def test_a_kink_goes_to_the_spline_and_a_wave_to_the_process():
    def kink(x):
        return 60 * np.maximum(0, x[:, :1] - 0.5) * np.maximum(0, x[:, 1:] - 0.3) + 30 * abs(x[:, :1] - 0.5)

    def wave(x):
        return 20 * np.sin(4 * (x[:, :1] + x[:, 1:]) + np.arange(4))

    kinked, wavy = stacks([table(lambda x: 8 * kink(x), count=60), table(wave, count=60)], MEMBERS)
    assert kinked.shares[MEMBERS.index("bass")] > 0.5
    assert wavy.shares[MEMBERS.index("gp")] > 0.5
    grid = np.random.default_rng(1).uniform(0.1, 0.9, (200, 2))
    mean, factor = predicted(wavy, grid)
    assert np.sqrt(np.mean((mean - wave(grid)) ** 2)) < 1
    assert factor.min() >= 1


def test_noise_that_grows_along_a_condition_is_found():
    def growing(rng, x):
        return 4 ** x[:, :1] * rng.normal(size=(len(x), 4))

    uneven, even = stacks(
        [table(lambda x: 9 * x[:, :1], count=60, noise=growing), table(lambda x: 0, count=60)]
    )
    assert uneven.noise_trend[1] == pytest.approx(np.log(16), abs=1)
    assert not even.noise_trend.any()


def test_noise_along_a_curved_signal_lowers_the_power():
    def curve(x):
        return 30 * np.column_stack([np.sin(k * x[:, 0] + k) / k for k in range(1, 9)])

    def noise(rng, x, slip):
        return curve(x + slip * rng.normal(size=x.shape)) - curve(x) + rng.normal(size=(len(x), 8))

    tables = [table(curve, count=60, noise=lambda rng, x, s=slip: noise(rng, x, s)) for slip in (0, 0.05)]
    plain, slipping = stacks(tables)
    assert slipping.power < 0.7 < plain.power


@pytest.mark.parametrize("dof", [4, 1000])
def test_the_noise_model_recovers_scale_and_tails(dof):
    scale = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 0.1]])
    residuals = stats.multivariate_t(shape=scale, df=dof, seed=0).rvs(1000)
    padded = Table.of(Runs(np.linspace(0, 1, 1000)[:, None], residuals, np.ones(1000), np.zeros(1, int), 0))
    noise, _ = compiled(fit_noise, HeldOut(padded.y, 0 * padded.weights), padded, normalisers(1000, 3))
    np.testing.assert_allclose(noise.covariance[:3, :3], scale, atol=0.25)
    assert noise.dof == pytest.approx(min(dof, constants.DOF_RANGE[1]), rel=0.3)


def test_chains_that_have_not_settled_run_on_and_are_reported(monkeypatch):
    rounds, sample = [], splines.sample
    monkeypatch.setattr(splines, "sample", lambda *given: rounds.append(given[2]) or sample(*given))
    with runtime.using():
        (settled,) = fit_stacks([table(lambda x: 0)], MEMBERS, constants.ITERATIONS, 4, silent)
        (cut_short,) = fit_stacks([table(lambda x: 0)], MEMBERS, 100, 4, silent)
    assert (settled.converged, cut_short.converged) == (True, False)
    assert rounds[2].start == rounds[1].stops[-1]
