"""Sections on the command line. A first call has an empty compilation cache, and a warm one the first's."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.setting import Setting
from benchmarks.studies import write_csv
from benchmarks.table import Row
from benchmarks.timing import run_python


def commands(setting: Setting) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study, sample = study_arguments(setting, folder), sample_arguments(setting, folder)
        yield command_row("`jaxbass --help`", ["--help"], folder)
        yield command_row("`jaxbass simulate`", ["simulate"], folder, "simulated.csv")
        yield command_row(f"`jaxbass inspect`, {setting.described}", ["inspect", *study], folder)
        for method in ("joint", "particle"):
            yield command_row(
                f"`jaxbass train` by {method}", ["train", *study, "--method", method], folder, method
            )
            calibrate = ["calibrate", folder / f"0-{method}", *sample]
            yield command_row(
                f"`jaxbass calibrate` by {method}, 1,000 particles", calibrate, folder, f"{method}-out"
            )


def demo(setting: Setting) -> Iterator[Row]:
    smaller = setting.size([], ["--runs=20", "--particles=20", "--folds=2"])
    with tempfile.TemporaryDirectory() as folder:
        yield command_row(
            f"`{' '.join(['jaxbass demo', *smaller])}`", ["demo", *smaller], Path(folder), "demo"
        )


def evaluation(method: str, setting: Setting) -> Iterator[Row]:
    """Once, from nothing: the warm time is in the section that goes through Python."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = [*evaluate_arguments(setting, folder), "--method", method]
        time, gigabytes = _run([*arguments, "--out", folder / "out"], folder / "cache")
    row = Row(f"`jaxbass evaluate` by {method}, {setting.described}", time, note=f"{gigabytes:.1f} GB")
    if method == "particle":
        row.limit, row.provisos["under 4 GB"] = 300, gigabytes < 4
    yield row


def evaluate_arguments(setting: Setting, folder: Path) -> list[Any]:
    known, folds = [f"--known={name}" for name in setting.known], [f"--folds={setting.folds}"]
    return ["evaluate", *study_arguments(setting, folder), *known, *(folds if setting.folds else [])]


def sample_arguments(setting: Setting, folder: Path) -> list[Any]:
    sample, known = setting.sample(1000)
    write_csv(pd.DataFrame(sample, columns=setting.study.features), folder / "sample.csv")
    return [folder / "sample.csv", *(f"--known={condition}={value}" for condition, value in known.items())]


def study_arguments(setting: Setting, folder: Path) -> list[Any]:
    if not setting.path:
        write_csv(setting.study.table, folder / "study.csv")
    return [setting.path or folder / "study.csv", "--conditions", ",".join(setting.conditions)]


def command_row(work: str, arguments: list[Any], folder: Path, out: str | None = None) -> Row:
    """Each call has an --out of its own, so that none resumes from the last."""
    with tempfile.TemporaryDirectory() as cache:
        (first, _), (warm, _) = (
            _run([*arguments, *(["--out", folder / f"{call}-{out}"] if out else [])], Path(cache))
            for call in range(2)
        )
    return Row(work, first, warm)


def _run(arguments: list[Any], cache: Path) -> tuple[float, float]:
    return run_python(["-m", "jaxbass", *arguments], JAX_COMPILATION_CACHE_DIR=cache)
