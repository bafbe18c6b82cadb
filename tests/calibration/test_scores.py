import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxbass.basics.intervals import crps
from jaxbass.calibration.scores import interval_score, score_categorical

numbers = st.floats(-1e3, 1e3)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(numbers, min_size=1, max_size=20), numbers)
def test_crps_is_its_definition_over_all_pairs(draws, truth):
    draws = np.array(draws)
    plain = np.abs(draws - truth).mean() - np.abs(draws[:, None] - draws).mean() / 2
    assert crps(draws, truth) == pytest.approx(plain, abs=1e-9)


def test_crps_of_a_normal_matches_the_closed_form_far_from_zero():
    draws, z = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000), 0.7
    exact = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert crps(1e9 + draws, 1e9 + z) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize(("truth", "score"), [(2, 2), (1, 2), (0.5, 12), (4, 22)])
def test_interval_score_charges_for_width_and_misses(truth, score):
    assert interval_score(1, 3, truth, 0.9) == pytest.approx(score)


def test_categorical_scores():
    assert score_categorical({"a": 0.8, "b": 0.2}, "b") == {"correct": 0, "log_loss": np.log(5)}
    assert score_categorical({"a": 0.5, "b": 0.5}, "b")["correct"] == 0.5
    assert score_categorical({"a": 1.0}, "unseen") == {"correct": 0, "log_loss": np.log(1e4)}
