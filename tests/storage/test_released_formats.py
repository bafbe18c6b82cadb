"""Files saved in format 1, from a small simulated study. They must load for ever: never write them again."""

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
    outdated = name not in ("surface", "posterior", "evaluation")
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
