import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxbass
from jaxbass import BASSRegressor

SHORT = {"iterations": 6e2, "chains": 1, "max_order": 1}


@parametrize_with_checks([BASSRegressor(**SHORT)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_fit_on_a_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(80), "b": rng.integers(0, 9, 80)})
    y = X["a"] + rng.normal(size=80)
    mean, sd = BASSRegressor(random_state=3, **SHORT).fit(X, y).predict(X, return_std=True)
    draws = jaxbass.fit(X, y, seed=3, **SHORT).predict(X)
    np.testing.assert_allclose([mean, sd], [draws.mean(0), draws.std(0)])


def test_a_boolean_column_is_a_level_at_prediction_too():
    X = pd.DataFrame({"a": np.linspace(0, 1, 80), "on": np.arange(80) % 2 == 0})
    y = X["a"] + 2 * X["on"]
    np.testing.assert_allclose(BASSRegressor(**SHORT).fit(X, y).predict(X), y, atol=0.01)


def test_sample_weight_counts_repeats_and_a_fraction_is_a_precision():
    rng = np.random.default_rng(0)
    X, counts = rng.random((40, 2)), rng.integers(0, 4, 40)
    y = X[:, 0] + 0.1 * rng.normal(size=40)

    def predictions(*arguments, **weights):
        return BASSRegressor(**SHORT).fit(*arguments, **weights).predict(X, return_std=True)

    repeated = predictions(X.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(predictions(X, y, sample_weight=counts), repeated)
    np.testing.assert_allclose(
        predictions(X, y, sample_weight=counts / 99), predictions(X, y, weights=counts)
    )
