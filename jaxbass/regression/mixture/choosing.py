"""Fitting the spline and the process, weighing them, and fitting again where the noise calls for it."""

from dataclasses import replace

import numpy as np

from jaxbass import runtime
from jaxbass.basics.progress import Report
from jaxbass.gp.process import choose_kernel, fit_process
from jaxbass.regression.chain_state import Sampling, run
from jaxbass.regression.mixture.ensemble import Choice, Ensemble
from jaxbass.regression.mixture.held_out import CHECKED_ROWS, HeldOut, process_share
from jaxbass.regression.mixture.residuals import NoiseLaw, fit_noise_law, is_telling
from jaxbass.regression.mixture.spread import fit_spread
from jaxbass.spline.basis import Form

MOST_REFITS = 8
CLEAR_GAIN = 0.15  # a fall by this share in the ordinary rows' held-out errors is worth another refit
NEW_OUTLIER = (
    0.1  # so is a row that still had this much weight, and would now keep less than this share of it
)
ORDINARY_ROWS = 0.8  # larger errors than these rows' count as no larger, so that outliers do not hide a gain


def fit_ensemble(sampling: Sampling, form: Form, report: Report) -> Ensemble:
    """Fit every latent output as `sampling.settings` says."""
    ensemble = _fit_once(sampling, form, report)
    if sampling.settings.noise != "normal":
        ensemble = _with_noise(ensemble, report)
    return _with_spreads(ensemble)


def run_further(ensemble: Ensemble, iterations: int, report: Report) -> Ensemble:
    """Run every chain `iterations` further, and weigh the spline afresh."""
    sampling = ensemble.fitted
    settings = replace(sampling.settings, iterations=int(sampling.kept_iterations.max()) + iterations)
    sampling, parts = run(replace(sampling, settings=settings), ensemble.form, ensemble.parts, report)
    return _weighed(replace(ensemble, parts=parts, sampling=sampling))


def _with_noise(ensemble: Ensemble, report: Report) -> Ensemble:
    form, own = ensemble.form, len(ensemble.choices) // len(ensemble.parts)
    for part in range(len(ensemble.parts)):
        latents = slice(part * own, (part + 1) * own)
        if any(laws := _laws(ensemble, range(len(ensemble.choices))[latents])):
            alone = Ensemble(
                form, [ensemble.parts[part]], ensemble.choices[latents], ensemble.fitted.part(part)
            )
            better = _with_laws(alone, laws, report)
            parts, choices = list(ensemble.parts), list(ensemble.choices)
            parts[part], choices[latents] = better.parts[0], better.choices
            ensemble = Ensemble(form, parts, choices, ensemble.fitted.with_part(part, better.fitted))
    return ensemble


def _with_spreads(ensemble: Ensemble) -> Ensemble:
    """A process whose residuals no law of the noise describes may get a law for its own errors."""
    sampling, choices = ensemble.fitted, list(ensemble.choices)
    for latent, choice in enumerate(choices):
        if choice.process and not choice.law:
            x, y, weights = (part[:CHECKED_ROWS] for part in sampling.rows(latent))
            choices[latent] = choice._replace(
                spread=fit_spread(choice.process, x, y, sampling.levels, weights)
            )
    return _weighed(replace(ensemble, choices=choices)) if any(c.spread for c in choices) else ensemble


def _fit_once(sampling: Sampling, form: Form, report: Report) -> Ensemble:
    latents, settings = range(sampling.scores.shape[1]), sampling.settings
    # On the progress bar, a process counts as much as the spline's chains.
    advance = report((settings.model != "bass") * len(latents) * settings.iterations * settings.chains)
    sampling, parts = run(sampling, form, [], report)
    if settings.model == "bass":
        return Ensemble(form, parts, [Choice() for _ in latents], sampling)
    rows, choices = [sampling.rows(latent) for latent in latents], []
    kernels = runtime.in_threads(lambda own: choose_kernel(own, sampling.levels > 0), rows)
    for own, tuned in zip(rows, kernels, strict=True):
        choices.append(Choice(1.0, fit_process(own, tuned, CHECKED_ROWS)))
        advance(settings.iterations * settings.chains)
    return _weighed(Ensemble(form, parts, choices, sampling))


def _weighed(ensemble: Ensemble) -> Ensemble:
    sampling = ensemble.fitted
    if sampling.settings.model != "auto":
        return ensemble
    choices = [
        choice._replace(share=process_share(*ensemble.members(latent), _checked(sampling)[2]))
        for latent, choice in enumerate(ensemble.choices)
    ]
    return replace(ensemble, choices=choices)


def _with_laws(ensemble: Ensemble, laws: list[NoiseLaw | None], report: Report) -> Ensemble:
    """One part, fitted again with the row weights that its noise implies, for as long as that helps.

    Large residuals can also mark where the function is hard to fit. Giving those rows less weight then makes
    the held-out errors worse, and the earlier fit is kept; its law still describes its residuals.
    """
    precisions = _precisions(ensemble, laws)
    for _ in range(MOST_REFITS):
        again = _fit_once(ensemble.fitted.afresh(precisions), ensemble.form, report)
        before, after = _errors(ensemble), _errors(again)
        cap = np.quantile(np.abs(before), ORDINARY_ROWS, axis=1, keepdims=True) + 1e-300
        gain = 1 - np.minimum(np.abs(after), cap).sum() / np.minimum(np.abs(before), cap).sum()
        loss = np.sum(after**2 - before**2, axis=0)
        if gain < CLEAR_GAIN and loss.sum() > 2 * np.linalg.norm(loss):  # two standard errors
            break
        ensemble, laws, used = again, _laws(again, range(len(laws))), precisions
        precisions = _precisions(ensemble, laws)
        if gain < CLEAR_GAIN and not np.any((precisions < NEW_OUTLIER * used) & (used > NEW_OUTLIER)):
            break
    choices = [
        choice._replace(law=law and law.for_predictions(*_evidence(ensemble, latent)))
        for latent, (choice, law) in enumerate(zip(ensemble.choices, laws, strict=True))
    ]
    return replace(ensemble, choices=choices)


def _laws(ensemble: Ensemble, latents: range) -> list[NoiseLaw | None]:
    """None for noise that the fit already has right: normal, of constant variance."""
    sampling, laws = ensemble.fitted, []
    reweighted = sampling.precisions is not None and np.any(sampling.precisions[:, latents] != 1)
    for latent in latents:
        (held, variables, weights), law = _evidence(ensemble, latent), None
        if reweighted or is_telling(held):
            law = fit_noise_law(held, variables, np.append(sampling.levels, 0), weights)
        laws.append(law if law and (reweighted or law.dof or law.effects) else None)
    return laws


def _evidence(ensemble: Ensemble, latent: int) -> tuple[HeldOut, np.ndarray, np.ndarray]:
    """The checked rows' held-out predictions, the variables on which their noise may depend, and weights."""
    held, (x, scores, weights) = ensemble.held_out[latent], _checked(ensemble.fitted)
    return held, np.column_stack([x, scores[:, latent] - held.residuals]), weights


def _precisions(ensemble: Ensemble, laws: list[NoiseLaw | None]) -> np.ndarray:
    """[row, latent]. Outputs that share terms share their rows' weights, so their variances are averaged."""
    seen, scores = ensemble.fitted.observations, ensemble.fitted.scores
    variances = np.ones_like(scores)
    for i, (law, held) in enumerate(zip(laws, ensemble.every_row(), strict=True)):
        if law:
            variables = np.column_stack([seen.x, scores[:, i] - held.residuals])
            variances[:, i] = 1 / law.precisions(held, variables, seen.weights / seen.weights.mean())
    return np.ones_like(scores) / variances.mean(1, keepdims=True)


def _errors(ensemble: Ensemble) -> np.ndarray:
    """Held-out residuals [latent, row] at unit weight."""
    return np.array([held.residuals for held in ensemble.held_out]) * np.sqrt(_checked(ensemble.fitted)[2])


def _checked(sampling: Sampling) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The checked rows' inputs and scores, and the user's weights relative to their mean."""
    rows, seen = sampling.distinct.rows[:CHECKED_ROWS], sampling.observations
    return seen.x[rows], sampling.scores[rows], seen.weights[rows] / seen.weights.mean()
