import numpy as np
import pytest
from sklearn.linear_model import Ridge

from jaxbass.evaluation import regressors

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(15, 3))
TARGET = INPUTS[:, 0] + 0.3 * RNG.normal(size=15)


def refitting_without_each(predict):
    rows = np.arange(len(TARGET))
    return [predict(INPUTS[rows != row], TARGET[rows != row], INPUTS[[row]])[0] for row in rows]


def test_ridge_leaves_each_run_out_exactly_and_picks_the_best_penalty(monkeypatch):
    monkeypatch.setattr(regressors, "PENALTIES", np.array([1e4, 0.5, 100]))
    plain = refitting_without_each(lambda inputs, target, new: Ridge(0.5).fit(inputs, target).predict(new))
    assert regressors.ridge(INPUTS, TARGET, INPUTS, 0)[1] == pytest.approx(plain)


def test_gp_leaves_each_run_out_exactly(monkeypatch):
    monkeypatch.setattr(regressors, "_tune", lambda loss, start, bounds: (start, 0.0))
    plain = refitting_without_each(lambda *data: regressors.gp(*data, 0)[0])
    assert regressors.gp(INPUTS, TARGET, INPUTS, 0)[1] == pytest.approx(plain)


def test_extra_trees_do_not_predict_noise_from_runs_left_out():
    noise = np.random.default_rng(1).normal(size=15)
    fitted, left_out = regressors.extra_trees(INPUTS, noise, INPUTS, 0)
    assert np.std(fitted - noise) < 0.6 * noise.std() < 0.8 * np.std(left_out - noise)
