"""Samples that were measured otherwise than their study: faulty or missing features, instruments, errors."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxbass
from benchmarks import measurement
from jaxbass import InputError
from jaxbass.calibration.measurement.errors import stated_steps
from jaxbass.cli import main

FEATURES = ["area", "width", "shade", "grain"]
TIMES = np.linspace(0, 1, 8)


def made(seed, heat, feed="solid", count=100):
    """Area and width follow the heat, and share a particle's size. Shade follows the feed; grain, nothing."""
    rng = np.random.default_rng(seed)
    hidden = (
        rng.normal(size=(count, 4)) + 0.15 * rng.normal(size=4) + [(heat - 30) / 8, 0, feed == "solid", 0]
    )
    hidden[:, 1] = hidden[:, 0] + 0.3 * hidden[:, 1]
    return pd.DataFrame(10 * np.exp(0.1 * hidden), columns=FEATURES)


def curve(seed, heat, feed="solid"):
    values = heat / 10 * (1 + TIMES) + (feed == "solid") * np.sin(6 * TIMES)
    noise = 0.02 * np.random.default_rng(seed).normal(size=8)
    return pd.DataFrame([values + noise], columns=[f"v{i}" for i in range(8)])


def study_of(make, **options):
    recipes = [{"heat": 10 + 40 * i / 39, "feed": ["solid", "wet"][i % 2]} for i in range(40)]
    runs = [make(100 + i, **recipe).assign(run=f"r{i}", **recipe) for i, recipe in enumerate(recipes)]
    return jaxbass.Study(pd.concat(runs), conditions=["feed", "heat"], **options)


def trained(study, **options):
    emulator = jaxbass.train(study, **options)
    emulator.measure_record = None
    return emulator


@pytest.fixture(scope="module")
def emulator():
    return trained(study_of(made), forward="linear")


def heat(posterior):
    """The estimate, and the interval's width."""
    row = posterior.summary().loc["heat"]
    return row["estimate"], row["upper"] - row["lower"]


def test_a_doubled_feature_is_named_and_its_partner_is_cleared(emulator, tmp_path):
    sample = made(1, 30)
    sound = emulator.calibrate(sample)
    assert sound.explanation["misfit"].abs().max() < 3
    assert not sound.diagnostics["at_fault"]
    assert sound.explanation.loc[["area", "width"], "carries heat"].sum() > 0.8
    assert sound.explanation["carries feed"].idxmax() == "shade"

    emulator.calibrate(sample.assign(width=2 * sample["width"])).save(tmp_path / "answer")
    posterior = jaxbass.load(tmp_path / "answer")
    table = posterior.explanation
    assert table.at["width", "misfit"] > 20 > 3 > table["misfit"].drop("width").abs().max()
    assert table.at["width", "value"] / table.at["width", "expected"] == pytest.approx(2, rel=0.05)
    assert "Most at fault: width (" in posterior.warnings[0]
    with pytest.warns(UserWarning, match="None of the recipes|fault: shade .* too low") as caught:
        emulator.weigh(sample.assign(shade=0.6 * sample["shade"]), {"A": {"heat": 30, "feed": "solid"}})
    assert "shade" in str(caught[1].message)


def test_a_wrong_spread_and_a_wrong_known_value_show_in_the_misfits(emulator):
    sample = made(2, 30)
    scattered = emulator.calibrate(sample.assign(grain=10 * (sample["grain"] / 10) ** 2.5))
    assert scattered.diagnostics["at_fault"].startswith("grain")
    assert "too wide in spread" in scattered.diagnostics["at_fault"]
    assert emulator.calibrate(sample, {"feed": "wet"}).explanation.at["shade", "misfit"] > 3


def test_a_missing_feature_costs_only_what_no_other_tells(emulator, tmp_path):
    emulator.save(tmp_path / "model")
    saved, sample = jaxbass.load(tmp_path / "model"), made(3, 42)
    whole, part = (saved.calibrate(each) for each in (sample, sample.drop(columns="area")))
    assert heat(part)[0] == pytest.approx(heat(whole)[0], abs=1.5)
    assert heat(part)[1] < 1.5 * heat(whole)[1]
    assert "lacks 1 feature of the study: 'area'" in part.diagnostics["notes"][0]
    assert not part.warnings
    assert part.explanation.loc["area"].isna().all()

    blind = saved.calibrate(sample.assign(area=np.nan).drop(columns="width"))
    assert blind.draws["heat"].std() > 0.85 * blind.prior_draws["heat"].std()
    assert blind.probabilities["feed", "solid"] > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.rename(columns={"area": "aera"}), "Is its column 'aera' meant to be 'area'"),
        (lambda table: table.rename(columns={"area": "area in px"}), "'area in px' meant to be 'area'"),
        (lambda table: table[["area"]], "lacks 3 features.*less than half"),
    ],
)
def test_a_misspelt_column_or_too_few_features_are_refused(emulator, change, message):
    with pytest.raises(InputError, match=message):
        emulator.calibrate(change(made(1, 30)))


def test_a_reference_undoes_a_gain_and_an_offset_at_the_cost_of_its_own_noise(emulator):
    sample, known = made(4, 22), {"heat": 35, "feed": "wet"}
    plain = heat(emulator.calibrate(sample))
    assert heat(emulator.calibrate(1.15 * sample))[0] > plain[0] + 5
    for read in (lambda table: 1.15 * table, lambda table: table + 3):
        posterior = emulator.calibrate(read(sample), reference=(read(made(5, **known)), known))
        assert heat(posterior)[0] == pytest.approx(22, abs=heat(posterior)[1] / 2)
        assert 1.25 * plain[1] < heat(posterior)[1] < 2.5 * plain[1]
        assert not posterior.warnings
    assert "It read " in posterior.diagnostics["notes"][0]

    again = 1.15 * made(120, 10 + 40 * 20 / 39, count=100), "r20"
    exact = heat(emulator.calibrate_each([1.15 * sample], reference=again)["1"])
    assert exact[0] == pytest.approx(plain[0], abs=0.5)
    assert plain[1] < exact[1] < heat(posterior)[1]


def test_replicates_do_not_average_out_their_instruments_error(emulator):
    replicates = [made(seed, 30) for seed in range(10, 14)]
    error = pd.DataFrame(0.6, ["area", "width"], ["area", "width"])
    alone = heat(emulator.calibrate(replicates[0], error=error))[1]
    assert alone > 2 * heat(emulator.calibrate(replicates[0]))[1]
    estimate, width = heat(emulator.calibrate_together(replicates, error=error))
    assert width > 0.7 * alone  # four independent errors would halve it
    assert estimate == pytest.approx(30, abs=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": made(1, 30)}, "must be a pair"),
        ({"reference": (made(1, 30), "r99")}, "reference cannot be used. There is no run"),
        ({"reference": (made(1, 30), {})}, "Give its conditions"),
        ({"reference": (made(1, 30), {"heat": 90})}, "well outside"),
        ({"reference": (made(1, 30).drop(columns="grain"), "r1")}, "reference lacks grain"),
        ({"reference": (made(1, 30)[:5], "r1")}, "at least 20 particles"),
        ({"error": "guess"}, "or 'infer'"),
        ({"error": np.eye(3)}, "must be 4 × 4"),
        ({"error": 1 - 2 * np.eye(4)}, "negative variance"),
        ({"error": pd.DataFrame([[1.0]], ["area"], ["width"])}, "same features"),
    ],
)
def test_a_bad_reference_or_error_is_refused(emulator, options, message):
    with pytest.raises(InputError, match=message):
        emulator.calibrate(made(2, 30), **options)


def test_a_covariance_is_read_by_name_in_any_order_and_any_units():
    table = pd.DataFrame([[1.0, 1e-12], [4e12, 1.0]], ["shade", "area"], ["area", "shade"])
    steps = stated_steps(table, FEATURES)
    np.testing.assert_allclose((steps.T @ steps)[::2, ::2], [[4e12, 1], [1, 1e-12]])
    assert not steps[:, 1::2].any()


@pytest.mark.parametrize("options", [{}, {"curves": ["v"]}])
def test_an_inferred_error_follows_the_true_one(options):
    emulator = trained(study_of(curve, **options), forward="linear")
    clean, tilt = curve(1, 30), 0.5 * np.cos(3 * TIMES) + 0.5 * TIMES**2
    assert not emulator.calibrate(clean + tilt).diagnostics["resembles_study"]
    exact, off = (emulator.calibrate(each, error="infer") for each in (clean, clean + tilt))
    assert heat(off)[0] == pytest.approx(30, abs=heat(off)[1] / 2)
    assert heat(exact)[1] < heat(off)[1] / 2
    assert not off.warnings
    assert off.diagnostics["discrepancy_size"] > 5 * exact.diagnostics["discrepancy_size"]
    assert "smooth discrepancy" in off.diagnostics["notes"][0]
    together = emulator.calibrate_together([clean + tilt, curve(2, 30) + tilt], error="infer")
    assert heat(together)[0] == pytest.approx(30, abs=heat(together)[1] / 2)
    assert emulator.calibrate(clean, error="infer").diagnostics["error_upper"] < 0.1


def test_method_particle_takes_all_but_an_inferred_error():
    emulator, sample = (
        trained(study_of(made), method="particle", iterations=200, components=2),
        made(6, 42, count=20),
    )
    whole = emulator.calibrate(sample, steps=200)
    reference = 1.15 * made(100, 10), "r0"
    part = emulator.calibrate(1.15 * sample.drop(columns="grain"), reference=reference, steps=200)
    assert heat(part)[0] == pytest.approx(heat(whole)[0], abs=2)
    assert part.diagnostics["resembles_study"]
    with pytest.raises(InputError, match="cannot infer an error's size"):
        emulator.calibrate(sample, error="infer")


def test_the_commands_take_a_reference_and_a_covariance(emulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    emulator.save("model")
    (1.15 * made(4, 22)).to_csv("sample.csv", index=False)
    (1.15 * made(5, 35)).to_csv("known.csv", index=False)
    (error := pd.DataFrame([[0.04, 0.03], [0.03, 0.04]], FEATURES[:2], FEATURES[:2])).to_csv("error.csv")
    line = "calibrate model sample.csv --error error.csv --out out --reference known.csv"
    assert "either --reference-run or" in CliRunner().invoke(main, line).output
    assert CliRunner().invoke(main, f"{line} --reference-known heat=35").exit_code == 0
    expected = emulator.calibrate("sample.csv", error=error, reference=("known.csv", {"heat": 35}))
    np.testing.assert_allclose(pd.read_csv("out/summary.csv", index_col=0), expected.summary())
    np.testing.assert_allclose(pd.read_csv("out/explanation.csv", index_col=0), expected.explanation)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert all(words in page for words in ["known.csv", "error.csv", "expected from the rest"])


def test_the_benchmark_scores_doubled_features(emulator):
    study = study_of(made)
    data = measurement.Split(emulator, study, study.subset(["r9", "r30"]), seed=0)
    rows = [{"study": "made"} | row for row in measurement.measure(data, [measurement.doubled])]
    scores = measurement.table(rows).iloc[0]
    assert scores[["samples", "flagged", "named first", "in the warning"]].tolist() == [4, 1, 1, 1]
