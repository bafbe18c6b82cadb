"""scikit-learn's regressors, as the baselines use them.

Each takes standardised inputs [run, input], one standardised target [run] and new inputs. It returns its
predictions for the new inputs, and for each training run a prediction made without that run.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import RidgeCV

from jaxbass.basics.ragged import thinned

Predictions = tuple[np.ndarray, np.ndarray]

PENALTIES = np.logspace(-3, 5, 25)
TREES = 100
# Each step of tuning a Gaussian process costs the cube of its runs, and three numbers need no more.
TUNING_RUNS = 200


def ridge(inputs: np.ndarray, target: np.ndarray, new: np.ndarray, seed: int) -> Predictions:
    """The penalty is chosen by exact leave-one-out."""

    def score(model: RidgeCV, inputs: np.ndarray, target: np.ndarray) -> float:
        return -np.mean((model.predict(inputs) - target) ** 2)

    # Only with a scorer does RidgeCV keep the leave-one-out predictions, and not just their squared errors.
    model = RidgeCV(PENALTIES, scoring=score, store_cv_results=True).fit(inputs, target)
    return model.predict(new), model.cv_results_[:, np.argmin(np.abs(PENALTIES - model.alpha_))]


def extra_trees(inputs: np.ndarray, target: np.ndarray, new: np.ndarray, seed: int) -> Predictions:
    model = ExtraTreesRegressor(TREES, bootstrap=True, oob_score=True, random_state=seed).fit(inputs, target)
    return model.predict(new), model.oob_prediction_


def gp(inputs: np.ndarray, target: np.ndarray, new: np.ndarray, seed: int) -> Predictions:
    """A squared-exponential kernel with noise, tuned by marginal likelihood."""
    wide = (1e-9, 1e9)
    kernel = ConstantKernel(1, wide) * RBF(2 * np.sqrt(inputs.shape[1]), wide) + WhiteKernel(0.3, wide)
    tuned = GaussianProcessRegressor(kernel, optimizer=_tune)
    tuned.fit(thinned(inputs, TUNING_RUNS), thinned(target, TUNING_RUNS))
    model = GaussianProcessRegressor(tuned.kernel_, optimizer=None).fit(inputs, target)
    precision = cho_solve((model.L_, True), np.eye(len(target)))
    return model.predict(new), target - model.alpha_ / np.diag(precision)


def _tune(loss: Callable, start: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Search log variance, length and noise within sane limits; to end on one is normal without signal."""
    limits = start[:, None] + np.log([[1e-3, 1e4], [0.1, 100], [1e-4, 10]])
    best = minimize(loss, start, jac=True, bounds=limits, method="L-BFGS-B", tol=1e-4)
    return best.x, best.fun


REGRESSORS = {"ridge": ridge, "extra_trees": extra_trees, "gp": gp}
