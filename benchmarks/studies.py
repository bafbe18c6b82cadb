"""Sections on reading studies, and on training, calibrating and evaluating through Python."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

import jaxbass
from benchmarks.regression import save_and_load
from benchmarks.setting import SIMULATED_CONDITIONS, Setting
from benchmarks.table import Row
from benchmarks.timing import fastest, first_and_warm, first_call, peak_gigabytes, seconds

GPU_SECONDS = {"joint": 1, "particle": 2}


def write_csv(table: pd.DataFrame, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="needed")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), path, options)


def reading(setting: Setting) -> Iterator[Row]:
    for count in setting.size([10_000, 1_000_000], [10_000]):
        simulate = partial(jaxbass.simulate, runs=100, particles=count // 100)
        yield Row(f"`simulate`, {count:,} particles", *first_and_warm(simulate))
        with tempfile.TemporaryDirectory() as folder:
            write_csv(table := simulate(), path := Path(folder, "study.csv"))
            times = first_and_warm(partial(jaxbass.read_table, path))
            note = f"{path.stat().st_size / 1e6:.0f} MB; `pandas.read_csv`"
            rival = fastest(partial(pd.read_csv, path))
        yield Row(f"`read_table`, {count:,} particles", *times, rival, note=note)
        study = partial(jaxbass.Study, table, conditions=SIMULATED_CONDITIONS)
        yield Row(f"`Study`, {count:,} particles", *first_and_warm(study))


def emulator(method: str, setting: Setting) -> Iterator[Row]:
    train = partial(jaxbass.train, setting.study, method)
    first, model = first_call(train)
    yield Row(f"`train` by {method} at the defaults, {setting.described}", first, fastest(train))
    for count in setting.size([10, 4096], [10]):
        calibrate = partial(model.calibrate, *setting.sample(count))
        yield Row(f"`calibrate` by {method}, {count:,} particles", *first_and_warm(calibrate))
    work = {
        "`predict`": partial(model.predict, setting.study.design),
        "`sobol`": model.sobol,
        "`save` and `load`": partial(save_and_load, model),
    }
    for name, call in work.items():
        yield Row(f"{name} of an emulator by {method}", *first_and_warm(call))


def batch(setting: Setting) -> Iterator[Row]:
    """The study's own runs serve as samples, over and over."""
    model, runs, count = jaxbass.train(setting.study), setting.study.particles, setting.size(1000, 10)
    samples = [runs[i % len(runs)] for i in range(count)]
    _, singly = first_and_warm(lambda: [model.calibrate(sample) for sample in samples[: len(runs)]])
    together = seconds(partial(model.calibrate_each, samples))
    work, rival = f"`calibrate_each`, each of {count:,} samples", singly / min(count, len(runs))
    yield Row(work, None, together / count, rival, speedup=5, note="the rival is a warm `calibrate`")


def evaluation(method: str, setting: Setting) -> Iterator[Row]:
    folds = setting.folds
    evaluate = partial(jaxbass.evaluate, setting.study, method, known=setting.known, folds=folds)
    first, result = first_call(evaluate)
    work = f"`evaluate` by {method}, {setting.described}, {folds or len(setting.study.design)} folds"
    row = Row(work, first, fastest(evaluate), limit=GPU_SECONDS[method] if setting.device == "gpu" else None)
    row.note = (
        f"RMSE {result.metrics.rmse_over_sd.mean():.2f} SD, coverage {result.metrics.coverage.mean():.2f}, "
        f"{result.diagnostics.converged.mean():.0%} converged; {peak_gigabytes():.1f} GB"
    )
    yield row


def scaling(method: str, whole: bool, setting: Setting) -> Iterator[Row]:
    """Unless `whole`, few folds and short chains stand in for a default evaluation, which is slow."""
    options = {} if whole else {"folds": 4} | ({"steps": 160} if method == "particle" else {})
    evaluate = partial(jaxbass.evaluate, method=method, **options)
    chosen = ", ".join(f"{name}={value}" for name, value in options.items()) or "at the defaults"
    pairs = {"particles": (setting.study, _tenfold(setting.study))}
    if not whole:  # with a fold for each run, ten times the runs would also be ten times the folds
        # They are simulated, since copies of a study's runs would leave it no noise.
        tables = (jaxbass.simulate(runs=times * setting.size(76, 12), particles=200) for times in (1, 10))
        pairs["simulated runs and samples"] = [
            jaxbass.Study(t, conditions=SIMULATED_CONDITIONS) for t in tables
        ]
    for grown, studies in pairs.items():
        known = setting.known if grown == "particles" else ["feed"]
        small, large = (first_and_warm(partial(evaluate, study, known=known))[1] for study in studies)
        row = Row(f"`evaluate` by {method}, {chosen}, ten times the {grown}", None, large, small, growth=11)
        row.provisos["under 6 GB"] = peak_gigabytes() < 6
        row.note = f"{peak_gigabytes():.1f} GB so far; the rival is itself on the smaller study"
        yield row


def _tenfold(study: "jaxbass.Study") -> "jaxbass.Study":
    """Each particle ten times, slightly jittered so that no two are the same."""
    table = pd.concat([study.table] * 10, ignore_index=True)
    table[study.features] *= np.random.default_rng(0).normal(1, 1e-3, (len(table), len(study.features)))
    return jaxbass.Study(
        table, conditions=study.conditions, features=study.features, categorical=study.categorical
    )
