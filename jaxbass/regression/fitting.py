"""`fit`: Bayesian regression of one or many outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.progress import Report, reporting
from jaxbass.encoding import finite_matrix
from jaxbass.regression.chain_state import Sampling, run
from jaxbass.regression.convergence import FEWEST_DRAWS, LARGEST_SEED_ERROR, seed_error
from jaxbass.regression.mixture.choosing import fit_ensemble, run_further
from jaxbass.regression.mixture.ensemble import Ensemble
from jaxbass.regression.observations import read_observations
from jaxbass.regression.output_map import OutputMap, each_apart, given_basis, principal_components
from jaxbass.regression.settings import (
    CHAINS,
    ITERATIONS,
    LARGEST_DEGREE,
    MOST_CHAINS,
    MOST_ITERATIONS,
    Settings,
    default_temperatures,
    read_model,
    read_noise,
    read_prior,
    read_temperatures,
)
from jaxbass.regression.surface import Surface
from jaxbass.spline.basis import Form

# Up to this many outputs or components are all kept. Of more, this many at a time are tried in a short run.
FEW_COMPONENTS = 12
TRIAL_ITERATIONS = 3000
LEAST_SHARE = 1e-6
MOST_DOUBLINGS = (
    2  # of the default run; longer chains gain little, since each stays near its own set of terms
)


def fit(
    X: Any,
    y: Any,
    *,
    model: str = "auto",
    noise: str = "auto",
    seed: int = 0,
    categorical: Sequence[str | int] | None = None,
    weights: Any = None,
    degree: int | None = None,
    max_order: int | None = None,
    prior: Mapping[str, Any] | None = None,
    components: float | None = None,
    basis: Any = None,
    shared: bool = False,
    scale: bool = True,
    iterations: int | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    draws: int = 1000,
    temperatures: int | Sequence[float] | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Surface:
    """Sample the posterior of f in y = f(x) + ε.

    By default each draw of f comes from one of two models, in the shares that predict held-out rows best.
    One is an adaptive spline, f = a₀ + Σ aₘ Bₘ(x), whose terms Bₘ are unknown in number and shape. The other
    is a Gaussian process. Giving `degree`, `max_order`, `prior` or `shared` asks for the spline alone.

    Args:
        X: [row, input] as an array, a DataFrame or a mapping of columns; one input may be flat.
        y: [row] or [row, output].
        model: "auto" for both models, "bass" for the spline alone, or "gp" for the process alone.
        noise: "auto" gives ε Student-t tails, or a variance that depends on x, where the residuals call for
            them. "normal" keeps it normal, with a constant variance.
        seed: of the draws.
        categorical: names or positions of inputs. Text, boolean and `category` columns need no naming.
        weights: each row's precision: its noise variance is σ² / weight.
        degree: of every factor of a term. By default each factor's is inferred, as 1 or 2.
        max_order: the most inputs in one term; 3 by default.
        prior: any of orders, edge, count_shape, count_rate, max_terms, min_support, g_shape, g_scale,
            noise_dof and noise_scale.
        components: principal components of y to keep: a count, or a share of the variance below 1.
            By default up to 12 outputs are each fitted apart; of more, the components that the inputs
            help to explain.
        basis: [output, function], to use in place of principal components.
        shared: one set of terms for all components, with a full noise covariance.
        scale: standardise each output before taking principal components.
        iterations: for each chain, warm-up included; by default 10,000, and up to four times as many if
            another seed would give other answers.
        chains: 6 by default.
        warmup: iterations to discard; the first half by default.
        draws: the most to keep, over all chains; a chain yields at most one in 32 iterations.
        temperatures: for parallel tempering, their number, or a ladder that rises from 1. By default 3,
            but just 1 for a single chain or over 1,000 rows.
        device: "cpu" or "gpu"; by default JAX's choice.
        progress: show a progress bar.

    Returns:
        A `Surface`. Its `chosen` table says which model and noise it uses.

    >>> x = np.linspace(0, 1, 100)
    >>> surface = fit(x, abs(x - 0.5), seed=0)
    >>> surface.predict([0.1, 0.8]).mean(0).round(2)
    array([0.4, 0.3])
    """
    inputs, names, observed = read_observations(X, y, weights, categorical)
    power = check_count("degree", 1 if degree is None else degree, 1, LARGEST_DEGREE)
    form = Form(power, bool(inputs.levels), squares=degree is None)
    length = check_count("iterations", ITERATIONS if iterations is None else iterations, 1, MOST_ITERATIONS)
    chains = check_count("chains", CHAINS if chains is None else chains, 1, MOST_CHAINS)
    if temperatures is None:
        temperatures = default_temperatures(len(observed.x), chains)
    options = read_prior(prior, max_order)
    settings = Settings(
        seed=check_count("seed", seed, 0),
        chains=chains,
        iterations=length,
        warmup=None if warmup is None else check_count("warmup", warmup, 0, length - 1),
        draws=check_count("draws", draws, 1),
        temperatures=read_temperatures(temperatures),
        shared=bool(shared),
        prior=options,
        model=read_model(model, {"degree": degree, "max_order": max_order, "prior": prior, "shared": shared}),
        noise=read_noise(noise, options),
    )
    with runtime.using(device), reporting("Fitting", progress) as report:
        sampling = Sampling(observed, observed.y, inputs.level_counts, settings)
        outputs, scores = _latent_outputs(sampling, form, names, components, basis, scale)
        if shared and scores.shape[1] > max(1, len(scores) // 2):
            raise InputError(
                f"Shared terms need two rows for each component, and there are {len(scores)} for "
                f"{scores.shape[1]}. Ask for fewer components, or leave shared off."
            )
        ensemble = fit_ensemble(replace(sampling, scores=scores), form, report)
        if iterations is None:
            ensemble = _run_on(ensemble, outputs, report)
        if len(names) > 1:
            residuals = np.column_stack([held.residuals for held in ensemble.every_row()])
            outputs = outputs.with_errors(observed.y, scores, residuals, observed.weights, shared)
    outputs = replace(outputs, scalar=len(names) == 1)
    return Surface(
        inputs, outputs, form.degree, ensemble.parts, ensemble.sampling, form.squares, ensemble.choices
    )


def _latent_outputs(
    sampling: Sampling, form: Form, names: list[str], components: Any, basis: Any, scale: bool
) -> tuple[OutputMap, np.ndarray]:
    y, weights = sampling.observations.y, sampling.observations.weights
    if basis is not None:
        if components is not None:
            raise InputError("Give components or basis, not both.")
        return given_basis(y, weights, names, finite_matrix(basis, "basis"))
    if components is None and not sampling.settings.shared and len(names) <= FEW_COMPONENTS:
        return each_apart(y, weights, names)  # a rotation would blend a noisy output into an exact one
    outputs, scores, shares = principal_components(y, weights, names, scale)
    sampling = replace(sampling, scores=scores)
    count = _explained(sampling, form, shares) if components is None else _counted(components, shares)
    return replace(outputs, loadings=outputs.loadings[:count]), scores[:, :count]


def _run_on(ensemble: Ensemble, outputs: OutputMap, report: Report) -> Ensemble:
    """Double the chains' length while another seed would give other answers, if longer chains can help."""
    for _ in range(MOST_DOUBLINGS if ensemble.count >= FEWEST_DRAWS else 0):
        if not seed_error(ensemble, outputs.loadings) > LARGEST_SEED_ERROR:  # one chain's is NaN
            break
        ensemble = run_further(ensemble, ensemble.fitted.settings.iterations, report)
    return ensemble


def _counted(components: Any, shares: np.ndarray) -> int:
    if isinstance(components, float | np.floating) and 0 < components <= 1:
        return min(len(shares), int(np.searchsorted(np.cumsum(shares), components)) + 1)
    return min(
        len(shares), check_count("components, unless it is a share of the variance below 1,", components, 1)
    )


def _explained(sampling: Sampling, form: Form, shares: np.ndarray) -> int:
    """How many components to keep. A share of the variance would either drop signal or fit much noise."""
    if len(shares) <= FEW_COMPONENTS:
        return len(shares)
    trial = replace(
        sampling.settings,
        chains=1,
        iterations=TRIAL_ITERATIONS,
        warmup=None,
        temperatures=[1.0],
        shared=False,
        model="bass",
    )
    count, most = 1, _counted(1 - LEAST_SHARE, shares)
    by_chance = np.clip(20 / len(sampling.scores), 0.02, 0.2)
    for start in range(0, most, FEW_COMPONENTS):
        scores = sampling.scores[:, start : min(most, start + FEW_COMPONENTS)]
        with reporting("", False) as silent:
            _, parts = run(replace(sampling, scores=scores, settings=trial), form, [], silent)
        explained = np.flatnonzero([np.median(part.noise) < 1 - by_chance for part in parts])
        if not len(explained):
            break
        count = start + int(explained[-1]) + 1
    return count
