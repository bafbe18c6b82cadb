"""Conditional means of an ensemble's draws, and their variances by quasi-Monte Carlo integration.

A spline's variances have a closed form. So do a process's, but as sums of huge terms that cancel, and float64
cannot add them. Its conditional means are stable, so only their variances are integrated numerically.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.spline import sobol
from jaxbass.spline.predict import predict

NODES = 512  # midpoints, on which a factor of the kernel is averaged over a uniform input
POINTS, POINTS_AT_ONCE = 4096, 1024  # all variances use the same points, so that their errors mostly cancel


class Conditionals:
    """E[f | some inputs] for the `chosen` draws, with the inputs independent and spread by `measure`."""

    def __init__(self, ensemble: Ensemble, chosen: np.ndarray, measure: sobol.Measure) -> None:
        self.form, self.measure, self.marks = ensemble.form, measure, ensemble.from_process[chosen]
        self.with_spline = ~self.marks.all(1)
        self.splines = ensemble.splines.take(chosen[self.with_spline])
        self.factor_means = sobol.factor_means(self.splines, self.form, measure)
        self.expansions = {latent: ensemble.expansion(latent, chosen) for latent in ensemble.with_process}
        self.input_means = {i: each.input_means(*self._rule()) for i, each in self.expansions.items()}

    def values(self, inputs: Iterable[int], x: np.ndarray) -> np.ndarray:
        """[draw, point, latent], up to a constant for each draw that does not depend on `inputs`."""
        kept, latents = np.isin(np.arange(x.shape[1]), list(inputs)), self.marks.shape[1]
        values = np.zeros((len(self.marks), len(x), latents))
        splines = sobol.given(self.splines, self.factor_means, kept)
        values[self.with_spline] = predict(splines, x, self.form, np.zeros(latents), np.eye(latents))
        for i, expansion in self.expansions.items():
            values[self.marks[:, i], :, i] = expansion.given(kept, self.input_means[i]).values(x)
        return values

    def variances(self, inputs: frozenset[int], loadings: np.ndarray) -> np.ndarray:
        """Var E[f @ loadings | inputs], as [draw, output]."""
        x = self._points
        origin = self.values(inputs, x[:1])
        total, products = np.zeros_like(origin), np.zeros((len(origin), len(loadings), len(loadings)))
        for some in np.split(x, POINTS // POINTS_AT_ONCE):
            values = self.values(inputs, some) - origin
            total, products = total + values.sum(1, keepdims=True), products + values.mT @ values
        covariances = products / len(x) - total.mT @ total / len(x) ** 2
        return np.sum(covariances @ loadings * loadings, axis=1)

    @cached_property
    def _points(self) -> np.ndarray:
        """Sobol' points at the centres of their strata, so that each input follows the midpoint rule."""
        from scipy.stats import qmc  # slow to import

        low, high, nodes, weights = self.measure
        ranks = (np.floor(qmc.Sobol(len(low), seed=0).random(POINTS) * POINTS) + 0.5) / POINTS
        x = low + ranks * (high - low)
        for i in np.flatnonzero(weights.any(1)):
            x[:, i] = nodes[i, np.searchsorted(np.cumsum(weights[i]), ranks[:, i])]
        return x

    def _rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights [input, node] for every input, uniform ones included."""
        low, high, nodes, weights = self.measure
        midpoints = low[:, None] + (np.arange(NODES) + 0.5) / NODES * (high - low)[:, None]
        uniform = np.repeat(~weights.any(1, keepdims=True) / NODES, NODES, axis=1)
        return np.hstack([nodes, midpoints]), np.hstack([weights, uniform])
