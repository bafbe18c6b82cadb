"""pyBASS and impala, called as their users would, with the BLAS thread count that suits them best."""

import contextlib
import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import clocked, seconds
from jaxbass.runtime import cores

Call = Callable[[], Any]


def thread_counts() -> list[int]:
    return sorted({1, min(4, cores()), cores()})


def best_threads(pilot: Call) -> int:
    """`pilot` is a short version of the work. It runs once untimed, to import what it needs."""
    timed(pilot, 1)
    return min(thread_counts(), key=lambda threads: timed(pilot, threads)[0])


def timed(call: Call, threads: int) -> tuple[float, Any]:
    with threadpool_limits(threads), contextlib.redirect_stdout(io.StringIO()):
        return clocked(call)


def median_time(call: Call, threads: int, repeats: int) -> float:
    return float(np.median(timed(lambda: [seconds(call) for _ in range(repeats)], threads)[1]))


def bass(x: np.ndarray, y: np.ndarray, iterations: int, seed: int = 0) -> Any:
    import pyBASS

    np.random.seed(seed)
    return pyBASS.bass(x, y, **_schedule(iterations))


def bass_pca(x: np.ndarray, y: np.ndarray, components: int, iterations: int) -> Any:
    import pyBASS

    np.random.seed(0)
    return pyBASS.bassPCA(x, y, npc=components, **_schedule(iterations))


def _schedule(iterations: int) -> dict[str, Any]:
    """The last tenth is kept, as by default."""
    return {"nmcmc": iterations, "nburn": iterations - iterations // 10, "verbose": False}


def calib_pool(emulator: Any, particle: np.ndarray, known: Mapping[int, float], steps: int) -> np.ndarray:
    """One particle's chain as [step, unknown], given inputs on [0, 1] of which some are `known` by position.

    The noise is the emulator's own, as in jaxbass, so impala spends no time on sampling a variance.
    """
    from impala import superCal

    class WithKnown(superCal.ModelBassPca_func):
        def eval(self, values: dict[Any, np.ndarray], *more: Any, **options: Any) -> np.ndarray:
            ones = np.ones(len(next(iter(values.values()))))
            return super().eval(values | {i: value * ones for i, value in known.items()}, *more, **options)

    inputs = list(range(emulator.xx.shape[1]))
    setup = superCal.CalibSetup({i: np.array([0.0, 1.0]) for i in inputs if i not in known})
    model = WithKnown(emulator, inputs, s2="fix")
    setup.addVecExperiments(particle, model, sd_est=[1e-3], s2_df=[1], s2_ind=np.zeros(len(particle), int))
    setup.setTemperatureLadder(np.ones(1))
    setup.setMCMC(steps)
    return superCal.calibPool(setup).theta[:, 0]
