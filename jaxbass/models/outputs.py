"""Outputs by name and in the user's units, as a linear map of the latent outputs that are sampled."""

from dataclasses import dataclass

import numpy as np

from jaxbass.models.storage import Saveable


@dataclass(eq=False)
class OutputMap(Saveable):
    """outputs = centre + latent @ loadings, plus standard normals @ dropped in a new observation."""

    names: list[str]
    centre: np.ndarray  # [output]
    loadings: np.ndarray  # [latent, output]
    dropped: np.ndarray | None = None  # [any, output]: a root of the covariance that the loadings leave out
    scalar: bool = False  # results have no output axis
