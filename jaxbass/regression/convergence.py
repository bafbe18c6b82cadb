"""How well a regression's chains mixed, and their draws in the form that ArviZ reads."""

from typing import Any

import numpy as np

from jaxbass import runtime
from jaxbass.basics import mixing
from jaxbass.basics.errors import InputError
from jaxbass.regression.chain_state import Sampling
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.spline.kernel import BLOCK
from jaxbass.spline.predict import Splines, predict

PROBES = 64
LARGEST_RHAT = 1.1
FEWEST_DRAWS = 8  # of a chain


def by_chain(values: np.ndarray, chains: int) -> np.ndarray:
    """[draw, ...] as [chain, draw, ...]."""
    return values.reshape(chains, -1, *values.shape[1:])


def diagnose(sampling: Sampling, parts: list[Draws], form: Form) -> dict[str, Any]:
    """Terms come and go, so chains are compared on what they imply: predictions at training rows, and noise.

    `*_rhat` and `*_ess` are medians over the points and components; `rhat` and `ess` are the worst of all.
    """
    latent = sampling.scores.shape[1]
    x = sampling.observations.x
    probes = x[np.unique(np.arange(PROBES) * len(x) // PROBES)]
    with runtime.using():
        means = predict(Splines.of(parts), probes, form, np.zeros(latent), np.eye(latent))
        noise = np.hstack([np.diagonal(part.noise, axis1=1, axis2=2) for part in parts])
        quantities = np.hstack([noise, means.reshape(len(means), -1)])
        rhat, ess = rhat_and_ess(by_chain(quantities, sampling.settings.chains))
    return {
        "converged": bool(rhat.max() <= LARGEST_RHAT),
        "rhat": float(rhat.max()),
        "ess": float(ess.min()),
        "predictions_rhat": float(np.median(rhat[latent:])),
        "predictions_ess": float(np.median(ess[latent:])),
        "noise_rhat": float(np.median(rhat[:latent])),
        "noise_ess": float(np.median(ess[:latent])),
        "acceptance": sampling.accepted / (sampling.blocks * BLOCK),
        # A pair of rungs meets every other block.
        "swap_rates": (2 * sampling.swaps[:-1] / sampling.blocks).tolist(),
    }


def data_tree(variables: dict[str, tuple[list[str], np.ndarray]], chains: int, outputs: list[str]) -> Any:
    """`variables` holds each name's axes after the first, and its values [draw, ...]."""
    try:
        import xarray
    except ImportError as error:
        raise InputError("The export to ArviZ needs xarray: install jaxbass[arviz].") from error
    posterior = xarray.Dataset(
        {
            name: (["chain", "draw", *axes], by_chain(values, chains))
            for name, (axes, values) in variables.items()
        }
    )
    labels = {axis: outputs if axis == "output" else range(size) for axis, size in posterior.sizes.items()}
    return xarray.DataTree.from_dict({"posterior": posterior.assign_coords(labels)})


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each quantity in [chain, draw, quantity]; NaN if the chains are too short to tell."""
    if draws.shape[1] < FEWEST_DRAWS:
        return np.full(draws.shape[2], np.nan), np.full(draws.shape[2], np.nan)
    return np.asarray(mixing.rhat(draws, ranked=True)), np.asarray(mixing.ess(draws, ranked=True))
