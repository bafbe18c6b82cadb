"""The benchmark's sections, each run in a process of its own so that none warms or swells the next."""

import multiprocessing
import os
import platform
import re
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from benchmarks.setting import Setting
from benchmarks.table import Row

# A module, a function of it that yields rows, and the arguments that come before the setting.
SECTIONS: dict[str, tuple[Any, ...]] = {
    "checks": ("agreement", "checks"),
    "tests": ("sections", "tests"),
    "fit": ("regression", "fit"),
    "particle": ("particles", "particle"),
    "predict": ("regression", "predict"),
    "process": ("regression", "process"),
    "scaling-joint": ("studies", "scaling", "joint", False),
    "scaling-particle": ("studies", "scaling", "particle", False),
    "loop-kernel": ("loops", "kernel"),
    "loop-step": ("loops", "chain_step"),
    "loop-likelihood": ("loops", "likelihood"),
    "loop-predict": ("loops", "predict"),
    "surface": ("regression", "surface"),
    "reading": ("studies", "reading"),
    "emulator-joint": ("studies", "emulator", "joint"),
    "emulator-particle": ("studies", "emulator", "particle"),
    "batch": ("studies", "batch"),
    "questions-python": ("questions", "in_python"),
    "questions-cli": ("questions", "as_commands"),
    "evaluate-joint": ("studies", "evaluation", "joint"),
    "evaluate-particle": ("studies", "evaluation", "particle"),
    "cli-commands": ("commands", "commands"),
    "cli-demo": ("commands", "demo"),
    "cli-joint": ("commands", "evaluation", "joint"),
    "cli-particle": ("commands", "evaluation", "particle"),
    "baseline-joint": ("baseline", "warm_evaluation", "joint", 4),
    "baseline-cold": ("baseline", "cold_evaluation"),
    "baseline-calibrate": ("baseline", "cached_calibration"),
    "baseline-particle": ("baseline", "warm_evaluation", "particle", 2),
    "tenfold-joint": ("studies", "scaling", "joint", True),
    "tenfold-particle": ("studies", "scaling", "particle", True),
    "accuracy": ("sections", "accuracy"),
    "validation": ("sections", "validation"),
}
ON_REQUEST = ("checks", "tests", "tenfold", "accuracy", "validation")
# With the seconds that each may take, which keep a check of a borrowed GPU under eight minutes.
ON_GPU = {
    "checks": 140,
    "tests": 120,
    "evaluate-joint": 60,
    "evaluate-particle": 60,
    "loop-step": 30,
    "fit": 50,
}
SECONDS_TO_EXIT = 2  # for a section that has finished, before it is stopped
PACKAGES = ("jaxbass", "jax", "numpy", "scipy", "pandas", "pybass-emu", "impala-calib")


def named(name: str) -> list[str]:
    """The section of this name, or those whose names have it before a hyphen."""
    return [section for section in SECTIONS if name in (section, section.partition("-")[0])]


def chosen(only: Sequence[str], device: str) -> list[str]:
    usual = ON_GPU if device == "gpu" else [name for name in SECTIONS if not name.startswith(ON_REQUEST)]
    return list(dict.fromkeys(section for name in only or usual for section in named(name)))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run(name: str, setting: Setting) -> Iterator[Row]:
    module, function, *arguments = SECTIONS[name]
    return getattr(import_module(f"benchmarks.{module}"), function)(*arguments, setting)


def rows_of(section: Callable[[], Iterable[Row]], name: str, seconds: float | None) -> Iterator[Row]:
    """A section's rows as they come. If it breaks, dies or runs out of time, the last row says so."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_rows, args=(section, name, sender))
    process.start()
    sender.close()
    start = time.monotonic()
    try:
        while receiver.poll(seconds and max(0, start + seconds - time.monotonic())):
            if (row := receiver.recv()) is None:
                process.join(SECONDS_TO_EXIT)
                return
            yield row
        yield Row(name, note=f"stopped after {seconds:g} s", failed=True)
    except EOFError:
        yield Row(name, note="its process died", failed=True)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _send_rows(section: Callable[[], Iterable[Row]], name: str, sender: Any) -> None:
    os.setpgrp()  # so that stopping the section also stops the processes that it started
    try:
        for row in section():
            sender.send(row)
    except Exception as error:
        traceback.print_exc()
        sender.send(Row(name, note=repr(error)[:200], failed=True))
    sender.send(None)


def tests(setting: Setting) -> Iterator[Row]:
    """The tests of array code, on the device that JAX chooses. Each failure gets a row."""
    folders = [Path(__file__).parents[1] / "tests" / name for name in ("inverse", "spline", "gp", "methods")]
    command = [sys.executable, "-m", "pytest", "-v", "--numprocesses=auto", "--maxprocesses=8", *folders]
    sharing = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with subprocess.Popen(command, env=sharing, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if failure := re.search(r"\] (FAILED|ERROR) (\S+)", line):
                yield Row(failure[2], note=failure[1].lower(), failed=True)
    passed = not process.returncode
    yield Row(
        "tests of array code", provisos={"all pass": passed}, note=line.strip("= \n"), failed=not passed
    )


def heading(setting: Setting) -> list[str]:
    """Hardware, versions and data. It fails at once if the device or the study is not there."""
    from threadpoolctl import threadpool_info

    from jaxbass import runtime

    with runtime.using(setting.device):
        device = runtime.describe_device()
    setting.sample(1)
    installed = {each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in PACKAGES if name in installed]
    blas = {
        f"{each['internal_api']} {each['version']} ({each.get('architecture')})"
        for each in threadpool_info()
        if each["user_api"] == "blas"
    }
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    lines = [
        f"Device: {device}",
        f"Host: {_processor()}, {runtime.cores()} cores, {memory:.0f} GiB, {platform.system()}",
        f"Versions: Python {platform.python_version()}, {', '.join([*versions, *sorted(blas)])}",
        f"Study: {setting.path.name if setting.path else 'simulated'}, {setting.described}",
    ]
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        lines.append("JAX_COMPILATION_CACHE_DIR is set, so a first call may not include compilation")
    return lines + setting.size([], ["Quick: the sizes are cut down, so the verdicts mean nothing"])


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def accuracy(setting: Setting) -> Iterator[Row]:
    from benchmarks.accuracy import CASES, accuracy_table

    for case in accuracy_table(
        range(setting.size(10, 1)), cases=setting.size(CASES, CASES[1:2])
    ).itertuples():
        work = f"`fit` at the defaults, {case.function}, n = {case.n:,}, {'noisy' if case.noisy else 'exact'}"
        note = f"RMSE {case.rmse_ratio:.2f} of pyBASS's; "
        note += f"coverage {case.coverage:.2f} against {case.pybass_coverage:.2f}"
        yield Row(work, None, case.seconds, case.pybass_seconds, note=note)


def validation(setting: Setting) -> list[Row]:
    """It prints tables of its own. The public studies are sought in the folder of --study."""
    from benchmarks.validation import main
    from jaxbass.runtime import cores

    main(setting.path and setting.path.parent, cores())
    return []
