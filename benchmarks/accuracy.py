"""Accuracy of `jaxbass.fit` beside pyBASS, both at their defaults: `python -m benchmarks.accuracy`."""

import argparse
import contextlib
import io
import multiprocessing
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import jaxbass
from benchmarks.functions import FUNCTIONS

TEST_POINTS = 2000
NOISE_SHARE = 0.1  # of the function's SD; Friedman's noise has its customary SD of 1


class Case(NamedTuple):
    function: str
    n: int
    noisy: bool


CASES = [
    Case("friedman", 5000, True),
    *(Case(name, 500, noisy) for name in FUNCTIONS for noisy in (True, False)),
    Case("friedman", 50_000, True),
]


def simulated(case: Case, seed: int) -> tuple[np.ndarray, ...]:
    """Uniform training inputs and their outputs, then test inputs and the function's true values there."""
    function, rng = FUNCTIONS[case.function], np.random.default_rng(seed)
    x, x_test = rng.random((case.n, function.inputs)), rng.random((TEST_POINTS, function.inputs))
    truth = function.evaluate(x_test)
    noise = case.noisy * (1 if case.function == "friedman" else NOISE_SHARE * truth.std())
    return x, function.evaluate(x) + noise * rng.normal(size=case.n), x_test, truth


def fit_pybass(x: np.ndarray, y: np.ndarray, seed: int) -> Any:
    import pyBASS

    np.random.seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        return pyBASS.bass(x, y, verbose=False)


def fit_jaxbass(x: np.ndarray, y: np.ndarray, seed: int) -> Any:
    return jaxbass.fit(x, y, seed=seed, device="cpu")


def scores(fit: Callable[..., Any], case: Case, seed: int) -> dict[str, float]:
    """RMSE of the posterior mean, coverage of the central 95% interval for the mean, and the fit's time."""
    x, y, x_test, truth = simulated(case, seed)
    wall, cpu = time.perf_counter(), time.process_time()
    model = fit(x, y, seed)
    times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    draws = model.predict(x_test)
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    rmse = np.sqrt(np.mean((draws.mean(0) - truth) ** 2))
    return {"rmse": rmse, "coverage": np.mean((lower <= truth) & (truth <= upper)), **times}


def _compare(case: Case, seeds: Sequence[int]) -> list[dict[str, Any]]:
    scores(fit_jaxbass, case, seeds[0])  # compiles, so that the times below are warm
    rows = []
    for seed in seeds:
        with threadpool_limits(1):  # pyBASS's small matrices lose by more threads
            theirs = {f"pybass_{name}": value for name, value in scores(fit_pybass, case, seed).items()}
        rows.append({**case._asdict(), **scores(fit_jaxbass, case, seed), **theirs})
    return rows


def accuracy_table(
    seeds: Iterable[int] = range(10), workers: int = 1, cases: Sequence[Case] = CASES
) -> pd.DataFrame:
    """A row a case. `rmse_ratio` is a geometric mean over the seeds, times are medians, the rest are means.

    With several `workers` the cases compete for cores: compare `cpu_seconds` then, not `seconds`.
    """
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        parts = pool.map(_compare, cases, [list(seeds)] * len(cases))
        rows = pd.DataFrame([row for part in parts for row in part])
    rows["rmse_ratio"] = rows["rmse"] / rows["pybass_rmse"]
    means = dict.fromkeys(["rmse", "pybass_rmse", "coverage", "pybass_coverage"], "mean")
    times = dict.fromkeys(["seconds", "pybass_seconds", "cpu_seconds", "pybass_cpu_seconds"], "median")
    return (
        rows.groupby(list(Case._fields), sort=False)
        .agg({"rmse_ratio": gmean, **means, **times})
        .reset_index()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="how many, from 0")
    parser.add_argument("--workers", type=int, default=1, help="processes")
    parser.add_argument("--only", choices=FUNCTIONS, help="one function")
    options = parser.parse_args()
    cases = [case for case in CASES if options.only in (None, case.function)]
    table = accuracy_table(range(options.seeds), options.workers, cases)
    print(table.to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
