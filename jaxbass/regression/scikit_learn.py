"""`fit` as a scikit-learn regressor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxbass.basics.limits import enforce
from jaxbass.regression.assessment import batches
from jaxbass.regression.fitting import fit
from jaxbass.regression.observations import read_weights


class BASSRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Predicts the posterior mean. The parameters are those of `jaxbass.fit`, and `surface_` is its result.

    >>> X = np.random.default_rng(0).random((200, 3))
    >>> BASSRegressor().fit(X, X[:, 0] * X[:, 1]).score(X, X[:, 0] * X[:, 1]) > 0.99
    True
    """

    def __init__(
        self,
        *,
        model: str = "auto",
        noise: str = "auto",
        degree: int | None = None,
        max_order: int | None = None,
        categorical: Sequence[str | int] | None = None,
        prior: Mapping[str, Any] | None = None,
        components: float | None = None,
        shared: bool = False,
        iterations: int | None = None,
        chains: int | None = None,
        temperatures: int | Sequence[float] | None = None,
        device: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.noise = noise
        self.degree = degree
        self.max_order = max_order
        self.categorical = categorical
        self.prior = prior
        self.components = components
        self.shared = shared
        self.iterations = iterations
        self.chains = chains
        self.temperatures = temperatures
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, weights: Any = None, sample_weight: Any = None) -> "BASSRegressor":
        """Fit the surface, and return this regressor.

        Args:
            X: [row, input], as an array or a DataFrame.
            y: [row] or [row, output].
            weights: each row's precision, as for `jaxbass.fit`.
            sample_weight: how many times each row was observed, as elsewhere in scikit-learn. What is left
                after rounding to a whole number of 1 or more acts as a precision.

        >>> x = np.linspace(0, 1, 30)
        >>> BASSRegressor(model="gp").fit(x[:, None], x**2, sample_weight=np.full(30, 2)).n_features_in_
        1
        """
        checks = {"multi_output": True, "y_numeric": True, "ensure_min_samples": 2}
        cells, y = validate_data(self, X, y, **checks, **self._cell_checks(X))
        options = self.get_params()
        state = options.pop("random_state")
        seed = int(state) if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31)
        table = X if isinstance(X, pd.DataFrame) else cells
        if sample_weight is not None:
            rows, weights = _repeated(
                read_weights(sample_weight, len(y), "sample_weight"), read_weights(weights, len(y))
            )
            table, y = _rows_of(table, rows), y[rows]
        self.surface_ = fit(table, y, weights=weights, seed=seed, **options)
        self.output_shape_ = y.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean, as [row] or [row, output].

        Args:
            X: [row, input], as in training.
            return_std: also return the mean's posterior SD, which leaves out the noise.

        >>> x = np.linspace(0, 1, 30)
        >>> BASSRegressor(model="gp").fit(x[:, None], x**2).predict([[0.5]]).round(2)
        array([0.25])
        """
        check_is_fitted(self)
        cells = validate_data(self, X, reset=False, **self._cell_checks(X))
        if isinstance(X, pd.DataFrame):  # as an array, True beside numbers would become 1.0, another level
            cells = X.set_axis(self.surface_.inputs.names, axis=1)
        mean, sd = np.empty((2, len(cells), *self.output_shape_))
        values_a_row = len(self.surface_.term_counts) * len(self.surface_.outputs.names)
        for rows in batches(len(cells), values_a_row):
            draws = self.surface_.predict(_rows_of(cells, rows), device=self.device)
            draws = draws.reshape(len(draws), *mean[rows].shape)
            mean[rows], sd[rows] = draws.mean(0), draws.std(0)
        return (mean, sd) if return_std else mean

    def _cell_checks(self, X: Any) -> dict[str, Any]:
        has_labels = self.categorical is not None or isinstance(X, pd.DataFrame)
        return {"dtype": None if has_labels else "numeric"}


def _repeated(counts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position as often as it counts, and precisions that keep its total at count × weight."""
    copies = np.where(counts > 0, np.maximum(1, np.rint(counts)), 0)
    enforce("rows", int(copies.sum()), "X, repeated by sample_weight,", "Pass precisions as weights=.")
    rows = np.repeat(np.arange(len(counts)), copies.astype(int))
    return rows, (weights * counts)[rows] / copies[rows]


def _rows_of(table: Any, rows: Any) -> Any:
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]
