"""How well a regression's chains mixed, and their draws in the form that ArviZ reads."""

from functools import cache
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.spline.kernel import BLOCK
from jaxbass.spline.predict import Splines, predict

if TYPE_CHECKING:
    from jaxbass.regression.surface import Surface

PROBES = 64
LARGEST_RHAT = 1.1
FEWEST_DRAWS = 8  # of a chain


def by_chain(surface: "Surface", values: np.ndarray) -> np.ndarray:
    """[draw, ...] as [chain, draw, ...]."""
    return values.reshape(surface.fitted.settings.chains, -1, *values.shape[1:])


def diagnose(surface: "Surface") -> dict[str, Any]:
    """Terms come and go, so chains are compared on what they imply: predictions at training rows, and noise.

    `*_rhat` and `*_ess` are medians over the points and components; `rhat` and `ess` are the worst of all.
    """
    sampling, latent = surface.fitted, len(surface.outputs.loadings)
    x = sampling.observations.x
    probes = x[np.unique(np.arange(PROBES) * len(x) // PROBES)]
    with runtime.using():
        means = predict(Splines.of(surface.parts), probes, surface.form, np.zeros(latent), np.eye(latent))
        noise = np.hstack([np.diagonal(part.noise, axis1=1, axis2=2) for part in surface.parts])
        rhat, ess = mixing(by_chain(surface, np.hstack([noise, means.reshape(len(means), -1)])))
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


def mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and ESS of each quantity in [chain, draw, quantity]; NaN if the chains are too short to tell."""
    if draws.shape[1] < FEWEST_DRAWS:
        return np.full(draws.shape[2], np.nan), np.full(draws.shape[2], np.nan)
    rhat, ess = _compiled()(draws)
    return np.asarray(rhat), np.asarray(ess)


@cache
def _compiled() -> Any:
    from blackjax.diagnostics import ess_bulk, rhat  # slow to import, and a fit does not need it

    return jax.jit(lambda draws: (rhat(draws), ess_bulk(draws)))


def data_tree(surface: "Surface", X: Any) -> Any:
    try:
        import xarray
    except ImportError as error:
        raise InputError("The export to ArviZ needs xarray: install jaxbass[arviz].") from error
    output = [] if surface.outputs.scalar else ["output"]
    variables = {"noise_sd": (output, surface.noise_sd), "terms": ([], surface.term_counts)}
    if X is not None:
        variables["mean"] = (["point", *output], surface.predict(X))
    posterior = xarray.Dataset(
        {
            name: (["chain", "draw", *axes], by_chain(surface, values))
            for name, (axes, values) in variables.items()
        }
    )
    labels: dict[Any, Any] = {axis: range(size) for axis, size in posterior.sizes.items()}
    labels |= dict.fromkeys(output, surface.outputs.names)
    return xarray.DataTree.from_dict({"posterior": posterior.assign_coords(labels)})
