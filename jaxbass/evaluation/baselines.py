"""Direct baselines: regress each condition on a summary of the run, with no forward model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from threadpoolctl import ThreadpoolController

from jaxbass.basics.ragged import Ragged
from jaxbass.calibration.posterior import Posterior
from jaxbass.evaluation.regressors import REGRESSORS, Predictions
from jaxbass.methods.scores import NormalScores
from jaxbass.study.conditions.scales import from_scale, to_scale
from jaxbass.study.study import Study

# A baseline's "draws" are its predictive distribution's quantiles, which carry no Monte Carlo error.
QUANTILES = (np.arange(2000) + 0.5) / 2000
Regress = Callable[[np.ndarray], Predictions]
_THREADS = ThreadpoolController()


def summarise(
    runs: Sequence[np.ndarray], parts: Sequence[np.ndarray], samples: Sequence[np.ndarray]
) -> np.ndarray:
    """[run then sample, summary]: each feature's mean and log SD, as normal scores learnt from `runs`.

    `parts` holds the particles of each run to summarise. Where a run is one row, such as a spectrum, the
    row is its own summary: normal scores would only bend what is linear.
    """
    if all(len(run) == 1 for run in runs):
        return np.array([run.mean(axis=0) for run in (*parts, *samples)])
    counts = np.array([len(run) for run in (*parts, *samples)])
    stacked = NormalScores.fit(Ragged.of(runs))(np.concatenate([*parts, *samples])).astype(float)
    scores = np.split(stacked, np.cumsum(counts)[:-1])
    means, variances = (np.array([moment(run, axis=0) for run in scores]) for moment in (np.mean, np.var))
    # One more particle's worth of the usual spread gives a lone particle, or a run of ties, a log SD.
    variances += np.mean(variances[: len(runs)], axis=0) / counts[:, None]
    return np.column_stack([means, np.log(np.maximum(variances, 1e-12)) / 2])


def predict_directly(
    method: str, study: Study, summaries: np.ndarray, knowns: Sequence[Mapping[str, Any]], seed: int
) -> list[Posterior]:
    """Each sample's unknown conditions by the regressor `method`, from `summaries` [run then sample, ...]."""
    runs, log = len(study.design), study.log
    given = [name for name in study.conditions if any(name in known for known in knowns)]
    columns = [summaries, *(_encoded(study.design[name], knowns, log.get(name)) for name in given)]
    inputs = _standardised(np.column_stack(columns), runs)

    def regress(applies: np.ndarray, target: np.ndarray) -> Predictions:
        centre, spread = target.mean(), target.std()
        with _THREADS.limit(limits=1, user_api="blas"):  # threads only slow such small matrices down
            new, held_out = REGRESSORS[method](
                inputs[:runs][applies], (target - centre) / spread, inputs[runs:], seed
            )
        return centre + spread * new, centre + spread * held_out

    draws, prior = {}, {}
    for name, column in study.design.drop(columns=given).items():
        values, on_its_runs = column.dropna(), partial(regress, column.notna().to_numpy())
        if name in study.categorical:
            draws[name], prior[name] = _classify(on_its_runs, pd.Categorical(values, study.levels[name]))
        else:
            scaled = _estimate(on_its_runs, to_scale(values.to_numpy(), log.get(name)))
            least = 0 if name in log else -np.inf
            draws[name], prior[name] = (
                np.maximum(from_scale(np.array(each), log.get(name)), least) for each in scaled
            )
    return [
        Posterior(
            method, pd.DataFrame({name: draws[name][row] for name in draws}), pd.DataFrame(prior), log=log
        )
        for row in range(len(knowns))
    ]


def _encoded(values: pd.Series, knowns: Sequence[Mapping[str, Any]], offset: float | None) -> np.ndarray:
    """[run then sample, column] for a known condition; a sample that lacks it gets the training mean."""
    every = pd.Series([*values, *(known.get(str(values.name), np.nan) for known in knowns)])
    if offset is not None:  # a lone zero control has no logarithm once it is held out
        every = to_scale(every.clip(lower=values.min() / 10), offset)
    columns = pd.get_dummies(every.to_frame(), dtype=float).mask(every.isna(), axis=0)
    return columns.fillna(columns[: len(values)].mean()).to_numpy()


def _standardised(inputs: np.ndarray, runs: int) -> np.ndarray:
    """Scaled by the first `runs` rows, less the columns that are constant there (but never none)."""
    centre, spread = inputs[:runs].mean(axis=0), inputs[:runs].std(axis=0)
    varies = spread > 1e-12 * np.abs(centre)
    return (inputs - centre)[:, varies] / spread[varies] if varies.any() else np.zeros((len(inputs), 1))


def _estimate(regress: Regress, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Student-t draws as wide as the errors on runs left out of training; the same about the plain mean."""
    estimates, held_out = regress(values)
    shape = stats.t.ppf(QUANTILES, len(values) - 1)
    error = np.sqrt(np.mean((held_out - values) ** 2))
    return [estimate + error * shape for estimate in estimates], values.mean() + values.std(ddof=1) * shape


def _classify(regress: Regress, values: pd.Categorical) -> tuple[list[pd.Categorical], pd.Categorical]:
    """Regress each level's indicator, then trust the result as far as it held on runs left out."""
    indicators = np.eye(len(values.categories))[values.codes]
    shares = indicators.mean(axis=0)
    new, held_out = (np.column_stack(part) for part in zip(*map(regress, indicators.T), strict=True))

    def log_probabilities(scores: np.ndarray, trust: float) -> np.ndarray:
        return log_softmax(np.log(shares) + trust * (scores - shares), axis=1)

    # One run's worth of doubt, so that a clean split of a few runs is not taken for certainty.
    targets = indicators + shares / len(indicators)
    fitted = minimize_scalar(
        lambda trust: -np.sum(targets * log_probabilities(held_out, trust)), bounds=(0, 50)
    )

    def as_draws(probabilities: np.ndarray) -> pd.Categorical:
        codes = np.searchsorted(np.cumsum(probabilities), QUANTILES)
        return pd.Categorical.from_codes(codes, values.categories)

    return [as_draws(row) for row in np.exp(log_probabilities(new, fitted.x))], as_draws(shares)
