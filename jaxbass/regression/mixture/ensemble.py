"""Draws of the latent outputs: each comes from the spline's chains, or from the Gaussian process."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.errors import InputError
from jaxbass.gp.paths import Noises, Paths
from jaxbass.gp.process import Process, checked_throughout
from jaxbass.regression.chain_state import Sampling
from jaxbass.regression.mixture.held_out import CHECKED_ROWS, HeldOut
from jaxbass.regression.mixture.residuals import NoiseLaw
from jaxbass.regression.mixture.spread import spread_at, tail_scales, with_spread
from jaxbass.spline.basis import Form
from jaxbass.spline.chain import Draws
from jaxbass.spline.predict import Splines, predict

DRAWS_AVERAGED = 24  # of the spline, where a rough posterior mean will do
POINTS_AT_ONCE = 2048
_POSITIONS, _NOISES, _PATHS, _EXPANSION, _TAILS = range(5)  # a latent output's random streams


class Choice(NamedTuple):
    """What `fit` chose for one latent output. By default that is the spline, with normal noise."""

    share: float = 0.0  # of the draws that come from the process
    process: Process | None = None
    law: NoiseLaw | None = None
    spread: NoiseLaw | None = None  # of the process's draws about their mean


@dataclass(eq=False)
class Ensemble:
    """A fit in latent units. The process's draws are made on first use, from its record and the seed."""

    form: Form
    parts: list[Draws]
    choices: list[Choice]  # [latent]
    sampling: Sampling | None
    _paths: dict[int, Paths] = field(default_factory=dict, init=False)

    @property
    def fitted(self) -> Sampling:
        if self.sampling is None:
            raise InputError("Only a surface that jaxbass.fit made keeps its data and chains.")
        return self.sampling

    @property
    def count(self) -> int:
        return len(self.parts[0].log_g)

    @cached_property
    def from_process(self) -> np.ndarray:
        """[draw, latent]. The positions are random, so that any subset of the draws is a fair one."""
        marks = np.zeros((self.count, len(self.choices)), bool)
        for latent, choice in enumerate(self.choices):
            if choice.share:
                order = self._generator(latent, _POSITIONS).permutation(self.count)
                marks[order[: round(choice.share * self.count)], latent] = True
        return marks

    @property
    def with_process(self) -> list[int]:
        """The latent outputs that have draws from the process."""
        return np.flatnonzero(self.from_process.any(0)).tolist()

    @cached_property
    def splines(self) -> Splines:
        """The spline's draws, which are 0 where the process stands in."""
        splines = Splines.of(self.parts)
        if self.with_process:  # then each part is one latent output
            for leaf in jax.tree.leaves(splines):
                leaf[self.from_process] = 0
        return splines

    def paths(self, latent: int) -> Paths:
        if latent not in self._paths:
            rows, rng = self.fitted.rows(latent), self._generator(latent, _PATHS)
            self._paths[latent] = Paths.of(self._process(latent), rows, self._noises(latent), rng)
        return self._paths[latent]

    def expansion(self, latent: int, chosen: np.ndarray) -> Any:
        """The process's draws among those `chosen`, in the form that can be averaged over inputs."""
        every = self.paths(latent).expansion(self._generator(latent, _EXPANSION))
        return every._replace(coefficients=every.coefficients[self._places(latent, chosen)])

    def means(
        self, x: np.ndarray, chosen: np.ndarray, centre: np.ndarray, loadings: np.ndarray
    ) -> np.ndarray:
        """centre + latent outputs @ loadings, as [draw, point, output]."""
        marks, latents = self.from_process[chosen], self.with_process
        with_spline = ~marks.all(1)
        if with_spline.all():
            result = predict(self.splines.take(chosen), x, self.form, centre, loadings)
        else:
            result = np.tile(centre, (len(chosen), len(x), 1))
            result[with_spline] = predict(
                self.splines.take(chosen[with_spline]), x, self.form, centre, loadings
            )
        for start in range(0, len(x) if latents else 0, POINTS_AT_ONCE):
            points = x[start : start + POINTS_AT_ONCE]
            values = np.zeros((len(chosen), len(points), len(latents)))
            noise = self.noise_factors(points) ** 2 * self._rescaling
            for i, latent in enumerate(latents):
                values[marks[:, latent], :, i] = self._process_values(
                    latent, points, chosen, noise[:, latent]
                )
            for draw, own in zip(result, values, strict=True):
                draw[start : start + POINTS_AT_ONCE] += np.dot(own, loadings[latents])
        return result

    def average(self, x: np.ndarray) -> np.ndarray:
        """The latent outputs' posterior mean [point, latent], with the spline's part from a few draws."""
        shares, some = self.from_process.mean(0), Splines.of(self.parts).spaced(DRAWS_AVERAGED)
        mean = predict(some, x, self.form, 0 * shares, np.diag(1 - shares)).mean(0)
        for latent in self.with_process:
            mean[:, latent] += shares[latent] * self.paths(latent).mean().values(x)[0]
        return mean

    @cached_property
    def noise(self) -> np.ndarray:
        """[draw, part, own latent, own latent]: the noise's covariance at a typical row of average weight."""
        covariances, detail = self._fitted_noise
        scales = np.sqrt(self._rescaling * (1 - detail)).reshape(*covariances.shape[:-1], 1)
        return scales * covariances * scales.mT

    @property
    def detail(self) -> np.ndarray:
        """[latent]: the mean residual variance that the draws give to the function, and not to noise."""
        return self._rescaling * self._fitted_variances * self._fitted_noise[1].mean(0)

    def noise_factors(self, x: np.ndarray) -> np.ndarray:
        """[point, latent]: the noise's SD relative to that at a typical row."""
        factors = np.ones((len(x), len(self.choices)))
        laws = {i: choice.law for i, choice in enumerate(self.choices) if choice.law and choice.law.effects}
        by_value = any(effect.variable == x.shape[1] for law in laws.values() for effect in law.effects)
        values = self.average(x) if by_value else np.zeros_like(factors)
        for i, law in laws.items():
            factors[:, i] = np.sqrt(law.relative(np.column_stack([x, values[:, i]])))
        return factors

    def members(self, latent: int) -> tuple[HeldOut, HeldOut]:
        """The spline's and the process's held-out predictions. One that was not fitted copies the other."""
        x, y, weights = (part[:CHECKED_ROWS] for part in self.fitted.rows(latent))
        process = self.choices[latent].process
        theirs = process and self._process_held_out(latent, process)
        if theirs and self.fitted.settings.model == "gp":
            return theirs, theirs
        part, own = divmod(latent, len(self.choices) // len(self.parts))
        # A row stands for its copies, which the spline was given apart.
        copies = len(self.fitted.scores) / len(self.fitted.distinct.rows)
        ours = HeldOut.of_spline(self.parts[part], own, self.form, x, y, weights * copies)
        ours = ours._replace(noise=ours.noise * copies)
        return ours, theirs or ours

    @cached_property
    def held_out(self) -> list[HeldOut]:
        """The mixture's held-out predictions of each latent output."""
        return [HeldOut.mixed(*self.members(i), choice.share) for i, choice in enumerate(self.choices)]

    def every_row(self) -> list[HeldOut]:
        """`held_out` for all training rows, in their order. Unchecked ones keep their own slight pull."""
        sampling, found = self.fitted, []
        rows, owner = sampling.distinct
        rest = rows[CHECKED_ROWS:]
        unchecked = sampling.scores[rest] - (self.average(sampling.observations.x[rest]) if len(rest) else 0)
        for held, residuals in zip(self.held_out, unchecked.T, strict=True):
            others = residuals, *(np.full(len(rest), np.median(part)) for part in held[1:])
            found.append(HeldOut(*(np.append(*pair)[owner] for pair in zip(held, others, strict=True))))
        return found

    def at_own_rows(self, most_leverage: float) -> tuple[np.ndarray, ...]:
        """The process at each training row, split into a part of bounded leverage and an independent rest.

        Returns:
            As [row, latent], the first part's posterior means and SDs, and the rest's variances over σ²,
            given the other rows. Then the share [draw, latent] of σ² that `noise` holds, which is not detail.
        """
        sampling = self.fitted
        means, sds, rest = np.zeros((3, *sampling.scores.shape))
        for i in self.with_process:
            process = checked_throughout(self._process(i), sampling.rows(i))
            residuals, own, noise = np.array(self._process_held_out(i, process))[:, sampling.distinct.owner]
            first = np.minimum(own, most_leverage * (own + noise))
            unexplained = 1 - first / (own + noise)
            means[:, i], sds[:, i] = (
                sampling.scores[:, i] - unexplained * residuals,
                np.sqrt(first * unexplained),
            )
            rest[:, i] = (own - first) / (process.noise * self._rescaling[i])
        return means, sds, rest, 1 - self._fitted_noise[1]

    @cached_property
    def _fitted_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's own residual covariance, and the share [draw, latent] of it that is detail."""
        covariances = np.stack([part.noise for part in self.parts], axis=1)
        detail = np.zeros(self.from_process.shape)
        for latent in self.with_process:
            marks = self.from_process[:, latent]
            covariances[marks, latent, 0, 0], detail[marks, latent] = self._noises(latent)
        return covariances, detail

    @property
    def _fitted_variances(self) -> np.ndarray:
        return np.diagonal(self._fitted_noise[0], axis1=2, axis2=3).mean(0).ravel()

    @property
    def _rescaling(self) -> np.ndarray:
        """[latent]: a law's variance over that of the draws, which is in the units of the refit's weights."""
        pairs = zip(self.choices, self._fitted_variances, strict=True)
        return np.array([choice.law.variance / fitted if choice.law else 1 for choice, fitted in pairs])

    def _process(self, latent: int) -> Process:
        process = self.choices[latent].process
        assert process is not None
        return process

    def _process_held_out(self, latent: int, process: Process) -> HeldOut:
        x, y, weights = (part[: len(process.residuals)] for part in self.fitted.rows(latent))
        held, law = HeldOut.of_process(process, weights), self.choices[latent].spread
        return with_spread(held, process, law, x, y, self.fitted.levels) if law else held

    def _process_values(self, latent: int, x: np.ndarray, chosen: np.ndarray, noise: Any) -> np.ndarray:
        """[draw, point], for those of the `chosen` draws that come from the process."""
        paths, places, law = self.paths(latent), self._places(latent, chosen), self.choices[latent].spread
        if law is None:
            return paths.values(x, places, noise)
        mean, deviations = paths.about_mean(x, places, noise)
        tails = tail_scales(law, len(paths.weights), self._generator(latent, _TAILS))[places, None]
        return mean + tails * np.sqrt(spread_at(law, x, mean, self.fitted.levels)) * deviations

    def _noises(self, latent: int) -> Noises:
        count = self.from_process[:, latent].sum()
        return Noises.of(self._process(latent), count, self._generator(latent, _NOISES))

    def _places(self, latent: int, chosen: np.ndarray) -> np.ndarray:
        """The positions among the process's own draws of those `chosen` draws that come from it."""
        marks = self.from_process[:, latent]
        return (np.cumsum(marks) - 1)[chosen[marks[chosen]]]

    def _generator(self, latent: int, stream: int) -> np.random.Generator:
        # A chain's stream has a path of two numbers, so one of three is never the same.
        return np.random.default_rng(runtime.key_data(self.fitted.settings.seed, latent, 0, stream))
