import numpy as np
import pytest
from scipy.special import ndtri

from jaxbass.basics.intervals import highest_density
from jaxbass.beliefs import Beliefs
from jaxbass.calibration.priors import make_space, prior_draws
from jaxbass.encoding import InputSpace
from jaxbass.inverse.space import at_ranks, at_scores

INPUTS = InputSpace(["a", "b"], {}, np.zeros(2), np.ones(2))
SIGNED = InputSpace(["a", "b"], {}, -np.ones(2), np.ones(2))
SPREAD = np.linspace(0, 1, 60)


def space(a, b, follow_design=True, inputs=INPUTS, **stated):
    beliefs = Beliefs.of(inputs, stated.get("known"), stated.get("bounds"), None)
    return make_space(inputs, np.column_stack([a, b]), beliefs, follow_design)


def test_the_prior_holds_repeated_bounds_and_reaches_a_little_past_the_range():
    levels, spread = prior_draws(space(np.arange(60) % 5 / 4, SPREAD, inputs=SIGNED)).T
    assert highest_density(levels, 0.9) == (0, 1)
    assert np.mean(spread == 0) < 0.005
    assert np.mean((spread < 0) | (spread > 1)) == pytest.approx(2 / 61, abs=0.005)


def test_only_correlations_beyond_chance_enter_the_prior():
    rng = np.random.default_rng(0)
    assert space(SPREAD, rng.permutation(SPREAD)).root[1, 0] == 0
    assert space(SPREAD, 1 - SPREAD).root[1, 0] < -0.99
    assert space(SPREAD, 1 - SPREAD, bounds={"a": (0, 1)}).root[1, 0] == 0
    assert prior_draws(space(SPREAD, 1 - SPREAD, known={"a": 0.2})).mean() == pytest.approx(0.8, abs=0.02)


def test_the_papers_prior_is_uniform_whatever_the_design():
    draws = prior_draws(space(SPREAD**4, SPREAD**4, follow_design=False))
    np.testing.assert_allclose(np.quantile(draws, [0, 0.3, 1], axis=0).T, [[0, 0.3, 1]] * 2, atol=1e-3)


def test_the_prior_of_a_few_runs_reaches_as_far_as_a_new_run_does():
    runs = np.linspace(0.2, 0.8, 4)  # where four uniform draws on [0, 1] lie on average
    draws = prior_draws(space(*[(runs - 0.2) / 0.6] * 2, inputs=SIGNED))[:, 0] * 0.6 + 0.2
    assert np.mean((draws < 0.05) | (draws > 0.95)) >= 0.1


def test_the_uniform_prior_holds_repeated_bounds_and_is_the_same_by_ranks_and_by_scores():
    uniform = space(np.arange(60) % 2, SPREAD, follow_design=False)
    draws = prior_draws(uniform)
    assert highest_density(draws[:, 0], 0.9) == (0, 1)
    assert np.mean(draws[:, 0] == 0) == pytest.approx(29 / 61, abs=0.001)
    ranks = np.tile(np.float32((np.arange(len(draws)) + 0.5) / len(draws)), (2, 1))
    np.testing.assert_allclose(at_ranks(uniform, ranks)[0].T, draws, atol=1e-5)
    np.testing.assert_allclose(at_scores(uniform, ndtri(ranks)).T, draws, atol=1e-5)


def test_the_prior_reaches_well_past_the_range_but_not_below_zero():
    draws = prior_draws(space(SPREAD[::4] / SPREAD[-4], SPREAD[::4] / SPREAD[-4]))[:, 0]
    assert draws.min() == 0
    assert np.mean(draws > 1.5) > 0.1 * np.mean(draws > 1)
