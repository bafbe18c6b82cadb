"""How the summaries behave in a sample of a given size, learned by resampling the training runs."""

from typing import NamedTuple

import numpy as np

from jaxbass.basics.ragged import Ragged, some_of, thinned
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.summaries.directions import Directions, Summarised
from jaxbass.methods.joint.summaries.images import ImageEffects


class SampleNoise(NamedTuple):
    """A sample's summaries are offset + slope · those of its whole run, plus N(0, covariance)."""

    offset: np.ndarray  # [summary]
    slope: np.ndarray  # [summary]
    covariance: np.ndarray  # [summary, summary]
    remainders: np.ndarray  # [run, resample, 3]: see `Summarised`

    def with_images(self, images: ImageEffects, excess: float) -> "SampleNoise":
        """For a sample whose particles are more concentrated in a few images than usual, by `excess`."""
        drawn = np.random.default_rng(0).choice(images.remainders, self.remainders.shape[:2])
        return self._replace(
            offset=self.offset + excess * images.bias,
            covariance=self.covariance + max(0, excess) * images.covariance,
            remainders=self.remainders + max(0, excess) * drawn,
        )


class Reserve(NamedTuple):
    """Some particles of each training run, in `Coordinates`. They are in order of size, if that is given."""

    particles: Ragged
    sizes: np.ndarray | None
    summaries: np.ndarray  # [run, summary]: what resamples of `most_drawn` particles give on average
    largest: Summarised | None = None  # those resamples, which every sample as large as that would draw again

    @classmethod
    def of(cls, runs: Ragged, sizes: np.ndarray | None, directions: Directions) -> "Reserve":
        numbers = np.arange(len(runs.counts))
        # Resampling a run of a few particles says nothing of a large sample, so the smallest are left out.
        fewest = np.clip(np.quantile(runs.counts, 0.75, method="lower") // 4, 2, c.ENOUGH_TO_RESAMPLE)
        large = numbers[runs.counts >= fewest]
        chosen = large[some_of(len(large), c.KEPT_RUNS)]
        order = np.arange(len(runs.values)) if sizes is None else np.lexsort((sizes, runs.each_row(numbers)))
        rows, counts = runs.holding(order).thinned(c.KEPT_A_RUN * np.isin(numbers, chosen))
        kept = Ragged(runs.values[rows], counts[chosen])
        reserve = cls(kept, None if sizes is None else sizes[rows], directions(kept).values)
        reserve = reserve._replace(largest=reserve._resamples(directions, reserve.most_drawn, None)[0])
        # Resamples repeat particles, which narrows their spread. A real sample as large has no such bias.
        alike = reserve.resampled(directions, reserve.most_drawn)
        return reserve._replace(summaries=alike.offset + alike.slope * reserve.summaries)

    @property
    def most_drawn(self) -> int:
        return int(np.median(self.particles.counts))

    def resampled(self, directions: Directions, count: int, sizes: np.ndarray | None = None) -> SampleNoise:
        """The noise of `count` particles, matched to the sample's `sizes` if those are given."""
        drawn, counts = min(count, self.most_drawn), self.particles.counts
        if self.largest is not None and drawn == self.most_drawn and sizes is None:
            (found, remainders), own = self.largest, self.summaries
        else:
            (found, remainders), own = self._resamples(directions, drawn, sizes)
        whole = own - own.mean(0)
        slope = np.clip(np.sum(found.mean(1) * whole, 0) / np.maximum(np.sum(whole**2, 0), 1e-300), 0, 1)
        errors = (found - slope * own[:, None]).reshape(-1, own.shape[1])
        # Resampling n particles understates their variance by (n − 1) / n.
        covariance = np.atleast_2d(np.cov(errors.T)) * np.mean(counts / (counts - 1))
        # Sampling variance and bias fall as 1 / n. The effect of sieving does not depend on n.
        fading = drawn / count if sizes is None else 1
        return SampleNoise(fading * errors.mean(0), 1 - fading * (1 - slope), fading * covariance, remainders)

    def _resamples(
        self, directions: Directions, drawn: int, sizes: np.ndarray | None
    ) -> tuple[Summarised, np.ndarray]:
        """Resamples [run, resample, ...], and their runs' own summaries."""
        runs = len(self.summaries)
        repeats = -(-np.clip(c.PARTICLES_DRAWN // drawn, *c.RESAMPLES) // runs)
        # The seed is fixed because this is part of the emulator, whichever seed calibrates.
        uniform = np.random.default_rng(0).random((runs, repeats, drawn))
        starts, counts = self.particles.starts[:, None, None], self.particles.counts[:, None, None]
        rows, used = (
            (uniform * counts, np.ones(runs, bool)) if sizes is None else self._matched(uniform, sizes)
        )
        rows, runs = (starts + rows.astype(int))[used], int(used.sum())
        resamples = Ragged(self.particles.values.take(rows.ravel(), axis=0), np.full(runs * repeats, drawn))
        found = Summarised(*(part.reshape(runs, repeats, -1) for part in directions(resamples)))
        return found, self.summaries[used]

    def _matched(self, uniform: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows [run, resample, particle] near these sizes within each run, and which runs have such sizes."""
        assert self.sizes is not None
        wanted, counts = thinned(np.sort(sizes), uniform.shape[2]), self.particles.counts[:, None, None]
        runs = self.particles.holding(self.sizes).split()
        below, up_to = (
            np.array([np.searchsorted(run, wanted, side) for run in runs]) for side in ("left", "right")
        )
        nearest = (below + up_to) / 2  # the middle of a tie
        rows = np.clip(nearest[:, None] + (uniform - 0.5) * np.sqrt(counts), 0, counts - 1)
        # A run that lacks the sample's sizes could offer only its few nearest particles, again and again.
        lacking = np.mean((up_to == 0) | (below == counts[:, 0]), axis=1)
        return rows, lacking <= max(c.MOST_LACKING, np.sort(lacking)[min(len(runs), c.FEWEST_MATCHED) - 1])
