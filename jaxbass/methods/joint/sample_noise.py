"""How summaries behave in a sample of a given size, learned by resampling the training runs."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged, thinned
from jaxbass.methods.joint.moments import Moments, Summaries

MOST_KEPT_A_RUN = 256
MOST_KEPT = 32768
PARTICLES_DRAWN = 40_000
FEWEST_RESAMPLES, MOST_RESAMPLES = 150, 1000
ENOUGH_TO_RESAMPLE = 40
MOST_LACKING, FEWEST_MATCHED = 0.1, 8


class SamplingModel(NamedTuple):
    """A sample's summaries are offset + slope · those of its whole run, plus N(0, covariance)."""

    offset: np.ndarray
    slope: np.ndarray
    covariance: np.ndarray
    remainders: np.ndarray  # [run, resample, 3]: see `Summaries.remainders`


class Reserve(NamedTuple):
    """Some particles of each training run, in a frame's coordinates; in order of size if that is given."""

    particles: Ragged
    sizes: np.ndarray | None
    summaries: np.ndarray  # [run, summary]: what resamples of `most_drawn` particles give on average

    @classmethod
    def of(cls, runs: Ragged, sizes: np.ndarray | None, summaries: Summaries) -> "Reserve":
        numbers = np.arange(len(runs.counts))
        # Resampling a run of a few particles says nothing of a large one.
        fewest = np.clip(np.quantile(runs.counts, 0.75, method="lower") // 4, 2, ENOUGH_TO_RESAMPLE)
        chosen = thinned(numbers[runs.counts >= fewest], MOST_KEPT // MOST_KEPT_A_RUN)
        order = np.arange(len(runs.values)) if sizes is None else np.lexsort((sizes, runs.each_row(numbers)))
        rows, counts = runs.holding(order).thinned(MOST_KEPT_A_RUN * np.isin(numbers, chosen))
        kept = Ragged(runs.values[rows], counts[chosen])
        reserve = cls(kept, None if sizes is None else sizes[rows], summaries(Moments.of(kept)))
        # Resamples repeat particles, which narrows their spread. A real sample as large has no such bias.
        alike = reserve.sampling_model(summaries, reserve.most_drawn)
        return reserve._replace(summaries=alike.offset + alike.slope * reserve.summaries)

    @property
    def most_drawn(self) -> int:
        return int(np.median(self.particles.counts))

    def sampling_model(
        self, summaries: Summaries, count: int, sizes: np.ndarray | None = None
    ) -> SamplingModel:
        """For `count` particles, matched to the sample's `sizes` if those are given."""
        drawn, runs = min(count, self.most_drawn), len(self.summaries)
        repeats = -(-np.clip(PARTICLES_DRAWN // drawn, FEWEST_RESAMPLES, MOST_RESAMPLES) // runs)
        # A fixed seed: this is part of the emulator, the same whichever seed calibrates.
        uniform = np.random.default_rng(0).random((runs, repeats, drawn))
        starts, counts = self.particles.starts[:, None, None], self.particles.counts[:, None, None]
        if sizes is None or self.sizes is None:
            rows, used = uniform * counts, np.ones(runs, bool)
        else:
            wanted = thinned(np.sort(sizes), drawn)
            nearest = np.array(
                [np.searchsorted(run, wanted) for run in np.split(self.sizes, starts.ravel()[1:])]
            )
            rows = np.clip(nearest[:, None] + (uniform - 0.5) * np.sqrt(counts), 0, counts - 1)
            # A run that lacks the sample's sizes could offer only its few nearest particles, again and again.
            lacking = np.mean((nearest == 0) | (nearest == counts[:, 0]), axis=1)
            used = lacking <= max(MOST_LACKING, np.sort(lacking)[min(runs, FEWEST_MATCHED) - 1])
        rows, own, runs = (starts + rows.astype(int))[used], self.summaries[used], int(used.sum())
        resampled = self.particles.values.take(rows.ravel(), axis=0)
        moments = Moments.of(Ragged(resampled, np.full(runs * repeats, drawn)))
        found, whole = summaries(moments).reshape(runs, repeats, -1), own - own.mean(0)
        slope = np.clip(np.sum(found.mean(1) * whole, 0) / np.maximum(np.sum(whole**2, 0), 1e-300), 0, 1)
        errors = (found - slope * own[:, None]).reshape(runs * repeats, -1)
        # Resampling n particles understates their variance by (n − 1) / n.
        covariance = np.atleast_2d(np.cov(errors.T)) * np.mean(counts / (counts - 1))
        # Noise fades in a larger sample, but what its sizes do to it does not.
        fading = drawn / count if sizes is None else 1
        return SamplingModel(
            fading * errors.mean(0),
            1 - fading * (1 - slope),
            fading * covariance,
            summaries.remainders(moments).reshape(runs, repeats, -1),
        )
