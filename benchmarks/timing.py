"""Ways to time a call or a process."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

MOST_REPEATS, SECONDS_OF_REPEATS = 5, 1.0
BYTES_A_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def clocked(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def seconds(call: Callable[[], Any]) -> float:
    return clocked(call)[0]


def fastest(call: Callable[[], Any]) -> float:
    """The least of a few repeats; a slow call runs once."""
    times = [seconds(call)]
    while len(times) < MOST_REPEATS and sum(times) < SECONDS_OF_REPEATS:
        times.append(seconds(call))
    return min(times)


def first_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """With nothing compiled yet."""
    import jax

    jax.clear_caches()
    return clocked(call)


def first_and_warm(call: Callable[[], Any]) -> tuple[float, float]:
    return first_call(call)[0], fastest(call)


def marginal_cost(time_of: Callable[[int], float], few: int, least: float = 1.0) -> float:
    """The seconds that one more step adds, from a short run and a long one, so that fixed costs cancel.

    The long run grows until the difference is clear of the noise in those costs.
    """
    time_of(few)
    short, extra = min(time_of(few), time_of(few)), 2 * few
    while (long := time_of(few + extra)) - short < max(least, short):
        extra *= 3
    return (min(long, time_of(few + extra)) - short) / extra


def peak_gigabytes(usage: resource.struct_rusage | None = None) -> float:
    """Of host memory; by default, this process's so far."""
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * BYTES_A_RSS_UNIT / 1e9


def run_python(arguments: Sequence[Any], **variables: Any) -> tuple[float, float]:
    """A new Python process's seconds and peak gigabytes, with these environment variables added."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed: {output[-500:]}")
    return time.perf_counter() - start, peak_gigabytes(usage)
