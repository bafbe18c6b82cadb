"""What a new observation adds to a surface's mean: noise, and the error of dropped components."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.models.outputs import OutputMap
from jaxbass.spline.chain import Draws


class Noise(NamedTuple):
    """At average weight, standard normals @ `latent` @ `loadings`, plus others @ `dropped`."""

    latent: np.ndarray  # [draw, part, own latent, own latent]
    loadings: np.ndarray  # [part, own latent, output]
    dropped: np.ndarray  # [any, output]

    @classmethod
    def of(cls, parts: list[Draws], outputs: OutputMap, draws: Any, noise: bool, dropped: bool) -> "Noise":
        roots = np.linalg.cholesky(np.stack([part.noise[draws] for part in parts], axis=1)).mT
        loadings = outputs.loadings.reshape(len(parts), -1, len(outputs.names))
        left_out = outputs.dropped if dropped and outputs.dropped is not None else outputs.loadings[:0]
        return cls(roots if noise else roots[:, :, :0], loadings, left_out)

    def root(self, draw: int) -> np.ndarray:
        return np.vstack([*(self.latent[draw] @ self.loadings), self.dropped])

    def sd(self) -> np.ndarray:
        """[draw, output]"""
        return np.array([np.hypot.reduce(self.root(draw), initial=0) for draw in range(len(self.latent))])

    def add_to(self, means: np.ndarray, spreads: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Changes means [draw, point, output] in place. `spreads` [point] scales each point's share."""
        if self.latent.size or self.dropped.size:
            for draw, values in enumerate(means):
                root = self.root(draw)
                values += (spreads[:, None] * rng.standard_normal((len(spreads), len(root)))) @ root
        return means
