"""Whether another seed would give the same surface, and how well the chains mixed."""

from typing import Any

import numpy as np

from jaxbass.basics import mixing
from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.spline.kernel import BLOCK
from jaxbass.spline.predict import Splines, predict

PROBES = 64
LARGEST_SEED_ERROR = 1 / 8  # of an interval's width
FEWEST_DRAWS = 100  # with fewer, each end of a 95% interval rests on one or two of them
FEWEST_FOR_RHAT = 8  # draws of a chain
NORMAL_END = 1.96  # of a 95% interval, in SDs
END_ERROR = 2.67  # the standard error of that end from n independent draws, in SDs × √n


def by_chain(values: np.ndarray, chains: int) -> np.ndarray:
    """[draw, ...] as [chain, draw, ...]."""
    return values.reshape(chains, -1, *values.shape[1:])


def seed_error(ensemble: Ensemble, loadings: np.ndarray) -> float:
    """The standard error, over seeds, of the ends of the mean's 95% interval, as a share of its width.

    It is the root mean square over some training rows, for the worst output. Chains are independent, so the
    spline's part is a jackknife over them. That needs no chain to have mixed, but it needs two chains: with
    one, the result is NaN. The process is the same for every seed, and adds only a finite sample's error.
    """
    sampling, shares = ensemble.fitted, ensemble.from_process.mean(0)
    chains, rows = sampling.settings.chains, sampling.distinct.rows[:PROBES]
    finite = END_ERROR**2 / ensemble.count
    if np.all(shares == 1):
        return float(np.sqrt(finite) / (2 * NORMAL_END))
    if chains == 1:
        return np.nan
    latent = 0 * shares, np.eye(len(shares))
    draws = by_chain(
        predict(Splines.of(ensemble.parts), sampling.observations.x[rows], ensemble.form, *latent), chains
    )
    centre = draws.mean((0, 1))
    # Each chain left out in turn: the others' first and second moments about the centre of all.
    first, second = (
        (moment.sum(0) - moment) / (chains - 1)
        for moment in (np.mean((draws - centre) ** k, 1) for k in (1, 2))
    )
    offset, variance = np.zeros((2, *centre.shape))
    for i, choice in enumerate(ensemble.choices):
        if choice.process:
            # Held-out moments, taken back to those of the fit that has seen the row.
            noise = choice.process.noise / sampling.rows(i).weights[:PROBES]
            kept = noise / (noise + choice.process.variances[:PROBES])
            offset[:, i] = sampling.scores[rows, i] - kept * choice.process.residuals[:PROBES] - centre[:, i]
            variance[:, i] = kept * choice.process.variances[:PROBES]
    means = (1 - shares) * first + shares * offset
    variances = (1 - shares) * second + shares * (variance + offset**2) - means**2
    loadings = loadings / np.maximum(np.abs(loadings).max(0), np.finfo(float).tiny)
    means, sds = means @ loadings, np.sqrt(np.maximum(variances, 0) @ loadings**2)
    errors = (
        (chains - 1) * (means.var(0) + NORMAL_END**2 * sds.var(0)) / np.maximum(np.mean(sds**2, 0), 1e-300)
    )
    return float(np.sqrt(errors.mean(0).max() + finite) / (2 * NORMAL_END))


def diagnose(ensemble: Ensemble, loadings: np.ndarray) -> dict[str, Any]:
    """See `Surface.diagnostics`. Terms come and go, so chains are compared on what the terms imply."""
    sampling, latent, error = ensemble.fitted, len(ensemble.choices), seed_error(ensemble, loadings)
    probes = sampling.observations.x[sampling.distinct.rows[:PROBES]]
    means = ensemble.means(probes, np.arange(ensemble.count), np.zeros(latent), np.eye(latent))
    quantities = [np.diagonal(ensemble.noise, axis1=2, axis2=3), means]
    quantities = [part.reshape(ensemble.count, -1) for part in quantities]
    rhat, ess = rhat_and_ess(by_chain(np.hstack(quantities), sampling.settings.chains))
    return {
        "converged": error <= LARGEST_SEED_ERROR and ensemble.count >= FEWEST_DRAWS,
        "seed_error": error,
        "iterations": sampling.blocks * BLOCK,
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


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each quantity in [chain, draw, quantity]; NaN if the chains are too short to tell."""
    if draws.shape[1] < FEWEST_FOR_RHAT:
        return np.full(draws.shape[2], np.nan), np.full(draws.shape[2], np.nan)
    return np.asarray(mixing.rhat(draws, ranked=True)), np.asarray(mixing.ess(draws, ranked=True))
