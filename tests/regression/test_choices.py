"""What `fit` chooses, and how it judges itself. The problems share test_regression.py's compilations."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import jaxbass
from jaxbass import InputError, runtime
from jaxbass.basics.intervals import crps
from jaxbass.regression.convergence import seed_error
from jaxbass.regression.mixture.held_out import HeldOut, process_share
from jaxbass.regression.mixture.residuals import fit_noise_law
from jaxbass.regression.observations import Distinct, Observations

quick = partial(jaxbass.fit, iterations=4000, chains=2, temperatures=1)
RNG = np.random.default_rng(1)
X, NEW, NOISE, NEW_NOISE = (
    RNG.random((250, 3)),
    RNG.random((1000, 3)),
    *np.split(RNG.normal(size=1250), [250]),
)


def smooth(x):
    return np.sin(4 * x[:, 0] * x[:, 1]) + np.exp(x[:, 2])


def kinked(x):
    return 4 * np.abs(x[:, 0] - 0.4) + 3 * np.maximum(0, x[:, 1] - 0.5) ** 2


def error(surface, truth):
    return np.sqrt(np.mean((surface.predict(NEW).mean(0) - truth(NEW)) ** 2))


def covered(draws, values):
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return (lower <= values) & (values <= upper)


@pytest.fixture(scope="module")
def exact():
    return quick(X, smooth(X))


@pytest.fixture(scope="module")
def noisy():
    return quick(X, smooth(X) + 0.1 * NOISE)


def test_a_smooth_function_gets_the_process_and_a_kinked_one_the_spline(exact):
    assert exact.chosen.loc["y", "gp"] == 1
    assert "100% from a Gaussian process" in repr(exact)
    assert error(exact, smooth) < 3e-4 < 3e-3 < error(quick(X, smooth(X), model="bass"), smooth)
    assert covered(exact.predict(NEW, noise=True), smooth(NEW)).mean() > 0.9
    assert quick(X, kinked(X) + 0.002 * NOISE).chosen.loc["y", "bass"] > 0.9


def test_the_degree_is_inferred_for_each_factor():
    surface = quick(X, kinked(X) + 0.002 * NOISE, model="bass")
    terms = surface.parts[0].terms
    powers = [np.abs(terms.sign[(terms.sign != 0) & (terms.input == i)]).mean() for i in (0, 1)]
    assert powers[0] < 1.5 < 1.7 < powers[1]
    assert error(surface, kinked) < 1e-3


def test_options_of_the_spline_ask_for_the_spline():
    assert quick(X, smooth(X), max_order=3).chosen.loc["y", "bass"] == 1
    with pytest.raises(InputError, match="does not take degree"):
        quick(X, smooth(X), model="gp", degree=2)
    with pytest.raises(InputError, match="no model 'tree'"):
        quick(X, smooth(X), model="tree")


def test_the_process_alone_saves_resumes_and_splits_its_variance(tmp_path):
    surface = jaxbass.fit(X, X[:, 0] + 2 * X[:, 1] * X[:, 2], model="gp", draws=60)
    surface.save(tmp_path / "surface")
    loaded = jaxbass.load(tmp_path / "surface")
    np.testing.assert_array_equal(loaded.predict(NEW, noise=True), surface.predict(NEW, noise=True))
    np.testing.assert_array_equal(loaded.resume(1000).predict(NEW), surface.predict(NEW))
    box = {"bounds": dict.fromkeys(["x1", "x2", "x3"], (0, 1)), "relative": False}
    table, shares = loaded.sobol(**box), loaded.interactions(**box)["share"]
    np.testing.assert_allclose(table[["first", "total"]].T, [[1 / 12] * 3, [1 / 12, 1 / 9, 1 / 9]], atol=3e-4)
    np.testing.assert_allclose(shares[["x1 × x2", "x2 × x3"]], [0, 1 / 36], atol=3e-4)


def test_an_exact_processs_mean_keeps_its_digits_in_float32(exact):
    mean, point = exact.mean_function(), np.array([0.3, 0.6, 0.5])
    np.testing.assert_allclose(jax.jit(jax.vmap(mean))(NEW[:9]), smooth(NEW[:9]), atol=1e-3)
    slopes = [2.4 * np.cos(0.72), 1.2 * np.cos(0.72), np.exp(0.5)]
    np.testing.assert_allclose(jax.jit(jax.grad(mean))(point), slopes, atol=3e-3)
    assert jax.jit(jax.hessian(mean))(point)[2, 2] == pytest.approx(np.exp(0.5), abs=0.03)


def test_a_categorical_input_of_the_process_has_no_order():
    def table(x, levels):
        return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "feed": np.array(levels)[(3 * x[:, 2]).astype(int)]})

    def truth(x):
        return np.sin(3 * x[:, 0]) * np.array([1, -1, 0.5])[(3 * x[:, 2]).astype(int)]

    for levels in (["p", "q", "r"], ["q", "p", "r"]):
        surface = jaxbass.fit(table(X, levels), truth(X), model="gp", draws=12)
        np.testing.assert_allclose(surface.predict(table(NEW, levels)).mean(0), truth(NEW), atol=5e-3)
    effects = surface.main_effects().set_index(["input", "value"])["estimate"]["feed"]
    assert effects["q"] - effects["p"] == pytest.approx(2 * (1 - np.cos(3)) / 3, abs=0.02)


def test_clean_noise_is_left_normal(noisy):
    assert noisy.chosen.loc["y", ["noise", "varies_with"]].tolist() == ["normal", []]
    np.testing.assert_array_equal(
        quick(X, smooth(X) + 0.1 * NOISE, noise="normal").predict(NEW), noisy.predict(NEW)
    )


@pytest.mark.parametrize("outliers", [2 * (-1) ** np.arange(10), 500])
def test_outliers_get_heavy_tails_and_cost_little(noisy, outliers, tmp_path):
    y = smooth(X) + 0.1 * NOISE
    y[:10] += outliers
    quick(X, y).save(tmp_path / "surface")
    surface = jaxbass.load(tmp_path / "surface").resume(640)
    assert surface.chosen.loc["y", "noise"] == "student-t"
    assert error(surface, smooth) < 1.3 * error(noisy, smooth)
    assert covered(surface.predict(NEW), smooth(NEW)).mean() > 0.88
    added = surface.predict(NEW, noise=True) - surface.predict(NEW)
    assert np.median(np.abs(added)) == pytest.approx(0.1 * np.median(np.abs(NOISE)), rel=0.25)
    assert np.mean(np.abs(added) > 0.6) > 0.005


def test_each_output_gets_its_own_varying_noise():
    def sd(x):
        return 0.02 + 0.3 * x[:, 1]

    surface = quick(
        X, pd.DataFrame({"even": kinked(X) + 0.1 * NOISE[::-1], "fan": smooth(X) + sd(X) * NOISE}), chains=6
    )
    assert surface.chosen["varies_with"].to_dict() == {"even": [], "fan": ["x2"]}
    draws = surface.predict(NEW, noise=True)
    inside = covered(draws[..., 1], smooth(NEW) + sd(NEW) * NEW_NOISE)
    quiet, loud = NEW[:, 1] < 0.2, NEW[:, 1] > 0.8
    assert inside[loud].mean() > 0.92
    assert inside[quiet].mean() > 0.87  # here the mean's error, which 50 rows leave uncertain, counts too
    spread = draws.std(0)
    assert spread[loud].mean(0) / spread[quiet].mean(0) == pytest.approx([1, 5], rel=0.35)


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**31), st.sampled_from([None, 3.0]), st.sampled_from([0, 3]))
def test_a_noise_law_is_recovered_from_its_residuals(seed, dof, slope):
    rng = np.random.default_rng(seed)
    x, weights = rng.random((3000, 3)), rng.uniform(0.5, 2, 3000)
    variance = np.exp(slope * x[:, 1])
    residuals = rng.standard_t(dof or 1e9, 3000) * np.sqrt(0.1 + variance / weights)
    law = fit_noise_law(HeldOut(residuals, np.full(3000, 0.1), variance), x, np.zeros(3, int), weights)
    assert law.dof in ([2, 3, 4] if dof else [None])
    assert [effect.variable for effect in law.effects] == [1] * bool(slope)
    assert np.abs(np.log(law.variance * law.relative(x) / variance)).mean() < 0.25


@pytest.mark.parametrize("uncertainty", [0.002, 0.0045, 0.1])
def test_many_rows_do_not_make_constant_noise_vary(uncertainty):
    rng, ones = np.random.default_rng(0), np.ones(50_000)
    held = HeldOut(rng.normal(size=len(ones)), uncertainty * ones, ones)
    law = fit_noise_law(held, rng.random((len(ones), 3)), np.zeros(3, int), ones)
    assert (law.dof, law.effects) == (None, [])


def test_a_processs_intervals_follow_where_it_errs(tmp_path):
    def peak(x):
        return np.exp(-12 * np.linalg.norm(x - 0.3, axis=1) ** 1.5)

    jaxbass.fit(X, peak(X), model="gp", noise="normal").save(tmp_path / "surface")
    surface = jaxbass.load(tmp_path / "surface")
    stationary = replace(surface, choices=[surface.choices[0]._replace(spread=None)])
    ours, plain = (each.predict(NEW, noise=True) for each in (surface, stationary))
    high = peak(NEW) > 0.2
    assert covered(plain, peak(NEW))[high].mean() < 0.8 < 0.88 < covered(ours, peak(NEW))[high].mean()
    assert covered(ours, peak(NEW)).mean() > 0.92
    assert crps(ours, peak(NEW)).mean() < 0.95 * crps(plain, peak(NEW)).mean()
    np.testing.assert_allclose(surface.predict(NEW).mean(0), stationary.predict(NEW).mean(0), atol=1e-9)
    np.testing.assert_allclose(surface.predict(NEW, draws=[5, 2]), surface.predict(NEW)[[5, 2]])
    outside = NEW[:50] * [0, 1, 1] + [1.2, 0, 0]
    assert np.all(surface.predict(outside).std(0) > 0.9 * stationary.predict(outside).std(0))


def test_slight_noise_is_not_taken_for_the_processs_errors():
    surface = jaxbass.fit(X, X[:, 0] + X[:, 1] ** 2 + 1e-4 * NOISE**3, model="gp")
    assert surface.choices[0].spread is None


def test_heavy_tails_reach_predictions_where_the_function_is_uncertain():
    rng, ones = np.random.default_rng(0), np.ones(4000)
    held, x = HeldOut(rng.standard_t(3, 4000), 0.9 * ones, 0.1 * ones), rng.random((4000, 1))
    law = fit_noise_law(held, x, np.zeros(1, int), ones).for_predictions(held, x, ones)
    draws = np.sqrt(0.9) * rng.normal(size=4000) + np.sqrt(law.variance) * rng.standard_t(law.dof, 4000)
    assert covered(draws, held.residuals).mean() == pytest.approx(0.95, abs=0.015)


def test_the_surer_model_leads_unless_the_rows_say_otherwise():
    rng, ones = np.random.default_rng(0), np.ones(200)
    noise, errors = rng.normal(size=200), rng.normal(size=(2, 200))
    sure, unsure = (
        HeldOut(noise + sd * e, sd**2 * ones, ones) for sd, e in zip((0.02, 0.04), errors, strict=True)
    )
    assert process_share(sure, unsure, ones) < 0.2 < 0.8 < process_share(unsure, sure, ones)
    wrong = sure._replace(residuals=noise + 3 * errors[0], noise=10 * ones)
    assert process_share(wrong, unsure, ones) > 0.7


def test_the_share_is_that_of_the_mixture_that_made_the_data():
    rng = np.random.default_rng(0)
    y, ones = rng.normal(size=4000) + 3 * (rng.random(4000) < 0.3), np.ones(4000)
    first, second = HeldOut(y, 0.1 * ones, 0.9 * ones), HeldOut(y - 3, 0.1 * ones, 0.9 * ones)
    assert process_share(first, second, ones) == pytest.approx(0.3, abs=0.03)


def test_copies_of_rows_are_not_taken_for_proof_of_no_noise(noisy):
    twice = quick(X.repeat(2, axis=0), (smooth(X) + 0.1 * NOISE).repeat(2), model="gp")
    assert error(twice, smooth) < 1.3 * error(noisy, smooth)
    counts = Observations(np.array([[0.0], [0], [1], [1]]), np.array([[2.0], [2], [2], [3]]), np.ones(4))
    assert len(Distinct.of(counts).rows) == 4


def test_scores_follow_their_definitions_and_leaving_out_agrees_with_new_rows(noisy):
    observed = smooth(NEW) + 0.1 * NEW_NOISE
    draws, scores = noisy.predict(NEW, noise=True), noisy.score(NEW, observed).loc["y"]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((noisy.predict(NEW).mean(0) - observed) ** 2)))
    assert scores["coverage"] == covered(draws, observed).mean()
    pairs = np.abs(draws[:, None] - draws).mean((0, 1))
    np.testing.assert_allclose(crps(draws, observed), np.abs(draws - observed).mean(0) - pairs / 2)
    assert scores["crps"] == pytest.approx(crps(draws, observed).mean())
    np.testing.assert_allclose(noisy.score().loc["y"], scores, rtol=0.12)
    with pytest.raises(InputError, match="both X and y"):
        noisy.score(NEW)


def test_the_export_has_each_rows_log_likelihood(noisy):
    y, tree = smooth(X) + 0.1 * NOISE, noisy.to_arviz()
    found = tree["log_likelihood"]["y"]
    assert found.dims == ("chain", "draw", "row")
    expected = stats.norm.logpdf(y, noisy.predict(X), noisy.noise_sd[:, None])
    found, spline = found.to_numpy().reshape(expected.shape), ~noisy._ensemble.from_process[:, 0]
    np.testing.assert_allclose(found[spline], expected[spline])
    np.testing.assert_array_equal(tree["observed_data"]["y"], y)


@pytest.mark.parametrize(("sd", "checked"), [(0, 4096), (0.1, 4096), (0.1, 100)])
def test_importance_sampling_finds_a_close_processs_leave_one_out_density(sd, checked, monkeypatch):
    def wavy(x):
        return np.sin(9 * x[:, 0] * x[:, 1]) * np.cos(7 * x[:, 2])

    for module in ("choosing", "ensemble"):
        monkeypatch.setattr(f"jaxbass.regression.mixture.{module}.CHECKED_ROWS", checked)
    weights = 0.5 + X[:, 0]
    surface = jaxbass.fit(X, wavy(X) + sd * NOISE / weights**0.5, weights=weights, model="gp")
    ratios = -surface.to_arviz()["log_likelihood"]["y"].to_numpy().reshape(-1, len(X))
    found = np.log(len(ratios)) - special.logsumexp(ratios, axis=0)
    held, size = surface._ensemble.held_out[0], surface.outputs.loadings[0, 0]
    expected = stats.norm.logpdf(size * held.residuals, 0, size * np.sqrt(held.variances + held.noise))
    assert np.abs(found[surface.fitted.distinct.rows[:checked]] - expected).mean() < 0.03
    assert found.mean() == pytest.approx(expected.mean(), abs=0.15)  # the unchecked rows are like the others


def test_seed_error_is_the_spread_over_seeds():
    fits = [quick(X, smooth(X) + 0.1 * NOISE, model="bass", chains=6, seed=seed) for seed in range(6)]
    ends = np.array([np.quantile(fit.predict(X), [0.025, 0.975], axis=0) for fit in fits])
    spread = np.sqrt(np.mean(ends.var(0, ddof=1) / np.diff(ends.mean(0), axis=0) ** 2))
    with runtime.using():
        stated = [seed_error(fit._ensemble, fit.outputs.loadings) for fit in fits]
    assert np.mean(stated) == pytest.approx(spread, rel=0.3)


def test_a_default_fit_runs_on_within_a_bound_and_a_given_length_is_kept(monkeypatch):
    monkeypatch.setattr("jaxbass.regression.fitting.ITERATIONS", 3200)
    monkeypatch.setattr("jaxbass.regression.fitting.LARGEST_SEED_ERROR", 0.01)
    for iterations, expected in ((None, 12_800), (3200, 3200)):
        assert quick(X, kinked(X) + NOISE, iterations=iterations).fitted.kept_iterations.max() == expected
