"""What a forward model learns from and must offer. A user's own model is written against the same."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass import runtime
from jaxbass.basics.errors import InputError


class Runs(NamedTuple):
    """What a forward model learns from.

    Attributes:
        x: [run, condition]; numeric ones scaled to [0, 1], categorical ones as their level's position.
        y: [run, summary], centred and scaled to about unit noise.
        weights: [run], with mean 1; a run's noise covariance is that of a typical run over its weight.
        levels: [condition]; how many levels each has, or 0 if it is numeric.
        seed: for any randomness.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    levels: np.ndarray
    seed: int


class Forward(Protocol):
    """A fitted forward model: a NamedTuple of arrays, so that JAX can batch it.

    A typical new run's summaries are Student-t on `dof` degrees of freedom, about the mean that `predict`
    gives, with scale matrix `covariance` times the factor that it gives.
    """

    @property
    def covariance(self) -> Any: ...

    @property
    def dof(self) -> Any: ...

    def predict(self, x: Array) -> tuple[Array, Array]:
        """From x [point, condition], in JAX: the mean [point, summary], and a factor [point] of 1 or more."""


def fit_users_model(fit: Callable[[Runs], Any], runs: Runs) -> Forward:
    """`fit` returns a model or a list of its posterior draws. They are stacked as [draw, ...]."""
    with runtime.using():
        fitted = fit(runs)
        draws = fitted if isinstance(fitted, list) and fitted else [fitted]
        for draw in draws:
            _check(draw, runs)
    return runtime.stack(draws)


def _check(model: Any, runs: Runs) -> None:
    if not all(hasattr(model, name) for name in ("_fields", "predict", "covariance", "dof")):
        raise InputError("forward must return a NamedTuple with covariance, dof and a method predict.")
    mean, factor = model.predict(jnp.asarray(runs.x))
    found = np.shape(mean), np.shape(factor), np.shape(model.covariance)
    if found != (wanted := (runs.y.shape, runs.weights.shape, runs.y.shape[1:] * 2)):
        raise InputError(
            f"The forward model's mean, factor and covariance have shapes {found}, not {wanted}."
        )
    definite = np.linalg.eigvalsh(model.covariance)[0] > 0
    if not (np.isfinite(mean).all() and np.min(factor) > 0.999 and definite and model.dof > 0):
        raise InputError(
            "The forward model needs a finite mean, a factor of 1 or more, a full-rank covariance, and a "
            "dof above 0."
        )
