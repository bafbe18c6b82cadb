"""What `fit` gains by choosing its model and noise: `python -m benchmarks.models {functions,table,noise}`."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean, norm
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import jaxbass
from benchmarks.functions import UNSEEN
from jaxbass.basics.intervals import crps

ROWS, TEST_ROWS = 250, 1000
NOISE_SHARE = 0.2  # of the function's SD
OUTLIER_SHARE, OUTLIER_SIZES = 0.04, (5, 30)  # the sizes are in noise SDs


def tuned_process(x: np.ndarray, y: np.ndarray, x_test: np.ndarray, noise: bool) -> np.ndarray:
    """Quantiles [level, point] of scikit-learn's process: a length an input, Matérn or RBF by likelihood."""
    low, span, lengths = x.min(0), np.ptp(x, axis=0), (np.ones(x.shape[1]), (1e-2, 1e3))
    white, fits = kernels.WhiteKernel(0.01, (1e-9, 2)), []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for shape in (kernels.RBF(*lengths), kernels.Matern(*lengths, nu=2.5)):
            process = GaussianProcessRegressor(kernels.ConstantKernel() * shape + white, normalize_y=True)
            fits.append(process.fit((x - low) / span, y))
    best = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)
    mean, sd = best.predict((x_test - low) / span, return_std=True)
    variance = np.maximum(sd**2 - (not noise) * best.kernel_.k2.noise_level * y.var(), 0)
    return mean + np.sqrt(variance) * norm.ppf((np.arange(500) + 0.5) / 500)[:, None]


def compared(
    x: np.ndarray, y: np.ndarray, x_test: np.ndarray, truth: np.ndarray, noise: bool
) -> dict[str, float]:
    """The default's CRPS over each rival's. With `noise`, draws are of a new observation."""
    surface = jaxbass.fit(x, y)
    draws = surface.predict(x_test, noise=noise)
    rivals = jaxbass.fit(x, y, model="bass").predict(x_test, noise=noise), tuned_process(x, y, x_test, noise)
    spline, process = (crps(draws, truth).mean() / crps(theirs, truth).mean() for theirs in rivals)
    row = {"over_spline": spline, "over_sklearn": process, "coverage": _coverage(draws, truth)}
    return row | {"gp_share": surface.chosen["gp"].iloc[0]}


def _coverage(draws: np.ndarray, truth: np.ndarray) -> float:
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.mean((lower <= truth) & (truth <= upper))


def _problems() -> Iterator[tuple[Any, ...]]:
    """A function's name, training inputs and values, test inputs and values in its SDs, and a generator."""
    for seed, (name, (function, inputs)) in enumerate(UNSEEN.items()):
        rng = np.random.default_rng(seed)
        x, x_test = rng.random((ROWS, inputs)), rng.random((TEST_ROWS, inputs))
        sd = function(x_test).std()
        yield name, x, function(x) / sd, x_test, function(x_test) / sd, rng


def functions() -> Iterator[dict[str, Any]]:
    """Without noise, draws are of a new observation; with it, of the mean."""
    for name, x, values, x_test, truth, rng in _problems():
        for noisy in (False, True):
            y = values + noisy * NOISE_SHARE * rng.normal(size=ROWS)
            yield {"case": name + ", noisy" * noisy} | compared(x, y, x_test, truth, not noisy)


def table(path: Path | None, inputs: list[str], outputs: list[str]) -> Iterator[dict[str, Any]]:
    """Train on a random `ROWS` rows and score the rest. The default table is scikit-learn's on diabetes."""
    rows = pd.read_csv(path) if path else load_diabetes(as_frame=True).frame
    inputs, outputs = (inputs, outputs) if path else (list(rows.columns[:-1]), ["target"])
    rows = rows.sample(frac=1, random_state=0)
    for name in outputs:
        x, y = rows[inputs].to_numpy(float), rows[name].to_numpy(float)
        yield {"case": name} | compared(x[:ROWS], y[:ROWS], x[ROWS:], y[ROWS:], True)


def noise() -> Iterator[dict[str, Any]]:
    """RMSE over that of normal noise on clean data, and coverage where the noise rises tenfold along x1."""
    for name, x, values, x_test, truth, rng in _problems():
        errors, outlying = NOISE_SHARE * rng.normal(size=ROWS), rng.permutation(ROWS) < OUTLIER_SHARE * ROWS
        outliers = outlying * NOISE_SHARE * rng.choice([-1, 1], ROWS) * rng.uniform(*OUTLIER_SIZES, ROWS)
        fits = [jaxbass.fit(x, values + errors, noise=kind) for kind in ("normal", "auto")]
        fits.append(jaxbass.fit(x, values + errors + outliers))
        plain, clean, spoilt = (np.linalg.norm(fit.predict(x_test).mean(0) - truth) for fit in fits)
        draws = jaxbass.fit(x, values + errors * (0.2 + 1.8 * x[:, 0])).predict(x_test, noise=True)
        observed = truth + NOISE_SHARE * (0.2 + 1.8 * x_test[:, 0]) * rng.normal(size=TEST_ROWS)
        ends = {"quiet_coverage": x_test[:, 0] < 0.2, "noisy_coverage": x_test[:, 0] > 0.8}
        covered = {end: _coverage(draws[:, rows], observed[rows]) for end, rows in ends.items()}
        yield {
            "case": name,
            "clean_over_normal": clean / plain,
            "outliers_over_normal": spoilt / plain,
        } | covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["functions", "table", "noise"])
    parser.add_argument("--csv", type=Path, help="for `table`, in place of the diabetes table")
    for columns in ("--inputs", "--outputs"):
        parser.add_argument(columns, type=lambda text: text.split(","), help="the file's, as a,b,c")
    options = parser.parse_args()
    jaxbass.enable_compilation_cache()
    rows = {
        "functions": functions(),
        "table": table(options.csv, options.inputs, options.outputs),
        "noise": noise(),
    }
    found = pd.DataFrame(rows[options.what]).set_index("case")
    found.loc["average"] = [(gmean if "over_" in name else np.mean)(column) for name, column in found.items()]
    print(found.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
