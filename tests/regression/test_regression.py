"""`fit` as a user calls it. Most problems have at most 256 rows and 3 or more inputs, and so compile once."""

import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbass
from jaxbass import InputError, runtime
from jaxbass.regression.convergence import rhat_and_ess

quick = partial(jaxbass.fit, iterations=2000, chains=2, temperatures=1)
RNG = np.random.default_rng(0)
X, NEW, NOISE = RNG.random((200, 3)), RNG.random((300, 3)), RNG.normal(size=200)


def truth(x):
    return 4 * np.abs(x[:, 0] - 0.4) + 3 * x[:, 0] * x[:, 1]


Y = truth(X) + 0.1 * NOISE


def error(surface, x, expected):
    return np.sqrt(np.mean((surface.predict(x).mean(0) - expected) ** 2))


def coverage(draws, expected):
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.mean((lower <= expected) & (expected <= upper))


@pytest.fixture(scope="module")
def surface():
    return quick(X, Y)


@pytest.fixture(scope="module")
def spline():
    return quick(X, Y, model="bass")


def test_default_intervals_hold_on_friedmans_function():
    def friedman(x):
        return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]

    rng = np.random.default_rng(0)
    x, new = rng.random((250, 10)), rng.random((1000, 10))
    surface = jaxbass.fit(x, friedman(x) + rng.normal(size=250))
    assert error(surface, new, friedman(new)) < 0.6
    assert coverage(surface.predict(new), friedman(new)) > 0.88
    observed = friedman(new) + rng.normal(size=1000)
    assert coverage(surface.predict(new, noise=True), observed) == pytest.approx(0.95, abs=0.025)
    report = surface.diagnostics
    assert report["converged"]
    assert 1 < report["predictions_rhat"] < report["rhat"] < 3
    assert report["ess"] < report["noise_ess"] <= len(surface.noise_sd)
    assert len(report["swap_rates"]) == 2
    assert all(0.1 < rate < 0.9 for rate in report["swap_rates"])


def test_mixing_tells_chains_apart():
    draws = np.random.default_rng(0).normal(size=(6, 157, 65))  # a default fit's shape, compiled above
    draws[0, :, 1] += 3
    with runtime.using():
        rhat, ess = rhat_and_ess(draws)
    assert rhat[0] < 1.02 < 1.3 < rhat[1]
    assert ess[0] > 250 > 30 > ess[1]
    assert not quick(X, Y, iterations=100).diagnostics["converged"]


def test_the_seed_alone_decides(surface):
    np.testing.assert_array_equal(quick(X, Y).predict(NEW), surface.predict(NEW))
    assert not np.allclose(quick(X, Y, seed=1).predict(NEW), surface.predict(NEW))
    first, again, other = (surface.predict(NEW, noise=True, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(("shift", "factor"), [(1e8, 1), (0, 1e-8), (0, 1e200), (-3e-200, 1e-200)])
def test_shifting_or_scaling_y_changes_only_the_units(surface, shift, factor):
    moved = quick(X, Y * factor + shift)
    values = (moved.predict(NEW, noise=True) - shift) / factor
    np.testing.assert_allclose(values, surface.predict(NEW, noise=True), atol=1e-5)
    np.testing.assert_allclose(moved.noise_sd / factor, surface.noise_sd, atol=1e-6)
    pd.testing.assert_frame_equal(moved.sobol(), surface.sobol(), atol=1e-5)


def test_forms_of_the_same_data_give_the_same_draws(surface):
    expected = surface.predict(NEW)
    np.testing.assert_array_equal(quick(X.tolist(), Y[:, None]).predict(NEW), expected)
    np.testing.assert_allclose(quick(X, Y, weights=np.full(200, 1e-9)).predict(NEW), expected, atol=1e-8)
    extra = quick(np.vstack([X, [9, 9, 9]]), [*Y, 1e6], weights=[1] * 200 + [0])
    np.testing.assert_array_equal(extra.predict(NEW), expected)

    constant = quick(np.insert(X, 0, 7, axis=1), Y)
    np.testing.assert_allclose(constant.predict(np.insert(NEW, 0, 8, axis=1)), expected, atol=1e-8)
    assert constant.sobol().loc["x1", "total"] == 0

    named = quick(pd.DataFrame(X, columns=["a", "b", "c"]), pd.Series(Y, name="height"))
    reordered = pd.DataFrame(NEW, columns=["a", "b", "c"]).assign(note="unused")[["c", "note", "a", "b"]]
    np.testing.assert_array_equal(named.predict(reordered), expected)
    for point in (NEW[0], reordered.iloc[0], dict(reordered.iloc[0])):
        np.testing.assert_allclose(named.predict(point), expected[:, :1])


@pytest.mark.parametrize("kind", [np.float32, np.int64, np.int8])
def test_narrow_and_integer_inputs(kind):
    x = np.round(250 * X - 125)
    np.testing.assert_array_equal(quick(x.astype(kind), Y).predict(x.astype(kind)), quick(x, Y).predict(x))


def test_one_input_flat_or_as_a_column():
    x, y = X[:, 0], np.abs(X[:, 0] - 0.5)
    flat = quick(x, y)
    np.testing.assert_array_equal(flat.predict(x), quick(x[:, None], y).predict(x[:, None]))
    assert error(flat, NEW[:, 0], np.abs(NEW[:, 0] - 0.5)) < 0.003
    assert flat.sobol().loc["x1", "first"] == pytest.approx(1)
    assert flat.interactions().empty


def test_three_distinct_values_repeated():
    x = np.repeat([0, 1, 2], 50)
    y = np.array([0, 3, 1])[x] + 0.3 * NOISE[:150]
    draws = quick(x, y).predict([0, 1, 2])
    np.testing.assert_allclose(draws.mean(0), y.reshape(3, 50).mean(1), atol=0.03)
    np.testing.assert_allclose(draws.std(0), 0.3 / np.sqrt(50), rtol=0.3)


def test_a_function_that_needs_over_a_hundred_terms(monkeypatch):
    monkeypatch.setattr("jaxbass.spline.sampler.FIRST_SLOTS", 128)  # each smaller size would be compiled too
    x = np.linspace(0, 1, 256)
    y = np.interp(x, np.linspace(0, 1, 111), np.arange(111) % 2)
    # The prior is told to expect them: with so few rows a wiggle, noise is otherwise the better story.
    prior = {"count_shape": 1e6, "count_rate": 1e6 / 3000, "max_terms": 125, "min_support": 1}
    surface = quick(x, y, chains=1, iterations=12_000, prior=prior)
    assert surface.term_counts.min() > 100
    assert error(surface, x, y) < 0.4 * y.std()  # 0.21 to 0.33 over twelve seeds


@pytest.mark.parametrize(("rows", "inputs"), [(2, 3), (5, 3), (10, 3), (12, 16)])
def test_few_rows_give_wide_but_sane_answers(rows, inputs):
    rng = np.random.default_rng(rows)
    x, new = rng.random((rows, inputs)), rng.random((200, inputs))
    draws = quick(x, 3 * x[:, 0] + 0.1 * rng.normal(size=rows), iterations=6000).predict(new, noise=True)
    assert np.isfinite(draws).all()
    assert coverage(draws, 3 * new[:, 0]) > 0.8
    assert np.mean(np.abs(np.median(draws, axis=0) - 3 * new[:, 0])) < (1.5 if rows < 10 else 0.2)


def test_constant_noise_free_and_pure_noise_outputs():
    constant = quick(X, np.full(200, 0.1))
    assert np.all(constant.predict(NEW, noise=True) == 0.1)
    assert not constant.sobol().to_numpy().any()

    exact = quick(X, X @ [1, -2, 0])
    assert error(exact, NEW, NEW @ [1, -2, 0]) < 1e-4

    for x in (X, np.ones((200, 1))):
        noise = quick(x, NOISE)
        assert error(noise, x, 0) < 0.15
        assert noise.noise_sd.mean() == pytest.approx(NOISE.std(), rel=0.05)


def test_outside_the_training_range_a_spline_goes_on_and_any_surface_grows_less_sure(spline, surface):
    points, expected = [[0.8, 0.5, 0.5], [1.5, 0.5, 0.5]], 4 * 1.1 + 3 * 0.75
    assert spline.predict(points)[:, 1].mean() == pytest.approx(expected, abs=0.4)
    for draws in (spline.predict(points), surface.predict(points)):
        assert draws[:, 1].std() > 2 * draws[:, 0].std()
        assert coverage(draws[:, 1], expected)


def test_weights_are_precisions():
    sd = np.where(np.arange(200) % 2, 2.0, 0.05)
    weighted = quick(X, truth(X) + sd * NOISE, weights=sd**-2)
    assert (
        error(weighted, NEW, truth(NEW))
        < 0.04
        < 0.2
        < error(quick(X, truth(X) + sd * NOISE, noise="normal"), NEW, truth(NEW))
    )
    for each in (0.05, 2.0):
        noise = weighted.predict(NEW, noise=True, weights=each**-2) - weighted.predict(NEW)
        assert noise.std() == pytest.approx(each, rel=0.15)


def test_order_and_prior_options():
    additive = quick(X, Y, prior={"orders": [1, 0, 0], "max_terms": 2})
    assert additive.term_counts.max() == 2
    assert additive.interactions().empty
    assert quick(X, Y, prior={"noise_dof": 1e6, "noise_scale": 1e6}).noise_sd == pytest.approx(
        Y.std(), rel=0.01
    )
    assert error(quick(X, X.prod(1)), NEW, NEW.prod(1)) < 0.003


def test_categorical_inputs_at_degree_two():
    def table(x):
        return pd.DataFrame({"x": x[:, 0], "feed": np.array(["a", "b", "c"])[(3 * x[:, 1]).astype(int)]})

    def curved(rows):
        return rows["x"] ** 2 * (rows["feed"] == "b") + (rows["feed"] == "c")

    surface = quick(table(X), curved(table(X)) + 0.01 * NOISE, degree=2, max_order=2)
    new = table(NEW).astype({"feed": pd.CategoricalDtype(["c", "a", "b"])})
    assert error(surface, new, curved(new)) < 0.005
    with pytest.raises(InputError, match="no 'feed' level 'd'"):
        surface.predict({"x": 0.5, "feed": "d"})
    # Var E[y | feed] = 14/81, and E Var[y | feed] = 4/135.
    assert surface.sobol(relative=False).loc["feed", "first"] == pytest.approx(14 / 81, rel=0.03)
    assert surface.sobol(relative=False).loc["x", "total"] == pytest.approx(4 / 135, rel=0.05)
    assert surface.sobol(prior={"feed": {"b": 1}}).loc["x", "first"] == pytest.approx(1)
    effects = surface.main_effects().set_index(["input", "value"])["estimate"]["feed"]
    assert effects.to_dict() == pytest.approx({"a": -4 / 9, "b": -1 / 9, "c": 5 / 9}, abs=0.01)
    codes = np.column_stack([X[:, 0], (3 * X[:, 1]).astype(int)])
    coded = quick(codes, curved(table(X)) + 0.01 * NOISE, degree=2, categorical=[1])
    np.testing.assert_array_equal(coded.predict(codes), surface.predict(table(X)))


def test_a_saved_surface_predicts_the_same_and_goes_on_as_one_long_run(tmp_path):
    short = quick(X, Y, iterations=1600, warmup=960, draws=20)
    short.save(tmp_path / "surface")
    loaded = jaxbass.load(tmp_path / "surface")
    np.testing.assert_array_equal(loaded.predict(NEW, noise=True), short.predict(NEW, noise=True))
    long = quick(X, Y, iterations=2240, warmup=960, draws=20)
    np.testing.assert_allclose(loaded.resume(640).predict(NEW), long.predict(NEW), atol=1e-8)
    assert quick(X, Y).resume(6000).sampling.kept_iterations.min() > 4000


def test_draws_can_be_chosen_and_summarised(surface, monkeypatch):
    every = surface.predict(NEW)
    np.testing.assert_array_equal(surface.predict(NEW, draws=[5, -1, 0]), every[[5, -1, 0]])
    np.testing.assert_array_equal(surface.predict(NEW, draws=2), every[[0, len(every) // 2]])
    monkeypatch.setattr("jaxbass.regression.assessment.VALUES_AT_ONCE", 5000)
    table = surface.summary(NEW, level=0.5)
    np.testing.assert_allclose(table["estimate"], every.mean(0))
    inside = (every >= table["lower"].to_numpy() - 1e-12) & (every <= table["upper"].to_numpy() + 1e-12)
    np.testing.assert_allclose(inside.mean(0), 0.5, atol=0.02)


@pytest.mark.parametrize("model", ["auto", "bass"])
def test_the_mean_function_jits_and_differentiates(model):
    surface = quick(10 * X + 5, Y, model=model)
    mean, new = surface.mean_function(), 10 * NEW + 5
    np.testing.assert_allclose(jax.jit(mean)(new), surface.predict(new).mean(0), atol=1e-4)
    slope = jax.jit(jax.grad(mean))(np.array([13.0, 10, 10]))
    above, below = (surface.predict(step * np.eye(3) + [13, 10, 10]).mean(0) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(slope, (above - below) / 2e-5, atol=1e-4)
    if model == "bass":  # a process that allows for this function's kink has a rough mean
        np.testing.assert_allclose(slope, [0.55, 0.24, 0], atol=0.03)
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(jax.vmap(mean))(new), surface.predict(new).mean(0), atol=1e-10)


def test_export_has_chains_then_draws():
    posterior = quick(X, Y, model="bass").to_arviz(NEW[:4])["posterior"]
    assert posterior["mean"].dims == ("chain", "draw", "point")
    # On a GPU a chain rounds differently alone and in a stack.
    np.testing.assert_allclose(
        posterior["mean"][0], quick(X, Y, model="bass", chains=1).predict(NEW[:4]), atol=1e-8
    )


def test_sobol_indices_of_ishigamis_function():
    x = np.pi * (2 * stats.qmc.Sobol(3, seed=0).random(256) - 1)
    y = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
    surface = quick(x, y, iterations=8000, draws=40)
    table = surface.sobol()
    np.testing.assert_allclose(table["first"], [0.3139, 0.4424, 0], atol=0.03)
    np.testing.assert_allclose(table["total"], [0.5576, 0.4424, 0.2437], atol=0.03)
    assert surface.interactions().loc["x1 × x3", "share"] == pytest.approx(0.2437, abs=0.03)
    assert np.all((table["total_lower"] < table["total"]) & (table["total"] < table["total_upper"]))


@pytest.mark.parametrize(("model", "error"), [("bass", 1e-6), ("gp", 2e-3)])
def test_sobol_indices_agree_with_monte_carlo_on_the_fitted_surface(model, error):
    surface = quick(X, Y, model=model)
    spread = [stats.uniform(0.2, 0.7), stats.norm(0.5, 0.15), stats.uniform(0, 1)]
    options = {"bounds": {"x1": (0.2, 0.9), "x3": (0, 1)}, "prior": {"x2": spread[1]}, "draws": [3]}
    drawn = stats.sobol_indices(func=lambda x: surface.predict(x.T, draws=[3]), n=2**14, dists=spread)
    table = surface.sobol(each_draw=True, **options).loc[0]
    np.testing.assert_allclose(table["first"], drawn.first_order, atol=0.005)
    np.testing.assert_allclose(table["total"], drawn.total_order, atol=0.005)
    assert table["first"].sum() + surface.interactions(**options)["share"].sum() == pytest.approx(
        1, abs=error
    )
    grouped = surface.sobol(groups={"both": ["x1", "x2"]}, **options)
    assert grouped.loc["both", "first"] == pytest.approx(1 - table.loc["x3", "total"], abs=error)


def curves(x):
    grid = np.linspace(0, 1, 30)
    return 3 * x[:, :1] * np.sin(3 * grid) + np.abs(x[:, 1:2] - 0.5) * grid**2


@pytest.mark.parametrize("options", [{}, {"shared": True}, {"components": 0.98, "scale": False}, "basis"])
def test_curves_as_outputs(options):
    grid, rng = np.linspace(0, 1, 30), np.random.default_rng(1)
    options = {"basis": np.column_stack([np.sin(3 * grid), grid**2])} if options == "basis" else options
    surface = quick(X, curves(X) + 0.1 * rng.normal(size=(200, 30)), **options)
    assert 2 <= len(surface.outputs.loadings) < 12
    assert error(surface, NEW, curves(NEW)) < 0.025
    observed = curves(NEW) + 0.1 * rng.normal(size=(300, 30))
    assert coverage(surface.predict(NEW, noise=True), observed) == pytest.approx(0.94, abs=0.025)
    assert coverage(surface.predict(NEW, noise=True, dropped=False), observed) < 0.85
    np.testing.assert_allclose(surface.noise_sd.mean(0), 0.1, rtol=0.2)


def test_outputs_in_unlike_units_are_all_fitted_and_told_apart():
    def outputs(x):
        return pd.DataFrame({"large": 1e6 * x[:, 0], "small": 1e-6 * (x[:, 1] + 2 * x[:, 2]), "fixed": 2.0})

    surface = quick(X, outputs(X))
    np.testing.assert_allclose(
        surface.predict(NEW).mean(0) / [1e6, 1e-6, 1], outputs(NEW) / [1e6, 1e-6, 1], atol=0.01
    )
    first = surface.sobol(by_output=True)["first"].unstack()
    np.testing.assert_allclose(
        first.loc[["large", "small", "fixed"]], [[1, 0, 0], [0, 0.2, 0.8], [0, 0, 0]], atol=0.02
    )
    assert surface.sobol().loc["x1", "first"] == pytest.approx(1, abs=0.01)
    assert surface.summary(NEW[:2]).loc[(1, "fixed"), "upper"] == 2


@pytest.mark.parametrize("options", [{}, {"components": 3}, {"shared": True}])
def test_each_output_keeps_its_own_noise_and_their_correlation(options):
    noise = np.column_stack([0.01 * NOISE[::-1], 0.5 * NOISE, 0.2 * (np.roll(NOISE, 1) - NOISE)])
    surface = quick(X, X[:, :1] * [1, 2, 1] + X[:, 1:2] * [0, 1, -1] + noise, **options)
    added = (surface.predict(NEW, noise=True) - surface.predict(NEW)).reshape(-1, 3)
    np.testing.assert_allclose(added.std(0), noise.std(0), rtol=0.1, atol=0.03)
    assert np.corrcoef(added.T)[1, 2] == pytest.approx(np.corrcoef(noise.T)[1, 2], abs=0.05)


def with_cell(values, cell):
    values = np.array(values, type(cell) if isinstance(cell, float) else object)
    values.flat[4] = cell
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": with_cell(X, np.nan)}, "Input 'x2' is NaN.*row 1"),
        ({"X": with_cell(X, "n/a")}, "Input 'x2' .*'n/a'"),
        ({"X": np.ma.masked_greater(X, 0.9)}, "is NaN"),
        ({"y": with_cell(Y, np.inf)}, "Output 'y' is NaN, infinite.*row 4"),
        ({"y": Y[1:]}, "200 rows, but y has 199"),
        ({"X": X[:1], "y": Y[:1]}, "at least 2 rows"),
        ({"X": X[..., None]}, r"\[row, column\]"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, "different order"),
        ({"X": pd.DataFrame({"feed": ["a", None] * 100})}, "'feed' has no level in row 1"),
        ({"categorical": ["x1"]}, "200 levels; the limit is 30"),
        ({"categorical": ["x9"]}, "no input 'x9'"),
        ({"weights": with_cell(np.ones(200), -1.0)}, "negative, as in row 4"),
        ({"weights": [1, 2]}, "one for each"),
        ({"degree": 0}, "degree"),
        ({"chains": 1.5}, "chains"),
        ({"chains": True}, "chains"),
        ({"warmup": 2000}, "warmup"),
        ({"temperatures": [1, 0.5]}, "start at 1 and rise"),
        ({"prior": {"max_term": 3}}, "Did you mean 'max_terms'"),
        ({"prior": {"edge": 1}}, "edge"),
        ({"components": 0}, "components"),
        ({"y": X, "basis": np.ones((3, 2))}, "linearly dependent"),
        ({"y": X, "basis": np.eye(2)}, "a row for each of the 3 outputs"),
        ({"X": X[:4], "y": X[:4], "shared": True}, "two rows for each component"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        quick(**{"X": X, "y": Y, **changes})


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (NEW[:, :2], "2 columns, but there are 3 inputs"),
        ({"x1": 0, "x3": 1}, "'x2'"),
        ([0, np.inf, 0], "'x2'"),
    ],
)
def test_bad_points_are_named(surface, points, message):
    with pytest.raises(InputError, match=message):
        surface.predict(points)


def test_fit_loads_no_heavy_library():
    code = "import sys, jaxbass; jaxbass.fit; print({'blackjax', 'matplotlib', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
