"""Conditions as labs have them, and the warnings for what a design cannot support."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbass
from jaxbass.calibration.inference import calibrate_many
from jaxbass.calibration.strays import find_strays
from jaxbass.calibration.track_record import doubts
from jaxbass.calibration.training import train_many
from jaxbass.report import write_report

RUNS = 32
A, B, C = np.random.default_rng(0).random((3, RUNS))
FEED = np.array(["solid", "solution"] * (RUNS // 2))


def particles(first, second, seed=0, count=60):
    """Two hidden causes, each from 0 to 1, move two features by three SDs."""
    rng = np.random.default_rng(seed)
    centre = 3 * np.array([first, second, 0]) + 0.08 * rng.normal(size=3)
    return pd.DataFrame(20 + centre + rng.normal(size=(count, 3)), columns=["f", "g", "h"])


def study_of(first, second, **conditions):
    design = pd.DataFrame(conditions)
    runs = [particles(first[i], second[i], i + 1).assign(run=i, **design.iloc[i]) for i in range(RUNS)]
    return jaxbass.Study(pd.concat(runs, ignore_index=True), conditions=list(conditions))


def trained(study, method="joint"):
    """An emulator with no track record, which would take four more."""
    options = {"forward": "linear"} if method == "joint" else {"iterations": 400, "components": 3}
    return train_many([study], method, seeds=[0], **options)[0]


def answer(emulator, first, second, known=None, **options):
    sample = particles(first, second).to_numpy()
    return calibrate_many([emulator], [sample], [known], seeds=[0], detailed=True, **options)[0]


@pytest.fixture(scope="module")
def doses():
    return study_of(A, B, dose=10 ** (5 * A - 2), heat=100 + 40 * B)


def test_a_dose_is_inferred_as_its_logarithm_is(doses, tmp_path):
    posterior = answer(trained(doses), 0.2, 0.5)
    of_logs = answer(trained(study_of(A, B, dose=5 * A - 2, heat=100 + 40 * B)), 0.2, 0.5)
    np.testing.assert_allclose(
        np.log10(posterior.summary().loc["dose"]), of_logs.summary().loc["dose"], atol=0.06
    )
    posterior.save(tmp_path / "answer")
    assert jaxbass.load(tmp_path / "answer").summary().equals(posterior.summary())
    assert "those of the logarithm" in write_report(posterior, tmp_path / "report").read_text("utf-8")


def test_what_is_stated_of_a_dose_is_in_the_users_units(doses):
    emulator = trained(doses)
    bounded = answer(emulator, 0.6, 0.5, bounds={"dose": (1, 100)}).prior_draws["dose"]
    np.testing.assert_allclose(bounded.quantile([0, 0.5, 1]), [1, 10, 100], rtol=0.03)
    cut = answer(emulator, 0.6, 0.5, prior={"dose": stats.norm(0, 10)}).prior_draws["dose"]
    assert (cut.min() > 0, cut.median()) == (True, pytest.approx(6.74, rel=0.03))
    with pytest.raises(jaxbass.InputError, match="log scale"):
        answer(emulator, 0.6, 0.5, known={"dose": -1})


def test_scores_follow_the_scale_and_a_held_out_value_cannot_change_its_own_answer(doses, tmp_path):
    found = jaxbass.evaluate(doses, "ridge", folds=4)
    of_logs = jaxbass.evaluate(study_of(A, B, dose=5 * A - 2, heat=100 + 40 * B), "ridge", folds=4)
    pd.testing.assert_frame_equal(found.metrics, of_logs.metrics, rtol=0.01)
    pd.testing.assert_frame_equal(found.compare("ridge"), of_logs.compare("ridge"), rtol=0.01)
    assert "powers of ten" in write_report(found, tmp_path).read_text("utf-8")
    changed = study_of(A, B, dose=[-1, *10 ** (5 * A[1:] - 2)], heat=100 + 40 * B)
    assert not changed.log
    again = jaxbass.evaluate(changed, "ridge", folds=4)
    columns = ["estimate", "lower", "upper", "baseline_estimate"]
    pd.testing.assert_frame_equal(again.details[columns][:2], found.details[columns][:2])


def test_a_condition_that_is_never_negative_stays_so():
    assert answer(trained(study_of(A, B, a=A, b=B)), -0.1, 0.5).draws["a"].min() == 0
    assert answer(trained(study_of(A, B, a=A - 0.5, b=B)), -0.1, 0.5).draws["a"].min() < -0.55


@pytest.mark.parametrize("method", ["joint", "particle"])
def test_every_draw_keeps_a_constant_sum(method):
    a, b, c = np.array([A, B, C]) / (A + B + C)
    emulator = trained(study_of(a, b, a=100 * a, b=100 * b, c=100 * c), method)
    posterior = answer(emulator, 0.55, 0.4)
    for draws in (posterior.draws, posterior.prior_draws):
        np.testing.assert_allclose(draws.sum(axis=1), 100, rtol=1e-5)
        assert draws.min().min() >= 0
    assert posterior.summary()["lower"].lt([55, 40, 5]).all()
    assert posterior.summary()["upper"].gt([55, 40, 5]).all()
    if method == "joint":
        given = answer(emulator, 0.55, 0.3, {"a": 55}, bounds={"b": (25, 35)}).draws
        np.testing.assert_allclose(given.sum(axis=1), 45, rtol=1e-5)
        assert given["b"].between(25 - 1e-3, 35 + 1e-3).all()
        with pytest.raises(jaxbass.InputError, match="add up to 120"):
            answer(emulator, 0.5, 0.5, {"a": 60, "b": 60})


def test_a_condition_that_is_blank_for_one_feed_is_not_reported_for_it():
    liquid = FEED == "solution"
    study = study_of(liquid, B * liquid, feed=FEED, strength=np.where(liquid, 10 + B, np.nan))
    emulator = trained(study)
    solid, solution = answer(emulator, 0, 0), answer(emulator, 1, 0.8)
    assert list(solid.draws) == ["feed"]
    assert solution.summary().loc["strength", "estimate"] == pytest.approx(10.8, abs=0.1)
    assert not solid.warnings + solution.warnings
    assert emulator.design["strength"].isna().tolist() == list(~liquid)
    assert emulator.predict({"feed": "solid"}).loc[0, "g"] == pytest.approx(20, abs=0.2)
    found = jaxbass.evaluate(study, ["joint", "ridge"], folds=2, forward="linear")
    assert found.predictions["method"].value_counts().tolist() == [RUNS / 2] * 2
    assert found.metrics["rmse_over_sd"].max() < 0.5


@pytest.mark.parametrize("method", ["joint", "particle"])
def test_a_sample_past_the_range_is_warned_of(method):
    emulator = trained(study_of(A, B, a=100 + A, b=100 + B), method)
    assert not answer(emulator, 0.9, 0.1).warnings
    for first, end in [(1.35, "upper"), (-0.35, "lower")]:
        assert f"past the {end} end of the study's range of a" in " ".join(
            answer(emulator, first, 0.5).warnings
        )


def test_a_sample_between_two_levels_is_warned_of():
    emulator = trained(study_of(A > 0.5, B, a=np.where(A > 0.5, 80, 20), b=B))
    assert not answer(emulator, 1, 0.5).warnings
    for known in (None, {"a": 50}):
        assert "No run has a between 20 and 80" in " ".join(answer(emulator, 0.5, 0.5, known).warnings)


def test_a_combination_that_no_run_tried_is_warned_of():
    # One factor at a time: half the runs vary a with b near its least, and the rest the other way round.
    varies_a = np.arange(RUNS) % 2 == 0
    first, second = np.where(varies_a, A, 0.1 * A), np.where(varies_a, 0.1 * B, B)
    emulator = trained(study_of(first, second, a=first, b=second))
    assert not answer(emulator, 0.6, 0.05).warnings
    for known in (None, {"a": 0.8}):
        assert "such values of a and b together" in " ".join(answer(emulator, 0.8, 0.8, known).warnings)


def test_an_answer_on_conditions_never_varied_apart_always_warns():
    study = study_of(A, 0 * B, a=A, b=3 * A)
    assert "a and b were never varied apart" in answer(trained(study), 0.5, 0, {"a": 0.5}).warnings[-1]
    assert jaxbass.evaluate(study, folds=2, forward="linear").diagnostics["warned"].all()


def test_a_tenfold_slip_is_left_out_by_name_and_a_mislabelled_run_is_named():
    heat = 10 + 40 * A
    clean, slipped = (study_of(A, B, heat=heat * np.where(np.arange(RUNS) == 5, k, 1), b=B) for k in (1, 10))
    assert not find_strays(clean)
    emulator = trained(slipped)
    (sentence,) = emulator.warnings
    assert sentence.startswith("Run 5 has heat")
    assert f"slip for {heat[5]:g}. It was left out" in sentence
    without = trained(clean.subset(emulator.runs))
    assert answer(emulator, 0.5, 0.5).draws.equals(answer(without, 0.5, 0.5).draws)
    (stray,) = find_strays(study_of(A, B, heat=np.where(A.max() == A, 25, heat), b=B))
    assert (stray.run, stray.meant) == (str(A.argmax()), None)


def test_a_far_run_that_its_particles_bear_out_is_kept():
    far = np.array([3.0, *A[1:]])
    assert not find_strays(study_of(far, B, heat=10 + 40 * far, b=B))


def test_the_track_record_is_lazy_saved_and_shaped_like_an_evaluations(doses, tmp_path):
    emulator = jaxbass.train(doses, forward="linear")
    assert emulator.record is None
    emulator.save(tmp_path / "model")
    record = jaxbass.load(tmp_path / "model").track_record
    pd.testing.assert_frame_equal(record, emulator.track_record)
    metrics = jaxbass.evaluate(doses, folds=4, level=0.9, forward="linear").metrics
    assert list(record) == list(metrics)
    np.testing.assert_allclose(record["rmse_over_sd"], metrics["rmse_over_sd"], atol=0.05)
    assert not emulator.warnings
    assert jaxbass.train(doses.subset(doses.design.index[:7]), forward="linear").track_record is None


def test_an_answer_warns_of_a_bad_record_on_what_it_infers(doses):
    emulator = jaxbass.train(doses, forward="linear")
    metrics = emulator.track_record.assign(coverage=[0.6, 0.8])
    emulator.record = emulator.record._replace(warnings=doubts(metrics, pd.Series({"dose": 30, "heat": 30})))
    (warning,) = emulator.calibrate(particles(0.5, 0.5)).warnings
    assert "bad record on dose: its 90% intervals held for only 18 of 30" in warning
    assert not emulator.calibrate(particles(0.5, 0.5), {"dose": 3}).warnings


def test_a_sample_from_one_image_is_less_certain_where_images_differ():
    rng, image = np.random.default_rng(1), np.arange(60) // 10
    runs = [
        (particles(A[i], B[i], i + 1) + rng.normal(size=(6, 3))[image]).assign(
            run=i, a=A[i], b=B[i], image=image
        )
        for i in range(RUNS)
    ]
    emulator = jaxbass.train(jaxbass.Study(pd.concat(runs), conditions=["a", "b"]), forward="linear")
    sample = particles(0.5, 0.5) + rng.normal(size=(6, 3))[image]
    one, six = (emulator.calibrate(sample.assign(Image=each)).draws["a"].std() for each in (1, image))
    assert one > 1.3 * six
