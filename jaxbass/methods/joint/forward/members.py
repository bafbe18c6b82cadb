"""The stack's members. Given its scales or its terms, each is a Bayesian linear regression on a basis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.linalg import lapack

from jaxbass.basics.ragged import some_of
from jaxbass.gp.kernel import Kernel, covariance
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.linear import linear_columns, linear_terms
from jaxbass.methods.joint.forward.noise import HeldOut
from jaxbass.methods.joint.forward.splines import FORM
from jaxbass.methods.joint.forward.tuning import Tuned
from jaxbass.runtime import pad, round_up
from jaxbass.spline.basis import Terms, basis
from jaxbass.spline.chain import Draws

_covariance = jax.jit(covariance)
_basis = jax.jit(lambda terms, x: basis(terms, x, FORM).T)


class Regression(NamedTuple):
    """The posterior of y = columns @ coefficients + noise, under a normal prior."""

    coefficients: np.ndarray  # [column, summary]
    root: np.ndarray  # [rank, column]: rootᵀ root is the coefficients' covariance, in units of the noise
    held_out: HeldOut

    @classmethod
    def fit(cls, columns: np.ndarray, precision: np.ndarray, runs: Runs) -> "Regression":
        weighted = columns.T * runs.weights
        root = _inverse_root(weighted @ columns + precision)
        coefficients = root.T @ (root @ (weighted @ runs.y))
        variances = np.sum((columns @ root.T) ** 2, 1)
        # Leaving a run out divides its residual and its variance by 1 − leverage.
        kept = np.maximum(1 - runs.weights * variances, 1e-9)
        held_out = HeldOut((runs.y - columns @ coefficients) / kept[:, None], variances / kept)
        return cls(coefficients, root, held_out)

    def on(self, functions: np.ndarray) -> "Regression":
        """The same on another basis, where the old columns are the new ones @ `functions`."""
        return self._replace(coefficients=functions @ self.coefficients, root=self.root @ functions.T)


class SmoothBasis(NamedTuple):
    """The functions on which "none", "linear" and "gp" are written: bumps, the constant, the linear terms.

    The Gaussian process's curved part is approximated by its values at a few of the runs, which keeps the
    cost of a prediction the same in a study of any size.
    """

    tuned: Tuned
    kernel: Kernel
    centres: np.ndarray  # [bump, condition]
    whitener: np.ndarray  # [bump, bump]
    bumps: np.ndarray  # [run, bump], whitened

    @classmethod
    def of(cls, runs: Runs, tuned: Tuned) -> "SmoothBasis":
        kernel = Kernel(runs.levels > 0, np.zeros(()), None, np.ones(()), np.exp(tuned.process.roughness))
        some = some_of(len(runs.x), c.MOST_TUNING_RUNS)
        candidates = runs.x[some]
        cross = correlations(kernel, runs.x, candidates)
        among = cross[some]
        # Pivoting picks, each time, the run of which the runs picked so far say least.
        _, order, rank, _ = lapack.dpstrf(among, tol=c.LEAST_BUMP_VARIANCE)
        chosen = order[: min(rank, c.BUMPS)] - 1
        whitener = pad(pad(_inverse_root(among[np.ix_(chosen, chosen)]), c.BUMPS), c.BUMPS, 1)
        bumps = pad(cross[:, chosen], c.BUMPS, 1) @ whitener.T
        return cls(tuned, kernel, pad(candidates[chosen], c.BUMPS), whitener, bumps)

    @property
    def curved(self) -> float:
        return float(np.exp(self.tuned.process.curved))

    def regressions(self, runs: Runs) -> list[Regression]:
        """Those of "none", "linear" and "gp"."""
        columns = np.column_stack([self.bumps, constant_and_linear(runs)])
        functions = np.eye(columns.shape[1])
        functions[: c.BUMPS, : c.BUMPS] = self.whitener.T
        inputs = linear_terms(runs.levels).input[:, 0]

        def fit(first: int, *variances: np.ndarray | float) -> Regression:
            precision = np.diag(1 / np.hstack(variances))
            used = slice(first, first + len(precision))
            return Regression.fit(columns[:, used], precision, runs).on(functions[:, used])

        # The kernel gives each level of a categorical condition half of that condition's variance.
        linear, slopes = (
            np.exp(each.slopes[inputs]) / (1 + (runs.levels[inputs] > 0)) for each in self.tuned
        )
        process = fit(0, np.full(c.BUMPS, self.curved), c.FLAT_VARIANCE, slopes)
        between_bumps = self.curved * np.maximum(0, 1 - np.sum(self.bumps**2, 1))
        held_out = process.held_out._replace(variances=process.held_out.variances + between_bumps)
        return [
            fit(c.BUMPS, c.FLAT_VARIANCE),
            fit(c.BUMPS, c.FLAT_VARIANCE, linear),
            process._replace(held_out=held_out),
        ]


class SplineAverage(NamedTuple):
    """The mean over several draws of the terms, each with its coefficients fitted to all the runs."""

    terms: Terms  # [term, factor]
    level: np.ndarray  # [summary]
    coefficients: np.ndarray  # [term, summary]
    residuals: np.ndarray  # [chain, run, summary]: held out, under that chain's draws alone

    @classmethod
    def of(cls, runs: Runs, chains: Sequence[Draws]) -> "SplineAverage":
        # As many draws of each chain as fit among the stack's terms, taken from its end.
        room = c.TERMS_STEP - constant_and_linear(runs).shape[1]
        most_terms = sum(draws.active.sum(1).max() for draws in chains)
        count = int(np.clip(room // max(1, most_terms), 1, c.AVERAGED_DRAWS_A_CHAIN))
        last = len(chains[0].log_g) - 1
        chosen = [(draws, i) for draws in chains for i in np.linspace(last, last // 4, count).astype(int)]
        each = [draws.terms.take((i, draws.active[i])) for draws, i in chosen]
        terms = jax.tree.map(lambda *parts: np.vstack(parts), *each)
        columns = np.hsplit(term_values(terms, runs.x), np.cumsum([len(part.input) for part in each])[:-1])
        fits = [
            _given_terms(runs, part, np.exp(draws.log_g[i]))
            for part, (draws, i) in zip(columns, chosen, strict=True)
        ]
        residuals = np.reshape([fit.held_out.residuals for fit in fits], (len(chains), count, *runs.y.shape))
        level = np.mean([fit.coefficients[0] for fit in fits], 0)
        coefficients = np.vstack([fit.coefficients[1:] for fit in fits]) / len(fits)
        return cls(terms, level, coefficients, residuals.mean(1))


def constant_and_linear(runs: Runs) -> np.ndarray:
    return np.column_stack([np.ones(len(runs.x)), linear_columns(runs.x, runs.levels)])


def _given_terms(runs: Runs, columns: np.ndarray, g: float) -> Regression:
    """Under the spline's own prior: a flat one on the constant, and Zellner's on the rest."""
    centred = columns - runs.weights @ columns / runs.weights.sum()
    precision = np.diag(np.full(1 + columns.shape[1], 1 / c.FLAT_VARIANCE))
    precision[1:, 1:] = centred.T * runs.weights @ centred / g
    return Regression.fit(np.column_stack([np.ones(len(columns)), columns]), precision, runs)


def term_values(terms: Terms, x: np.ndarray) -> np.ndarray:
    """[point, term] at the points x [point, condition]."""
    padded = jax.tree.map(lambda field: pad(field, round_up(len(field) or 1, c.TERMS_STEP)), terms)
    return _in_tiles(lambda tile: _basis(padded, tile.T), x)[:, : len(terms.input)]


def correlations(kernel: Kernel, x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[point, centre]: the kernel between the points x [point, condition] and the centres."""
    width = round_up(x.shape[1], c.CONDITIONS_STEP)
    kernel = jax.tree.map(lambda field: pad(field, width) if field.ndim else field, kernel)
    padded = pad(pad(centres, width, 1), round_up(len(centres), c.POINTS_A_TILE))
    return _in_tiles(lambda tile: _covariance(kernel, tile, padded), x)[:, : len(centres)]


def _in_tiles(function: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    """A compiled function of points. It sees tiles of one shape, and so is compiled once."""
    padded = pad(pad(x, round_up(x.shape[1], c.CONDITIONS_STEP), 1), round_up(len(x), c.POINTS_A_TILE))
    return np.vstack([function(tile) for tile in np.split(padded, len(padded) // c.POINTS_A_TILE)])[: len(x)]


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
