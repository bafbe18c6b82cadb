import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxbass
from jaxbass import BASSRegressor


@parametrize_with_checks([BASSRegressor(iterations=600, chains=1, max_order=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_fit_on_a_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(80), "b": rng.integers(0, 9, 80)})
    y, options = X["a"] + rng.normal(size=80), {"iterations": 600, "chains": 1, "max_order": 1}
    mean, sd = BASSRegressor(random_state=3, **options).fit(X, y).predict(X, return_std=True)
    draws = jaxbass.fit(X, y, seed=3, **options).predict(X)
    np.testing.assert_allclose([mean, sd], [draws.mean(0), draws.std(0)])
