"""From particles to the summaries that the joint method models, and how noisy a sample's are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.basics.ragged import Ragged, lone
from jaxbass.methods.joint.coordinates import Frame
from jaxbass.methods.joint.forward import Runs, linear_noise
from jaxbass.methods.joint.moments import Moments, Summaries
from jaxbass.methods.joint.sample_noise import Reserve, SamplingModel
from jaxbass.methods.protocol import Training

LARGEST_SAMPLING_SHARE = 0.9


@dataclass(eq=False)
class Summariser:
    """From particles to scaled summaries, as learned from the training runs."""

    frame: Frame
    summaries: Summaries
    centre: np.ndarray
    scale: np.ndarray
    reserve: Reserve | None  # None for one row a run
    typical_count: float  # the particles in a run of weight 1
    remainders: np.ndarray  # [run, 3]: what a new run's would be, for one row a run

    @classmethod
    def fit(cls, training: Training, components: int | None) -> tuple["Summariser", Runs]:
        """Also the training runs, summarised."""
        particles, size = Ragged.of(training.particles), training.size
        many = np.median(particles.counts) >= 2
        if size is not None and not many:
            raise InputError("size needs several particles a run, and most of these runs have one.")
        frame = Frame.of_particles(particles, size) if many else Frame.of_rows(particles)
        coordinates, tame = frame(particles)
        counts, moments = coordinates.counts, Moments.of(coordinates)
        if many:
            summaries = Summaries.of_particles(moments, counts, components)
        else:
            summaries = Summaries.of_rows(moments, training.x, components)
        y = summaries(moments)
        runs = Runs(training.x, y - y.mean(0), np.ones(len(y)), training.levels, training.seed)
        reserve, remainders = None, summaries.remainders(moments)
        if many:
            reserve = Reserve.of(
                coordinates, None if size is None else particles.values[tame, size], summaries
            )
            runs = runs._replace(weights=_weights(runs, counts, reserve, summaries))
        else:
            # A run helps to place the axes, and so lies nearer to them than a new one would.
            leverage = np.sum(runs.y**2 / np.sum(runs.y**2, 0), 1) + 1 / len(y)
            remainders = remainders * [1, 0, 0] / np.maximum(1 - leverage, 0.1)[:, None] ** 2
        scale = _residual_sd(runs)
        summariser = cls(
            frame, summaries, y.mean(0), scale, reserve, 1 / np.mean(runs.weights / counts), remainders
        )
        return summariser, runs._replace(y=runs.y / scale)

    def observe(self, sample: np.ndarray, shifted: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Observation":
        """`shifted` holds the sample moved up and down by each feature's measurement error."""
        coordinates, tame = self.frame(lone(sample))
        moments, count, outputs = Moments.of(coordinates), len(coordinates.values), len(self.scale)
        sizes = None if self.frame.size is None else sample[tame, self.frame.size]
        noise = SamplingModel(
            np.zeros(outputs), np.ones(outputs), np.zeros((outputs, outputs)), self.remainders[:, None]
        )
        if self.reserve is not None:
            noise = self.reserve.sampling_model(self.summaries, count, sizes)
        # The emulator's own covariance already holds the sampling noise of a typical run.
        counted = count if sizes is None or self.reserve is None else min(count, self.reserve.most_drawn)
        covariance = noise.covariance * max(0, 1 - counted / self.typical_count)
        pairs = [Moments.of(Ragged.of([self.frame.coordinates(each) for each in pair])) for pair in shifted]
        for up, down in (self.summaries(pair) for pair in pairs):
            covariance = covariance + np.outer(up - down, up - down) / 4
        values = (self.summaries(moments)[0] - noise.offset - noise.slope * self.centre) / self.scale
        usual = noise.remainders + self._remainders_of_errors(pairs, noise.remainders.shape[:2])
        remainder_p = _remainder_p(self.summaries.remainders(moments)[0], usual)
        # Scores are flat beyond the study's values, so such a sample would pass for its most extreme run.
        if self.frame.scores.far_outside(sample).mean() > 0.5:
            remainder_p = 0.0
        return Observation(
            values,
            noise.slope,
            covariance / np.outer(self.scale, self.scale),
            remainder_p,
            len(sample) - count,
        )

    def _remainders_of_errors(self, pairs: Sequence[Moments], shape: tuple[int, ...]) -> np.ndarray:
        """[*shape, 3]: draws of what the stated measurement errors add to a run's remainders."""
        if not pairs:
            return np.zeros(3)
        draws = np.random.default_rng(0).normal(size=(*shape, len(pairs)))
        errors = Moments(
            *(draws @ [(up - down) / 2 for up, down in field] for field in zip(*pairs, strict=True))
        )
        mean, spread = self.summaries.mean_centre + errors.mean, self.summaries.spread_centre + errors.spread
        return np.abs(self.summaries.remainders(errors._replace(mean=mean, spread=spread)))

    def typical_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """A run's mean scores as centre [feature] + scaled summaries @ loadings [summary, feature]."""
        axes = self.summaries.mean_axes
        loadings = runtime.pad(axes.T @ self.frame.loadings, len(self.scale))
        centre = self.frame.centre + self.summaries.mean_centre @ self.frame.loadings + self.centre @ loadings
        return centre, self.scale[:, None] * loadings


class Observation(NamedTuple):
    """values = slope · (the run's scaled summaries) + N(0, covariance)."""

    values: np.ndarray
    slope: np.ndarray
    covariance: np.ndarray
    remainder_p: float
    wild: int


def _residual_sd(runs: Runs) -> np.ndarray:
    return np.maximum(np.sqrt(np.diag(linear_noise(runs)[0])), 1e-4 * runs.y.std(0) + 1e-12)


def _weights(runs: Runs, counts: np.ndarray, reserve: Reserve, summaries: Summaries) -> np.ndarray:
    """One scalar a run stands in for Σ + W/n, by the share of residual variance that is sampling noise."""
    if counts.min() == counts.max():
        return np.ones(len(counts))
    pilot = int(min(np.median(counts), 64))
    sampling = np.diag(reserve.sampling_model(summaries, pilot).covariance) * pilot * np.mean(1 / counts)
    share = np.mean(np.minimum(sampling / _residual_sd(runs) ** 2, LARGEST_SAMPLING_SHARE))
    weights = 1 / (1 - share + share / counts / np.mean(1 / counts))
    return weights / weights.mean()


def _remainder_p(found: np.ndarray, usual: np.ndarray) -> float:
    """The chance that a run of the study leaves as much unsummarised, in the worst respect checked."""
    checked = usual.min((0, 1)) > 1e-12
    if not checked.any():
        return 1.0
    # The fourth root of a sum of squares is near normal, whether it has few terms or many.
    runs, roots = len(usual), usual[..., checked].reshape(-1, checked.sum()) ** 0.25
    sd = roots.std(0, ddof=1) * np.sqrt(1 + 1 / runs) + 0.01 * roots.mean(0)
    excess = (found[checked] ** 0.25 - roots.mean(0)) / sd
    return float(min(1, checked.sum() * stdtr(min(runs - 1, 10), -excess.max())))
