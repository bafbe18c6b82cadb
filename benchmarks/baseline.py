"""Sections that time this checkout beside another revision of jaxbass, each in processes of its own."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.commands import evaluate_arguments, sample_arguments, study_arguments
from benchmarks.setting import Setting
from benchmarks.table import Row
from benchmarks.timing import run_python

ROOT = Path(__file__).parents[1]
# It uses public names alone, so that any revision can run it.
# Compiled programs run on XLA's own threads, so the CPU time of Python's threads is that of all else.
WARM_EVALUATION = """
import json, pathlib, threading, time, jaxbass
study = jaxbass.read_study({study!r}, conditions={conditions!r})
run, threads, times = threading.Thread.run, [], []
threading.Thread.run = lambda thread: (run(thread), threads.append(time.thread_time()))
for _ in range(2):
    start, host = time.perf_counter(), time.thread_time() + sum(threads)
    jaxbass.evaluate(study, {method!r}, known={known!r}, folds={folds!r})
    times.append((time.perf_counter() - start, time.thread_time() + sum(threads) - host))
pathlib.Path({out!r}).write_text(json.dumps(times[-1]))
"""


@contextmanager
def _checkouts(setting: Setting) -> Iterator[dict[Path, Path]]:
    """This checkout and then the baseline's, each with an empty folder for its results and its cache."""
    with tempfile.TemporaryDirectory() as name:
        ours, theirs = (Path(tempfile.mkdtemp(dir=name)) for _ in range(2))
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", setting.baseline, "jaxbass"])
        subprocess.run(["tar", "-x", "-C", name], input=archive, check=True)
        yield {ROOT: ours, Path(name): theirs}


def _run(code: Path, folder: Path, *arguments: Any) -> float:
    # -P keeps the working folder, which may hold this checkout, off the path.
    return run_python(["-P", *arguments], PYTHONPATH=code, JAX_COMPILATION_CACHE_DIR=folder / "cache")[0]


def warm_evaluation(method: str, speedup: float, setting: Setting) -> Iterator[Row]:
    times = []
    with _checkouts(setting) as checkouts:
        for code, folder in checkouts.items():
            given = {"study": str(study_arguments(setting, folder)[0]), "out": str(folder / "seconds")}
            _run(code, folder, "-c", WARM_EVALUATION.format(method=method, **given, **vars(setting)))
            times.append(json.loads((folder / "seconds").read_text()))
    whole, host = zip(*times, strict=True)
    yield Row(f"`evaluate` by {method}, {setting.described}", None, *whole, speedup, note=setting.baseline)
    if method == "joint":
        yield Row("its CPU time outside compiled programs", None, *host, 10, note=setting.baseline)


def cold_evaluation(setting: Setting) -> Iterator[Row]:
    with _checkouts(setting) as checkouts:
        times = [
            _run(code, folder, "-m", "jaxbass", *evaluate_arguments(setting, folder), "--out", folder / "out")
            for code, folder in checkouts.items()
        ]
    yield Row(
        f"`jaxbass evaluate` with an empty cache, {setting.described}", None, *times, 2, note=setting.baseline
    )


def cached_calibration(setting: Setting) -> Iterator[Row]:
    times = []
    with _checkouts(setting) as checkouts:
        for code, folder in checkouts.items():
            _run(
                code,
                folder,
                "-m",
                "jaxbass",
                "train",
                *study_arguments(setting, folder),
                "--out",
                folder / "model",
            )
            calibrate = ["-m", "jaxbass", "calibrate", folder / "model", *sample_arguments(setting, folder)]
            times.append(
                min(_run(code, folder, *calibrate, "--out", folder / str(call)) for call in range(3))
            )
    yield Row("`jaxbass calibrate` from the cache, 1,000 particles", None, *times, 1, note=setting.baseline)
