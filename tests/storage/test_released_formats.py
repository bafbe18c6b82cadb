"""Files that jaxbass 0.1 saved, of simulated studies. They must always load: never write them again."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import jaxbass

FOLDER = Path(__file__).parent / "format_1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
AT = {"feed": "solid", "x1": 30.0}


def load(name):
    outdated = not name.startswith(("surface", "posterior", "evaluation"))
    with pytest.warns(UserWarning, match="Train it again") if outdated else nullcontext():
        return jaxbass.load(FOLDER / f"{name}.jaxbass")


@pytest.mark.parametrize("method", ["joint", "particle"])
def test_an_emulator_predicts_as_it_did(method):
    np.testing.assert_allclose(load(method).predict(AT), ANSWERS[method]["predict"], rtol=1e-6)


def test_an_emulator_calibrates_as_it_did():
    found = load("joint").calibrate(FOLDER / "sample.csv").summary()["estimate"]
    np.testing.assert_allclose(found, ANSWERS["joint"]["estimate"], atol=1.5)  # x1 spans 40


def test_a_surface_a_posterior_and_an_evaluation_are_as_they_were():
    np.testing.assert_allclose(load("surface").predict(AT), ANSWERS["surface"])
    np.testing.assert_allclose(load("posterior").summary(), ANSWERS["posterior"])
    np.testing.assert_allclose(load("evaluation").predictions["estimate"], ANSWERS["evaluation"])


@pytest.mark.parametrize("name", ["process_with_size", "linear_with_curve", "one_row_a_run"])
def test_each_kind_of_emulator_answers_as_it_did_and_says_that_it_is_outdated(name, tmp_path):
    expected = ANSWERS[name]
    load(name).save(tmp_path / "format_2")
    with pytest.warns(UserWarning, match="Train it again"):
        emulator = jaxbass.load(tmp_path / "format_2")
    np.testing.assert_allclose(emulator.predict(AT), expected["predict"], rtol=1e-6)
    posterior = emulator.calibrate(
        jaxbass.read_table(FOLDER / "sample_with_curve.csv")[: expected["particles"]]
    )
    np.testing.assert_allclose(posterior.draws["x1"].agg(["mean", "std"]), expected["summary"], atol=1.5)
    assert posterior.diagnostics["resemblance_p"] == pytest.approx(expected["resemblance_p"], abs=0.05)
    assert any("Train it again" in warning for warning in posterior.warnings)


def test_a_surface_resumes_as_it_did():
    surface, expected = load("surface_of_components"), ANSWERS["surface_of_components"]
    np.testing.assert_allclose(surface.noise_sd, expected["noise_sd"])
    # The chains make the same moves. Each draw's noise scale comes from another generator than 0.1's.
    np.testing.assert_allclose(surface.resume(256).predict([[0.3, 0.6]]), expected["resumed"], atol=0.002)
