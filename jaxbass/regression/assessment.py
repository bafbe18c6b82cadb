"""Judging a surface by observations: held-out scores, and the export to ArviZ."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.checks import check_level
from jaxbass.basics.errors import InputError
from jaxbass.basics.intervals import crps
from jaxbass.regression.convergence import by_chain
from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.regression.mixture.held_out import CHECKED_ROWS
from jaxbass.regression.noise import Noise
from jaxbass.regression.output_map import OutputMap
from jaxbass.spline.predict import predict

VALUES_AT_ONCE = 2**23
# Pareto's k is about a row's leverage, and more where its residual is large. Drawing nothing would also fail:
# the process's ratios would be nearly equal, and among the spline's they would spoil the fit of the tail.
MOST_LEVERAGE = 0.1


def batches(rows: int, values_a_row: int) -> Iterator[slice]:
    """Slices that cover the rows in bounded memory; one even if there are no rows."""
    step = max(1, VALUES_AT_ONCE // values_a_row)
    return (slice(start, start + step) for start in range(0, max(1, rows), step))


def score_table(
    errors: Iterable[tuple[np.ndarray, np.ndarray]], names: list[str], level: float
) -> pd.DataFrame:
    """Scores from batches of prediction − observation: the estimate's [row, output], and each draw's."""
    check_level(level)
    rows = []
    for estimate, draws in errors:
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        rows.append([estimate, crps(draws, 0), (lower <= 0) & (upper >= 0), upper - lower])
    estimate, *others = np.concatenate(rows, axis=1)
    if not len(estimate):
        raise InputError("A score needs at least one row.")
    columns = [np.hypot.reduce(estimate, initial=0) / np.sqrt(len(estimate)), *np.mean(others, axis=1)]
    return pd.DataFrame(
        np.transpose(columns), pd.Index(names, name="output"), ["rmse", "crps", "coverage", "width"]
    )


def left_out_errors(
    ensemble: Ensemble, outputs: OutputMap, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches for `score_table`, from the leave-one-out predictions of the checked training rows."""
    sampling, noise = ensemble.fitted, Noise.of(ensemble, outputs, slice(None), True, True)
    seen, rows = sampling.observations, sampling.distinct.rows[:CHECKED_ROWS]
    residuals, variances, _ = np.transpose(ensemble.held_out, (1, 2, 0))
    estimate = outputs.centre + (sampling.scores[rows] - residuals) @ outputs.loadings - seen.y[rows]
    spreads, factors = np.sqrt(seen.weights.mean() / seen.weights[rows]), ensemble.noise_factors(seen.x[rows])
    # The process's draws count some of the noise as detail of the function, which held-out variances do not.
    variances = variances + ensemble.detail * (spreads[:, None] * factors) ** 2
    for some in batches(len(rows), ensemble.count * len(outputs.names)):
        latent = np.sqrt(variances[some]) * rng.standard_normal((ensemble.count, *variances[some].shape))
        yield (
            estimate[some],
            noise.add_to(estimate[some] + latent @ outputs.loadings, spreads[some], factors[some], rng),
        )


def log_likelihoods(ensemble: Ensemble, outputs: OutputMap, rng: np.random.Generator) -> np.ndarray:
    """[draw, row]: the log density of each training row, in a form that importance sampling can use.

    A process can follow a row so closely that no reweighting of its draws undoes the row's pull. So only a
    part of its value there is drawn, and the rest is integrated out. The leave-one-out density is the same.
    """
    seen, marks = ensemble.fitted.observations, ensemble.from_process[:, None]
    noise, found = Noise.of(ensemble, outputs, slice(None), True, True), []
    spreads, factors = np.sqrt(seen.weights.mean() / seen.weights), ensemble.noise_factors(seen.x)
    centres, sds, rest, kept = ensemble.at_own_rows(MOST_LEVERAGE)
    for rows in batches(len(seen.y), ensemble.count * len(outputs.names)):
        spline = predict(ensemble.splines, seen.x[rows], ensemble.form, outputs.centre, outputs.loadings)
        process = centres[rows] + sds[rows] * rng.standard_normal((ensemble.count, *sds[rows].shape))
        residuals = seen.y[rows] - spline - marks * process @ outputs.loadings
        squares = (factors[rows] ** 2 + marks * rest[rows] / spreads[rows, None] ** 2) / kept[:, None]
        found.append(noise.log_likelihood(residuals, spreads[rows], np.sqrt(squares)))
    return np.hstack(found)


def data_tree(
    groups: dict[str, dict[str, tuple[list[str], np.ndarray]]], chains: int, outputs: list[str]
) -> Any:
    """An xarray DataTree from each group's variables, as their axes and values. "draw" is split by chain."""
    try:
        import xarray
    except ImportError as error:
        raise InputError("The export to ArviZ needs xarray: install jaxbass[arviz].") from error

    def dataset(variables: dict[str, tuple[list[str], np.ndarray]]) -> Any:
        found = xarray.Dataset(
            {
                name: (["chain", *axes], by_chain(values, chains)) if "draw" in axes else (axes, values)
                for name, (axes, values) in variables.items()
            }
        )
        return found.assign_coords(
            {a: outputs if a == "output" else range(n) for a, n in found.sizes.items()}
        )

    return xarray.DataTree.from_dict({name: dataset(variables) for name, variables in groups.items()})
