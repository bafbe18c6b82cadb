"""How much work method particle chooses to do."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import jaxbass
from jaxbass.calibration.inference import calibrate_many
from jaxbass.methods.particle import model, pooling


@pytest.fixture(scope="module")
def study():
    """Two components: one varies between runs alone, and the other within them."""
    rng = np.random.default_rng(0)
    run = np.repeat(np.arange(24), 30)
    x = rng.random(24)[run]
    table = pd.DataFrame({"run": run, "x": x, "a": x, "b": x, "c": rng.normal(size=len(run))})
    table[["a", "b"]] += 0.05 * rng.normal(size=(len(run), 2))
    return jaxbass.Study(table, conditions=["x"])


@pytest.fixture(scope="module")
def emulator(study):
    return jaxbass.train(study, "particle", components=2)


def test_only_a_component_that_varies_between_runs_gets_the_long_chain(study, emulator):
    for component, iterations in enumerate([model.MANY_ITERATIONS, model.FEW_ITERATIONS]):
        fixed = jaxbass.train(study, "particle", components=2, iterations=iterations)
        np.testing.assert_equal(emulator.model.parts[component], fixed.model.parts[component])


def test_an_evaluation_scores_the_draws_that_calibrate_gives(study, emulator):
    scored, whole = (
        calibrate_many([emulator], study.particles[:1], [None], seeds=[0], detailed=detailed)[0]
        for detailed in (False, True)
    )
    pd.testing.assert_frame_equal(scored.draws, whole.draws)
    assert scored.diagnostics["steps"] == whole.diagnostics["steps"] == pooling.STEPS[0]


@pytest.mark.parametrize("steps", [None, 200])
def test_only_samples_that_have_not_converged_run_longer(steps):
    def run_chains(needs, report, steps, detailed):
        return [mock.Mock(diagnostics={"converged": steps >= need, "steps": steps}) for need in needs]

    with mock.patch.object(pooling, "run_chains", run_chains):
        found = pooling.calibrate([9000, 100, 1000], None, steps, False)
    assert [each.diagnostics["steps"] for each in found] == ([steps] * 3 if steps else [8000, 400, 2000])
