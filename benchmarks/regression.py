"""Sections on `fit` and what a surface does."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

import jaxbass
from benchmarks import rivals
from benchmarks.accuracy import Case, simulated
from benchmarks.setting import Setting
from benchmarks.table import Row
from benchmarks.timing import fastest, first_and_warm, first_call, run_python

FITS = ((500, 20, 8), (5000, 10, 4), (50_000, 10, 4))  # n, the target speed-up, seeds
PROCESS_ROUNDS = 5
MAKE_DATA = (
    "import numpy as np; from benchmarks.functions import friedman; rng = np.random.default_rng(0); "
    "x = rng.random((500, 10)); y = friedman(x) + rng.normal(size=500); "
)


def friedman(n: int, seed: int = 0) -> tuple[np.ndarray, ...]:
    return simulated(Case("friedman", n, True), seed)


def fit(setting: Setting) -> Iterator[Row]:
    for n, speedup, seeds in setting.size(FITS, [(500, 20, 2)]):
        yield _fit_beside_pybass(setting, n, speedup, range(1 if setting.device == "gpu" else seeds))


def _fit_beside_pybass(setting: Setting, n: int, speedup: float, seeds: range) -> Row:
    """Times are medians over the seeds, and errors geometric means."""
    problems, iterations = [friedman(n, seed) for seed in seeds], setting.iterations
    fits = [
        partial(jaxbass.fit, *problem[:2], model="bass", seed=seed, chains=1, iterations=iterations)
        for seed, problem in enumerate(problems)
    ]
    first, _ = first_call(fits[0])
    error = gmean([_rmse(call(), problem) for call, problem in zip(fits, problems, strict=True)])
    row = Row(
        f"`fit`, the spline alone, Friedman, n = {n:,}, one chain of {iterations:,}", first, speedup=speedup
    )
    row.warm, row.note = np.median([fastest(call) for call in fits]), f"RMSE {error:.3g}"
    row.provisos["no worse RMSE"] = None
    if setting.has("pyBASS"):
        threads = rivals.best_threads(partial(rivals.bass, *problems[0][:2], iterations // 10))
        times, errors = [], []
        for seed, problem in enumerate(problems):
            time, model = rivals.timed(partial(rivals.bass, *problem[:2], iterations, seed), threads)
            times.append(time)
            errors.append(_rmse(model, problem))
        row.rival, row.provisos["no worse RMSE"] = np.median(times), error <= gmean(errors)
        row.note += f" against {gmean(errors):.3g} by pyBASS `bass`; BLAS threads: {threads}"
    row.note += f"; seeds: {len(seeds)}"
    return row


def _rmse(model: Any, problem: tuple[np.ndarray, ...]) -> float:
    return np.sqrt(np.mean((model.predict(problem[2]).mean(0) - problem[3]) ** 2))


def distinct_term_sets(surface: "jaxbass.Surface") -> int:
    """Among the draws of a surface of one output. The order of a draw's terms makes no difference."""
    (part,) = surface.parts
    draws = zip(np.concatenate(part.terms, axis=-1), part.active, strict=True)
    return len({frozenset(map(tuple, terms[active])) for terms, active in draws})


def predict(setting: Setting) -> Iterator[Row]:
    """pyBASS's draws are consecutive, so most share their terms, and it builds each basis only once."""
    x, y, *_ = friedman(500)
    points = np.random.default_rng(0).random((setting.size(100_000, 2000), x.shape[1]))
    surface = jaxbass.fit(x, y, model="bass")
    first, warm = first_and_warm(partial(surface.predict, points))
    sets, terms = distinct_term_sets(surface), surface.term_counts
    whole = Row(f"`predict`, {len(terms):,} draws at {len(points):,} points", first, warm)
    whole.note = f"{sets:,} distinct sets of {terms.mean():.0f} terms"
    each = Row("the same, for each distinct set of terms", first / sets, warm / sets, speedup=3)
    if setting.has("pyBASS"):
        _, model = rivals.timed(partial(rivals.bass, x, y, 10_000), 1)
        threads = rivals.best_threads(partial(model.predict, points, np.arange(100)))
        whole.rival, _ = rivals.timed(partial(model.predict, points), threads)
        their_sets = len(set(model.model_lookup))
        each.rival = whole.rival / their_sets
        whole.note += f"; pyBASS has {their_sets} of {model.samples.nbasis.mean():.0f}"
        each.note = f"pyBASS `predict`; BLAS threads: {threads}"
    yield from (whole, each)


def process(setting: Setting) -> Iterator[Row]:
    """Both packages fit at their defaults, which for jaxbass means several chains."""
    ours = ["-c", MAKE_DATA + "import jaxbass; jaxbass.enable_compilation_cache(); jaxbass.fit(x, y)"]
    theirs = ["-c", MAKE_DATA + "import pyBASS; pyBASS.bass(x, y, verbose=False)"]
    row = Row("a process that imports and fits n = 500 at the defaults", speedup=1)
    row.note = f"warm: from a compilation cache; medians of {PROCESS_ROUNDS} rounds"
    threads = rivals.thread_counts() if setting.has("pyBASS") else []
    with tempfile.TemporaryDirectory() as cache:
        calls = [partial(run_python, ours, JAX_COMPILATION_CACHE_DIR=cache)]
        calls += [partial(run_python, theirs, OPENBLAS_NUM_THREADS=each) for each in threads]
        row.first = calls[0]()[0]
        rounds = [[call()[0] for call in calls] for _ in range(setting.size(PROCESS_ROUNDS, 1))]
    row.warm, *theirs_took = np.median(rounds, axis=0)
    row.rival = min(theirs_took, default=None)
    yield row


def surface(setting: Setting) -> Iterator[Row]:
    """Every other feature of a regression."""
    x, y, x_test, _ = friedman(500)
    fit = partial(jaxbass.fit, iterations=setting.iterations)
    one, many = fit(x, y), setting.size(500, 20)
    curves = _curves(x, many)
    wide = fit(x, curves)
    work = {
        "`fit` at the defaults, n = 500": partial(fit, x, y),
        "`fit`, n = 500, the spline alone": partial(fit, x, y, model="bass"),
        "`fit`, n = 500, 4 temperatures": partial(fit, x, y, temperatures=4),
        f"`fit`, n = 500, {many} outputs, {len(wide.parts)} components": partial(fit, x, curves),
        "`fit`, n = 500, 5 outputs, shared terms": partial(fit, x, _curves(x, 5), shared=True),
        "`predict`, one point": partial(one.predict, x_test[:1]),
        "`predict` with noise, 2,000 points": partial(one.predict, x_test, noise=True),
        f"`predict`, 100 points, {many} outputs": partial(wide.predict, x_test[:100]),
        "`summary`, 2,000 points": partial(one.summary, x_test),
        "`sobol`": one.sobol,
        f"`sobol`, {many} outputs": wide.sobol,
        "`interactions`": one.interactions,
        "`main_effects`": one.main_effects,
        f"`save` and `load` a surface of {many} outputs": partial(save_and_load, wide),
    }
    for name, call in work.items():
        yield Row(name, *first_and_warm(call))


def _curves(x: np.ndarray, outputs: int) -> np.ndarray:
    """A bump whose height, place and slope follow the first inputs."""
    t, (height, place, slope) = np.linspace(0, 1, outputs), x.T[:3, :, None]
    noise = 0.05 * np.random.default_rng(0).normal(size=(len(x), outputs))
    return (1 + height) * np.exp(-4 * (t - place) ** 2) + slope * t + noise


def save_and_load(model: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.jaxbass"))
        jaxbass.load(path)
