"""Running independent calls in worker processes, each pinned to cores of its own."""

import multiprocessing
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

Name = TypeVar("Name")
Result = TypeVar("Result")


def run_in_workers(
    calls: Mapping[Name, Callable[[], Result]], workers: int, on_gpu: Collection[Name] = ()
) -> Iterator[tuple[Name, Future[Result]]]:
    """Start the calls in the order given, and yield each one's name and finished future as it ends.

    A future's `result()` raises what its call raised, so one failure need not stop the rest. Calls must
    pickle: a `functools.partial` of a module's function does. The workers share this process's cores out
    evenly. One of them takes the calls named in `on_gpu`, if there are any; the others see no GPU.
    """
    cores = (
        sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    shares = [share.tolist() for share in np.array_split(np.resize(cores, max(workers, len(cores))), workers)]
    with ExitStack() as stack:
        cpu = _pool(stack, shares[1:] if on_gpu and workers > 1 else shares, "cpu")
        gpu = _pool(stack, shares[:1], None) if on_gpu else cpu
        names = {(gpu if name in on_gpu else cpu).submit(call): name for name, call in calls.items()}
        for future in as_completed(names):
            yield names[future], future


def _pool(stack: ExitStack, shares: list[list[int]], platform: str | None) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
    free = context.SimpleQueue()
    for share in shares:
        free.put(share)
    pool = ProcessPoolExecutor(len(shares), context, _start_worker, (free, platform))
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool


def _start_worker(free: Any, platform: str | None) -> None:
    """Libraries size their thread pools as they start, so the pinning comes first."""
    share = free.get()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, share)

    import jax
    from threadpoolctl import threadpool_limits

    from jaxbass.runtime import enable_compilation_cache

    threadpool_limits(len(share))
    if platform:
        jax.config.update("jax_platforms", platform)
    enable_compilation_cache()
