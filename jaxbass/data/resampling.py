"""How summaries behave in a sample of a given size, learned by resampling the training runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbass.data.summaries import Moments, Summaries
from jaxbass.data.transforms import thinned

MOST_KEPT_A_RUN = 256
MOST_KEPT = 32768
PARTICLES_DRAWN = 40_000
FEWEST_RESAMPLES, MOST_RESAMPLES = 150, 1000


class SamplingModel(NamedTuple):
    """A sample's summaries are offset + slope · those of its whole run, plus N(0, covariance)."""

    offset: np.ndarray
    slope: np.ndarray
    covariance: np.ndarray
    remainders: np.ndarray  # [run, resample, 3]: see `Summaries.remainders`


class Reserve(NamedTuple):
    """Some particles of each training run, in a frame's coordinates; in order of size if that is given."""

    particles: np.ndarray  # [particle, axis], run after run
    sizes: np.ndarray | None
    counts: np.ndarray  # [run]
    summaries: np.ndarray  # [run, summary]: of these particles

    @classmethod
    def of(
        cls, runs: Sequence[np.ndarray], sizes: Sequence[np.ndarray] | None, summaries: Summaries
    ) -> "Reserve":
        chosen = thinned(np.flatnonzero([len(run) > 1 for run in runs]), MOST_KEPT // MOST_KEPT_A_RUN)
        order = {i: np.arange(len(runs[i])) if sizes is None else np.argsort(sizes[i]) for i in chosen}
        rows = {i: thinned(order[i], MOST_KEPT_A_RUN) for i in chosen}
        kept = [runs[i][rows[i]] for i in chosen]
        kept_sizes = None if sizes is None else np.concatenate([sizes[i][rows[i]] for i in chosen])
        counts = np.array([len(run) for run in kept])
        return cls(np.concatenate(kept), kept_sizes, counts, summaries(Moments.of_runs(kept)))

    def sampling_model(
        self, summaries: Summaries, count: int, sizes: np.ndarray | None = None
    ) -> SamplingModel:
        """For `count` particles, matched to the sample's `sizes` if those are given."""
        drawn, runs = min(count, MOST_KEPT_A_RUN), len(self.counts)
        repeats = -(-np.clip(PARTICLES_DRAWN // drawn, FEWEST_RESAMPLES, MOST_RESAMPLES) // runs)
        # A fixed seed: this is part of the emulator, the same whichever seed calibrates.
        uniform = np.random.default_rng(0).random((runs, repeats, drawn))
        starts, counts = (part[:, None, None] for part in (np.cumsum(self.counts) - self.counts, self.counts))
        if sizes is None or self.sizes is None:
            rows = uniform * counts
        else:
            wanted = thinned(np.sort(sizes), drawn)
            nearest = np.array(
                [np.searchsorted(run, wanted) for run in np.split(self.sizes, starts.ravel()[1:])]
            )
            rows = np.clip(nearest[:, None] + (uniform - 0.5) * np.sqrt(counts), 0, counts - 1)
        moments = Moments.of(self.particles[starts + rows.astype(int)])
        found, whole = summaries(moments), self.summaries - self.summaries.mean(0)
        slope = np.clip(np.sum(found.mean(1) * whole, 0) / np.maximum(np.sum(whole**2, 0), 1e-300), 0, 1)
        errors = (found - slope * self.summaries[:, None]).reshape(runs * repeats, -1)
        # Resampling n particles understates their variance by (n − 1) / n.
        covariance = np.atleast_2d(np.cov(errors.T)) * np.mean(self.counts / (self.counts - 1))
        # Noise fades in a larger sample, but what its sizes do to it does not.
        fading = drawn / count if sizes is None else 1
        return SamplingModel(
            fading * errors.mean(0),
            1 - fading * (1 - slope),
            fading * covariance,
            summaries.remainders(moments),
        )
