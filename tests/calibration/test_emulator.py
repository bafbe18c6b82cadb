"""Training and calibrating as a user would, on a study whose truth is plain."""

import zipfile
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbass
from jaxbass import InputError

CONDITIONS = ["feed", "shift", "widen", "inert"]
FEATURES = ["size", "f1", "f2", "f3"]
TRUTH = {"feed": "solid", "shift": 13.0, "widen": 0.7, "inert": 0.5}


def particles(rng, count, feed, shift, widen, inert, run_sd=0.05):
    hidden = rng.normal(size=(count, 4)) * [1, 1, np.exp(widen - 0.5), 1]
    hidden += [0, (shift - 15) / 5, 0, feed == "solid"] + run_sd * rng.normal(size=4)
    size, f1, f2, f3 = hidden.T
    return pd.DataFrame({"size": np.exp(size), "f1": f1 + 1.5 * size, "f2": f2 + 0.5 * f1, "f3": 10 + f3})


@pytest.fixture(scope="module")
def table():
    rng, runs = np.random.default_rng(0), []
    for run in range(48):
        made = dict(
            zip(
                CONDITIONS, [["solid", "solution"][run % 2], rng.uniform(10, 20), *rng.random(2)], strict=True
            )
        )
        runs.append(particles(rng, 400, **made).assign(run=f"r{run}", **made))
    return pd.concat(runs, ignore_index=True)


@pytest.fixture(scope="module")
def study(table):
    return jaxbass.Study(table, conditions=CONDITIONS, features=FEATURES)


@pytest.fixture(scope="module")
def joint(study):
    return jaxbass.train(study)


@pytest.fixture(scope="module")
def particle(study):
    return jaxbass.train(study, "particle", iterations=2000)


@pytest.fixture(params=["joint", "particle"])
def emulator(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def sample():
    return particles(np.random.default_rng(1), 400, **TRUTH, run_sd=0)


def width(posterior, name="shift"):
    return posterior.summary().loc[name, "upper"] - posterior.summary().loc[name, "lower"]


def covers(posterior, name):
    return posterior.summary().loc[name, "lower"] < TRUTH[name] < posterior.summary().loc[name, "upper"]


def test_joint_tells_what_can_be_told_and_says_what_cannot(joint, sample):
    posterior = joint.calibrate(sample)
    assert all(covers(posterior, name) for name in ("shift", "widen", "inert"))
    assert width(posterior) < 3
    assert width(posterior, "widen") < 0.4
    assert posterior.probabilities["feed", "solid"] > 0.99
    assert posterior.information["learned"].to_dict() == {
        "feed": True,
        "shift": True,
        "widen": True,
        "inert": False,
    }
    assert posterior.diagnostics["converged"]
    assert posterior.diagnostics["resembles_study"]


def test_intervals_narrow_as_particles_are_added(joint, sample):
    posteriors = [joint.calibrate(sample[:count]) for count in (1, 5, 50, 400)]
    assert np.all(np.diff([width(each) for each in posteriors]) < 0)
    assert not posteriors[0].information.loc["widen", "learned"]


def test_particle_gives_each_particle_its_draws_mode_and_diagnostics(particle, sample):
    posterior = particle.calibrate(sample[:150])
    assert posterior.particle_draws.shape == (150, 100, 4)
    np.testing.assert_allclose(
        posterior.particle_draws[..., 1].mean(), posterior.summary().loc["shift", "estimate"]
    )
    evidence = (sample.f1 - 1.5 * np.log(sample["size"]))[:150]
    assert np.corrcoef(posterior.particle_draws[..., 1].mean(1), evidence)[0, 1] > 0.5
    assert np.corrcoef(posterior.particle_modes["shift"], evidence)[0, 1] > 0.3
    assert posterior.particle_diagnostics["ess"].median() > 20
    assert posterior.diagnostics["converged"]


def test_a_saved_emulator_and_posterior_load_whole_and_a_seed_repeats(emulator, study, sample, tmp_path):
    emulator.save(tmp_path / "model")
    assert all(name.endswith((".json", ".npy")) for name in zipfile.ZipFile(tmp_path / "model").namelist())
    loaded, posterior = jaxbass.load(tmp_path / "model"), emulator.calibrate(sample[:150])
    pd.testing.assert_frame_equal(loaded.predict(study.design), emulator.predict(study.design))
    pd.testing.assert_frame_equal(loaded.calibrate(sample[:150]).draws, posterior.draws)
    assert not loaded.calibrate(sample[:150], seed=1).draws.equals(posterior.draws)
    posterior.save(tmp_path / "posterior")
    again = jaxbass.load(tmp_path / "posterior")
    pd.testing.assert_frame_equal(again.draws, posterior.draws)
    np.testing.assert_equal(again.particle_draws, posterior.particle_draws)
    assert again.diagnostics == posterior.diagnostics


def test_the_same_seed_trains_the_same_emulator(joint, study):
    pd.testing.assert_frame_equal(jaxbass.train(study).predict(study.design), joint.predict(study.design))


def test_predict_and_sobol_recover_the_forward_direction(emulator):
    found = emulator.predict(TRUTH).iloc[0]
    np.testing.assert_allclose(found[["f1", "f2", "f3"]], [-0.4, -0.2, 11], atol=0.25)
    total = emulator.sobol()["total"]
    assert min(total["feed"], total["shift"]) > 3 * total["inert"]


def test_a_sample_with_other_correlations_is_flagged(emulator, sample):
    rng = np.random.default_rng(2)
    permuted = sample[:150].apply(lambda column: rng.permutation(column.to_numpy()))
    assert not emulator.calibrate(permuted).diagnostics["resembles_study"]
    assert emulator.calibrate(sample[:150]).diagnostics["resembles_study"]


def test_a_sample_that_no_conditions_explain_is_flagged(joint, sample):
    assert not joint.calibrate(sample.assign(f2=sample.f2 + 1)).diagnostics["resembles_study"]


def test_what_the_analyst_knows_goes_in(joint, sample):
    stated = {"inert": stats.norm(0.3, 0.05), "feed": {"SOLUTION": 1}}
    posterior = joint.calibrate(sample, bounds={"widen": (0.1, 0.2)}, prior=stated)
    assert posterior.draws["widen"].between(0.1 - 1e-6, 0.2 + 1e-6).all()
    np.testing.assert_allclose(posterior.draws["inert"].agg(["mean", "std"]), [0.3, 0.05], atol=0.01)
    assert (posterior.draws["feed"] == "solution").all()
    assert width(joint.calibrate(sample, error={"f1": 0.5, "f2": 0.5})) > 1.5 * width(joint.calibrate(sample))


def test_known_conditions_are_used_and_not_inferred(joint, sample):
    right, wrong = (joint.calibrate(sample, known={" Feed": feed}) for feed in ("SOLID", "solution"))
    assert list(right.draws) == CONDITIONS[1:]
    assert right.known == {"feed": "solid"}
    assert right.diagnostics["resembles_study"]
    assert not wrong.diagnostics["resembles_study"]


def test_wild_particles_are_left_out_and_counted(joint, sample):
    wild = pd.concat([sample, sample[:4].assign(f1=40.0, f2=-30.0)])
    posterior = joint.calibrate(wild)
    assert abs(posterior.summary() - joint.calibrate(sample).summary()).loc["widen", "estimate"] < 0.02
    assert any("wild" in note for note in posterior.diagnostics["notes"])


def test_conditioning_on_size_judges_a_sieved_sample_rightly(joint, study):
    whole = particles(np.random.default_rng(3), 2000, **TRUTH, run_sd=0)
    sieved = whole[whole["size"] > whole["size"].median()]
    posterior = jaxbass.train(study, size="size").calibrate(sieved)
    assert covers(posterior, "shift")
    assert covers(posterior, "widen")
    assert width(posterior) < 4
    assert posterior.diagnostics["resembles_study"]
    assert not joint.calibrate(sieved).diagnostics["resembles_study"]


class GaussianProcess(NamedTuple):
    """A user's own model, which happens to have the name of one of ours."""

    slopes: Any
    covariance: Any
    dof: Any

    def predict(self, x):
        return self.slopes[0] + x @ self.slopes[1:], jnp.ones(len(x))


def fit_plane(runs):
    design = np.column_stack([np.ones(len(runs.x)), runs.x])
    slopes = np.linalg.lstsq(design, runs.y)[0]
    return GaussianProcess(slopes, np.cov((runs.y - design @ slopes).T), 20)


@pytest.mark.parametrize("forward", ["linear", "gp", fit_plane])
def test_other_forward_models_calibrate_alike(study, sample, forward, tmp_path):
    emulator = jaxbass.train(study, forward=forward)
    posterior = emulator.calibrate(sample)
    assert covers(posterior, "shift")
    assert width(posterior) < 3
    if callable(forward):
        with pytest.raises(InputError, match="GaussianProcess cannot be saved"):
            emulator.save(tmp_path / "model")
        assert not list(tmp_path.iterdir())
    else:
        emulator.save(tmp_path / "model")
        assert jaxbass.load(tmp_path / "model").predict(TRUTH).equals(emulator.predict(TRUTH))


def test_too_few_runs_are_refused(study):
    with pytest.raises(InputError, match="Too few runs: there are 4"):
        jaxbass.train(study.subset(study.design.index[:4]))


def test_spectra_with_more_points_than_runs():
    rng, grid = np.random.default_rng(4), np.linspace(0, 1, 120)
    amounts = rng.random((41, 3))
    peaks = np.exp(-(((grid - np.array([[0.3], [0.45], [0.7]])) / 0.15) ** 2))
    table = pd.DataFrame(amounts @ peaks + 0.02 * rng.normal(size=(41, 120))).add_prefix("nm")
    table = table.assign(run=range(41), a=amounts[:, 0], b=amounts[:, 1])
    emulator = jaxbass.train(jaxbass.Study(table[1:], conditions=["a", "b"]))
    np.testing.assert_allclose(emulator.calibrate(table[:1]).summary()["estimate"], amounts[0, :2], atol=0.04)
    spiked = table[:1].assign(nm100=table.nm100[0] + 0.5)
    assert not emulator.calibrate(spiked).diagnostics["resembles_study"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": {"shfit": 1}}, "Did you mean 'shift'"),
        ({"known": {"feed": "gas"}}, "level 'gas'"),
        ({"known": {"shift": "high"}}, "finite number"),
        ({"known": TRUTH}, "none is left"),
        ({"known": ["feed"]}, "must be a dict"),
        ({"bounds": {"shift": (2, 1)}}, "low below high"),
        ({"bounds": {"feed": (0, 1)}}, "categorical"),
        ({"known": {"shift": 12}, "bounds": {"shift": (1, 2)}}, "given as known"),
        ({"prior": {"shift": (1, 2)}}, "SciPy distribution"),
        ({"prior": {"shift": stats.uniform(0, 1)}, "bounds": {"shift": (2, 3)}}, "mass within its bounds"),
        ({"prior": {"feed": {"solid": -1}}}, "0 or more"),
        ({"prior": {"feed": {"solid": 70}}}, "less than nothing for solution"),
        ({"error": {"f1": -1}}, "must be an SD"),
        ({"error": np.ones(4)}, "must be an SD"),
        ({"prior": {"shift": stats.gamma}}, "SciPy distribution"),
        ({"steps": 500}, "option of method particle"),
        ({"seed": -1}, "seed"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_calibration_options_are_named(joint, sample, options, message):
    with pytest.raises(InputError, match=message):
        joint.calibrate(sample, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "jiont"}, "Did you mean 'joint'"),
        ({"components": 0}, "components"),
        ({"size": "area"}, "no feature 'area'"),
        ({"method": "particle", "size": "size"}, "option of method joint"),
        ({"forward": lambda runs: 3}, "NamedTuple"),
        ({"forward": lambda runs: []}, "NamedTuple"),
        ({"forward": lambda runs: [fit_plane(runs), fit_plane(runs)._replace(dof=0)]}, "dof above 0"),
        ({"forward": lambda runs: fit_plane(runs)._replace(covariance=np.eye(2))}, "shapes"),
    ],
)
def test_bad_training_options_are_named(study, options, message):
    with pytest.raises(InputError, match=message):
        jaxbass.train(study, **options)


@pytest.mark.parametrize(
    ("stated", "warned"),
    [
        ({"known": {"widen": 50}}, True),
        ({"bounds": {"widen": (0.5, 3)}}, True),
        ({"prior": {"widen": stats.norm(4, 0.1)}}, True),
        ({"bounds": {"widen": (0, 1)}}, False),
        ({"prior": {"widen": stats.norm(0.6, 0.2)}}, False),
    ],
)
def test_what_is_stated_well_outside_the_study_is_a_warning_that_leads_the_answer(
    joint, sample, stated, warned
):
    posterior = joint.calibrate(sample, **stated)
    assert any("given for widen reaches outside" in warning for warning in posterior.warnings) == warned
    assert repr(posterior).startswith("WARNING") == warned
    assert ("resembles the study" in repr(posterior)) != warned


def test_the_surface_follows_a_log_scale(table):
    doses = table.assign(shift=10 ** ((table["shift"] - 15) / 2))
    surface = jaxbass.train(
        jaxbass.Study(doses, conditions=CONDITIONS, features=FEATURES, log=["shift"])
    ).surface
    expected = surface.predict(TRUTH).mean(0)[0]
    np.testing.assert_allclose(surface.mean_function()([0, 13.0, 0.7, 0.5]), expected, atol=1e-3)
    whole = surface.sobol(bounds={"shift": (doses["shift"].min(), doses["shift"].max())}, draws=4)
    np.testing.assert_allclose(whole["total"], surface.sobol(draws=4)["total"], atol=1e-3)
