"""An evaluation in plain words."""

import pandas as pd
from scipy.special import bdtr

from jaxbass.basics.answer import Answer, percent
from jaxbass.basics.names import listing
from jaxbass.calibration.background import TOLD_BELOW
from jaxbass.calibration.track_record import RECORD_LEVEL
from jaxbass.calibration.wording import with_unit
from jaxbass.evaluation.result import Evaluation
from jaxbass.report.figures import with_sample_sizes

QUESTIONS = {"recipe": "a run had this recipe", "pair": "two runs had one recipe"}
# Intervals are called too narrow when honest ones would miss as often less than this share of the time.
CHANCE_OF_FALSE_ALARM = 0.005
# A few ordinary runs are flagged as unlike the study by chance; more than this share is a warning.
MANY_UNLIKE_RUNS = 0.1


def evaluation_answer(result: Evaluation) -> Answer:
    level, runs = result.options["level"], result.diagnostics["run"].nunique()
    metrics = with_sample_sizes(result.metrics)
    diagnostics = with_sample_sizes(result.diagnostics, "particles_asked")
    folds = diagnostics["fold"].nunique()
    sentences = [f"{runs} runs were held out of training, in {folds} folds, and their conditions inferred."]
    if known := list(
        dict.fromkeys(filter(None, [*result.options.get("known", []), result.options.get("by")]))
    ):
        sentences[0] += f" Given as known: {listing(known, len(known))}."
    warnings, scored = [], result.details.groupby("condition")["run"].nunique()
    for method, rows in metrics.groupby("method", sort=False):
        sentences.append(" ".join([f"Method {method}:", *_accuracy(rows, level), *_told(rows)]))
        warnings += _narrow_intervals(method, rows, level, scored)
    for method, rows in diagnostics.groupby("method", sort=False):
        if stuck := _failed(rows, "converged"):
            warnings.append(f"Method {method}: the sampler did not converge for {stuck}.")
        if unlike := _failed(rows, "resembles_study"):
            many = rows["resembles_study"].eq(False).sum() > MANY_UNLIKE_RUNS * len(rows)
            sentence = f"Method {method}: {unlike} did not resemble the rest of the study."
            (warnings if many else sentences).append(sentence)
        elif rows["resembles_study"].notna().all():
            sentences.append(f"Method {method}: every run resembled the rest of the study.")
        if "warned" in rows and (warned := _failed(rows.assign(clear=~rows["warned"]), "clear")):
            sentences.append(f"Method {method}: the answer came with a warning for {warned}.")
    sentences += [
        f"Method {row.method}: likelihood ratios for the claim that {QUESTIONS[row.question]} have a cost "
        f"(Cllr) of {row.cllr:.2f}, where 0 is perfect and 1 is useless. Of false claims, "
        f"{row.false_over_1:.1%} got a ratio over 1"
        + (f" and {row.false_over_100:.1%} one over 100." if reaches_100(result) else ".")
        for row in with_sample_sizes(result.ratio_scores).itertuples()
    ]
    key = (
        "Error is the root-mean-square error and width the intervals' mean width, in the condition's own "
        "units. SD is the condition's standard deviation across runs, so guessing the mean scores about 1. "
        "Coverage is the share of intervals that held the truth."
    )
    return Answer(warnings, sentences, _errors(metrics, level, result.units), key, result.notes)


def reaches_100(result: Evaluation) -> bool:
    """In a small study all ratios are held under 100, so it is no credit that no false one passed it."""
    return bool((result.ratios["log10_ratio"].abs() > 2).any())


def record_answer(metrics: pd.DataFrame | None, warnings: list[str]) -> Answer:
    """An emulator's track record and warnings, as `jaxbass train` prints them."""
    if metrics is None:
        return Answer(warnings, ["There are too few runs for a track record."], pd.DataFrame(), "", [])
    sentence = " ".join(
        ["Track record on held-out runs:", *_accuracy(metrics, RECORD_LEVEL), *_told(metrics)]
    )
    return Answer(warnings, [sentence], _errors(metrics, RECORD_LEVEL, {}).drop(columns="method"), "", [])


def _accuracy(metrics: pd.DataFrame, level: float) -> list[str]:
    sentences = []
    if len(numeric := metrics.dropna(subset="rmse_over_sd")):
        error, guess, coverage = numeric[["rmse_over_sd", "baseline_rmse_over_sd", "coverage"]].mean()
        sentences.append(
            f"its error averages {error:.2f} SD, where guessing the mean gives {guess:.2f}, "
            f"and its {percent(level)} intervals held the truth {coverage:.0%} of the time."
        )
    return sentences + [
        f"{row.condition} was right in {row.accuracy:.0%} of runs (guessing: {row.baseline_accuracy:.0%})."
        for row in metrics.dropna(subset="accuracy").itertuples()
    ]


def _told(metrics: pd.DataFrame) -> list[str]:
    error = metrics["rmse"].fillna(metrics["log_loss"])
    guess = metrics["baseline_rmse"].fillna(metrics["baseline_log_loss"])
    better = error < TOLD_BELOW * guess
    groups = {
        "Told better than by guessing": metrics.loc[better, "condition"],
        f"Could not be told (under {1 - TOLD_BELOW:.0%} better than guessing)": metrics.loc[
            ~better, "condition"
        ],
    }
    return [f"{verdict}: {listing(names, len(names))}." for verdict, names in groups.items() if len(names)]


def _narrow_intervals(method: str, metrics: pd.DataFrame, level: float, scored: pd.Series) -> list[str]:
    runs = metrics["condition"].map(scored)
    chance = bdtr((metrics["coverage"] * runs).round(), runs, level)  # the binomial CDF
    narrow = [
        f"{r.condition} ({r.coverage:.0%})" for r in metrics[chance < CHANCE_OF_FALSE_ALARM].itertuples()
    ]
    if not narrow:
        return []
    return [f"Method {method}: {percent(level)} intervals held the truth too seldom for {listing(narrow)}."]


def _failed(diagnostics: pd.DataFrame, check: str) -> str:
    """How many runs failed a check and which, or nothing; a method that has no such check fails none."""
    names = list(diagnostics.loc[diagnostics[check].eq(False).fillna(False), "run"].astype(str))
    return f"{len(names)} of {len(diagnostics)} runs ({listing(names)})" if names else ""


def _errors(metrics: pd.DataFrame, level: float, units: dict[str, str]) -> pd.DataFrame:
    """The numeric conditions' main scores as text, with each condition's methods together."""
    numeric = metrics.dropna(subset="rmse")
    numeric = numeric.iloc[pd.factorize(numeric["condition"])[0].argsort(kind="stable")]
    columns = {
        "condition": numeric["condition"].map(lambda name: with_unit(name, units)),
        "method": numeric["method"],
        "error": numeric["rmse"].map("{:.3g}".format),
        "error in SDs": numeric["rmse_over_sd"].map("{:.2f}".format),
        "guessing the mean": numeric["baseline_rmse_over_sd"].map("{:.2f}".format),
        f"{percent(level)} width": numeric["width"].map("{:.3g}".format),
        "coverage": numeric["coverage"].map("{:.0%}".format),
    }
    return pd.DataFrame(columns)
