"""Errors of unknown size. Each point of a grid of sizes is one draw of the likelihood, so they sum out."""

from itertools import product
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbass import runtime
from jaxbass.basics.ragged import thinned
from jaxbass.inverse.space import with_known
from jaxbass.inverse.student import StudentMixture
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.observing import Observed
from jaxbass.methods.protocol import Inference, Query

SIZES = 9  # of each error. Neighbours then differ by about a factor of 2, which Student-t tails bridge
NEGLIGIBLE = 0.3  # the least size adds this share of the noise's SD, in the direction where it adds most
DRAWS = 512  # of the conditions, over which the sizes' probabilities are averaged
MEANINGS = {"error": "measurement error", "discrepancy": "smooth discrepancy along curves"}


def grid_of_sizes(forward: Any, observed: Observed) -> np.ndarray:
    """[draw, error]: even in the logarithm, from too small to matter to larger than the runs differ."""
    assert observed.unsized is not None
    own = np.mean(forward.covariance, 0) * np.outer(observed.slope, observed.slope)
    noise = own + observed.covariance + 1e-9 * np.eye(len(own))
    ladders = []
    for covariance in observed.unsized.values():
        reach = np.sqrt(np.abs(np.linalg.eigvals(np.linalg.solve(noise, covariance))).max())
        least = NEGLIGIBLE / max(reach, 10 * NEGLIGIBLE / c.LARGEST_INFERRED)
        ladders.append(np.geomspace(least, c.LARGEST_INFERRED, SIZES))
    return np.array(list(product(*ladders)))


def report_sizes(query: Query, observed: Observed, likelihood: StudentMixture, found: Inference) -> None:
    """Add each error's median size and 90% interval to the diagnostics, and a note in words."""
    assert observed.unsized is not None
    draws = thinned(found.draws, DRAWS)
    points = with_known(query.space, draws.T, np).astype(np.float32)
    with jax.enable_x64(False):
        (chances,) = runtime.in_batches(runtime.compiled(_chances), [(likelihood, points)], 1e7)
    phrases = []
    for name, sizes in zip(observed.unsized, grid_of_sizes(query.model.forward, observed).T, strict=True):
        ladder, rung = np.unique(np.log(sizes), return_inverse=True)
        # Each size stands for those within half a step of it.
        edges = np.append(ladder, 2 * ladder[-1] - ladder[-2]) - (ladder[1] - ladder[0]) / 2
        below = np.append(0, np.cumsum(np.bincount(rung, chances)))
        middle, lower, upper = np.exp(np.interp([0.5, 0.05, 0.95], below, edges)).tolist()
        found.diagnostics.update({f"{name}_size": middle, f"{name}_lower": lower, f"{name}_upper": upper})
        phrases.append(f"{MEANINGS[name]} {middle:.2g} ({lower:.2g} to {upper:.2g})")
    start = "Inferred sizes, as shares of each feature's SD in the study, with 90% intervals"
    found.notes.append(f"{start}: {'; '.join(phrases)}.")


def _chances(case: tuple[StudentMixture, Array]) -> Array:
    likelihood, points = case
    return jax.nn.softmax(likelihood.each_draw(points)[0], axis=0).mean(1)
