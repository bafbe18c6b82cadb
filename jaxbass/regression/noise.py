"""What a new observation adds to a surface's mean: noise, and the error of dropped components."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.regression.mixture.residuals import log_density
from jaxbass.regression.output_map import OutputMap


class Noise(NamedTuple):
    """Roots of each draw's covariance, at a typical row of average weight; see `OutputMap`."""

    latent: np.ndarray  # [draw, part, own latent, own latent]
    loadings: np.ndarray  # [latent, output]
    correlation: np.ndarray  # [normal, latent]
    dropped: np.ndarray  # [normal, output]
    dofs: list[float | None]  # [latent]: of Student-t noise

    @classmethod
    def of(cls, ensemble: Ensemble, outputs: OutputMap, draws: Any, noise: bool, dropped: bool) -> "Noise":
        roots = np.linalg.cholesky(ensemble.noise[draws]).mT
        correlation = np.eye(len(outputs.loadings)) if outputs.correlation is None else outputs.correlation
        left_out = np.zeros((len(correlation), 1)) if outputs.dropped is None else outputs.dropped
        dofs = [choice.law and choice.law.dof for choice in ensemble.choices]
        return cls(roots, outputs.loadings, correlation * noise, left_out * dropped, dofs)

    def root(self, draw: int) -> np.ndarray:
        """[normal, latent]"""
        parts = self.correlation.reshape(len(self.correlation), len(self.latent[draw]), -1)
        return np.einsum("npi,pij->npj", parts, self.latent[draw]).reshape(self.correlation.shape)

    def sd(self) -> np.ndarray:
        """[draw, output]; for Student-t noise, its scale."""
        roots = (self.root(draw) @ self.loadings + self.dropped for draw in range(len(self.latent)))
        return np.array([np.hypot.reduce(root, initial=0) for root in roots])

    def add_to(
        self, means: np.ndarray, spreads: np.ndarray, factors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Change means [draw, point, output] in place.

        `spreads` [point] scales all that a point gets, and `factors` [point, latent] its latent noise.
        """
        if self.correlation.any() or self.dropped.any():
            heavy = [i for i, dof in enumerate(self.dofs) if dof]
            dofs = np.array([self.dofs[i] for i in heavy], float)
            for draw, values in enumerate(means):
                normals = spreads[:, None] * rng.standard_normal((len(spreads), len(self.correlation)))
                latent = np.dot(normals, self.root(draw)) * factors
                if heavy:
                    latent[:, heavy] *= np.sqrt(dofs / rng.chisquare(dofs, (len(spreads), len(heavy))))
                values += np.dot(latent, self.loadings) + np.dot(normals, self.dropped)
        return means

    def log_likelihood(self, residuals: np.ndarray, spreads: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """[draw, point] from residuals [draw, point, output]: the sum of the outputs' marginal log densities.

        `spreads` and `factors` are as for `add_to`, but `factors` is [draw, point, latent].
        An output has the tails of the latent output that adds most to its noise. A constant one is left out.
        """
        sizes = np.abs(self.loadings).max(0) + np.abs(self.dropped).max(0)
        shown = np.flatnonzero(sizes)
        loadings = self.loadings[:, shown] / sizes[shown]
        dropped = np.broadcast_to(self.dropped, (len(self.dropped), len(sizes)))[:, shown] / sizes[shown]
        leading = np.argmax(np.linalg.norm(self.root(0), axis=0)[:, None] * np.abs(loadings), axis=0)
        groups = {dof: [self.dofs[i] == dof for i in leading] for dof in self.dofs}
        total = np.full(residuals.shape[:2], -np.log(sizes[shown]).sum())
        for draw, own in enumerate(residuals):
            roots = self.root(draw) * factors[draw, :, None] @ loadings + dropped
            variances, own = np.sum(roots**2, axis=1) * spreads[:, None] ** 2, own[:, shown] / sizes[shown]
            for dof, outputs in groups.items():
                total[draw] += log_density(own[:, outputs], variances[:, outputs], dof).sum(1)
        return total
