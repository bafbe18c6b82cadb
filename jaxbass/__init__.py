"""Bayesian inverse prediction with adaptive spline surfaces, in JAX."""

from importlib import import_module
from typing import Any

__version__ = "0.1.1"

# Names load on first use, so that the command line starts without JAX or pandas.
_HOMES = {
    "BASSRegressor": "models.regressor",
    "Emulator": "models.emulator",
    "Evaluation": "evaluation.result",
    "InputError": "errors",
    "Posterior": "models.posterior",
    "Slurm": "evaluation.slurm",
    "Study": "data.study",
    "Surface": "models.surface",
    "enable_compilation_cache": "runtime",
    "evaluate": "evaluation.evaluate",
    "fit": "models.regression",
    "load": "models.storage",
    "read_study": "data.assemble",
    "read_table": "data.reading",
    "simulate": "data.simulate",
    "train": "models.training",
    "write_report": "report.results",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxbass' has no attribute {name!r}")
    return getattr(import_module(f"jaxbass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
