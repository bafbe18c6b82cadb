"""Bayesian inverse prediction with adaptive spline surfaces, in JAX."""

from importlib import import_module
from typing import Any

__version__ = "0.1.1"

# Names load on first use, so that the command line starts without JAX or pandas.
_HOMES = {
    "BASSRegressor": "regression.scikit_learn",
    "Emulator": "calibration.emulator",
    "Evaluation": "evaluation.result",
    "InputError": "basics.errors",
    "Posterior": "calibration.posterior",
    "Slurm": "evaluation.slurm",
    "Study": "study.study",
    "Surface": "regression.surface",
    "enable_compilation_cache": "runtime",
    "evaluate": "evaluation.cross_validation",
    "fit": "regression.fitting",
    "load": "loading",
    "read_study": "study.assemble",
    "read_table": "io.reading",
    "simulate": "simulation.table",
    "train": "calibration.training",
    "write_report": "report.results",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxbass' has no attribute {name!r}")
    return getattr(import_module(f"jaxbass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
