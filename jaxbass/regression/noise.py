"""What a new observation adds to a surface's mean: noise, and the error of dropped components."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.regression.output_map import OutputMap
from jaxbass.spline.chain import Draws


class Noise(NamedTuple):
    """A root of each draw's covariance for an observation of average weight; see `OutputMap`."""

    latent: np.ndarray  # [draw, part, own latent, own latent]
    loadings: np.ndarray  # [part, own latent, output]
    correlation: np.ndarray  # [normal, latent]
    dropped: np.ndarray  # [normal, output]

    @classmethod
    def of(cls, parts: list[Draws], outputs: OutputMap, draws: Any, noise: bool, dropped: bool) -> "Noise":
        roots = np.linalg.cholesky(np.stack([part.noise[draws] for part in parts], axis=1)).mT
        loadings = outputs.loadings.reshape(len(parts), -1, len(outputs.names))
        correlation = np.eye(len(outputs.loadings)) if outputs.correlation is None else outputs.correlation
        left_out = np.zeros((1, 1)) if outputs.dropped is None else outputs.dropped
        return cls(roots, loadings, correlation * noise, left_out * dropped)

    def root(self, draw: int) -> np.ndarray:
        """[normal, output]"""
        return self.correlation @ np.concatenate(self.latent[draw] @ self.loadings) + self.dropped

    def sd(self) -> np.ndarray:
        """[draw, output]"""
        return np.array([np.hypot.reduce(self.root(draw), initial=0) for draw in range(len(self.latent))])

    def add_to(self, means: np.ndarray, spreads: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Changes means [draw, point, output] in place. `spreads` [point] scales each point's share."""
        if self.correlation.any() or self.dropped.any():
            for draw, values in enumerate(means):
                root = self.root(draw)
                values += (spreads[:, None] * rng.standard_normal((len(spreads), len(root)))) @ root
        return means
