"""Whether the files or labelled parts of a sample are one material.

Different materials calibrated as one sample would give a confident answer that is true of none of them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtri

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing
from jaxbass.basics.ragged import thinned
from jaxbass.inverse.replicates import scatter
from jaxbass.study.sample import Parts, Sample

Likelihoods = Callable[[list[Sample]], Sequence[Any]]

MOST_PARTS = 8  # that are compared at once: each costs as much as preparing a whole sample
SHARED = 0.8  # of the noise between runs: the run's own effect, which all its parts have
# Parts are refused if they scatter this many times as far as chance allows once in a thousand samples. Halves
# and images of simulated, yeast and bubble runs reached 1.2, and groups of three particles 1.6.
MARGIN, CHANCE = 2.0, 1e-3
SHUFFLES = 4  # which give the scatter of random parts to about ±20%


def refuse_unlike_parts(sample: Sample, likelihoods: Likelihoods) -> None:
    """Raise `InputError` if parts differ by more than sampling and the study's images account for."""
    for division in sample.divisions:
        for groups in _groups_to_compare(division.codes):
            distance, dof = scatter(likelihoods([sample.rows(rows) for rows in groups]), SHARED)
            excess = distance / (MARGIN * chdtri(dof, CHANCE))
            # Where runs differ by little more than sampling, SHARED is too large. Random parts show that.
            if excess > 1 and excess > _by_chance(sample, groups, likelihoods):
                raise InputError(_refusal(division))


def _by_chance(sample: Sample, groups: list[np.ndarray], likelihoods: Likelihoods) -> float:
    """The scatter for each degree of freedom, with the particles dealt at random into like groups."""
    rng, rows, ratios = np.random.default_rng(0), np.concatenate(groups), []
    for _ in range(SHUFFLES):
        dealt = np.split(rng.permutation(rows), np.cumsum([len(group) for group in groups])[:-1])
        distance, dof = scatter(likelihoods([sample.rows(each) for each in dealt]), SHARED)
        ratios.append(distance / dof)
    return float(np.mean(ratios))


def _groups_to_compare(codes: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Sets of groups of rows. Of many parts, some are compared alone, and all in stretches of neighbours."""
    present = np.unique(codes)
    if len(present) > 1:
        yield [np.flatnonzero(codes == code) for code in thinned(present, MOST_PARTS)]
    if len(present) > MOST_PARTS:
        yield [np.flatnonzero(np.isin(codes, some)) for some in np.array_split(present, MOST_PARTS)]


def _refusal(division: Parts) -> str:
    if division.column is None:
        what, each, call = "The sample's files", "--each", "calibrate_each"
    else:
        what = f"The groups in the sample's column {division.column!r}"
        each, call = f"--each --sample {division.column!r}", f"calibrate_each with sample={division.column!r}"
    return (
        f"{what} ({listing(division.names, 4)}) differ by more than the images of one run do, so they seem "
        f"to be different materials. To calibrate them apart, use {each} (in Python, {call}). To treat them "
        "as one sample even so, use --pool (pool=True)."
    )
