"""The report of an evaluation."""

import re
from collections.abc import Iterable

import pandas as pd

from jaxbass.basics.answer import percent
from jaxbass.calibration.scores import BASELINE, keys_of
from jaxbass.calibration.wording import with_unit, with_units
from jaxbass.evaluation.comparison import AVERAGE, score_intervals
from jaxbass.evaluation.result import Evaluation
from jaxbass.report import figures, validity
from jaxbass.report.contents.parts import Parts, image_files, in_plain_words
from jaxbass.report.findings import QUESTIONS, evaluation_answer, reaches_100
from jaxbass.report.folder import Content
from jaxbass.report.page import Picture

EVALUATION = "evaluation"
_HEADINGS = {
    "crps": "error of the whole answer (CRPS)",
    "interval_score": "width plus penalty for misses",
    "accuracy": "share right",
    "log_loss": "surprise at the true level (log loss)",
}


def evaluation_files(methods: Iterable[str], particles: int | list[int] | None = None) -> list[str]:
    """What `evaluation` may write for these arguments of `evaluate`."""
    shown = pd.DataFrame({"method": list(methods)})
    if isinstance(particles, list):
        shown = figures.with_sample_sizes(shown.merge(pd.DataFrame({"particles": particles}), how="cross"))
    tables = ["predictions", "metrics", "diagnostics", "probabilities", "comparison", "coverage", "ratios"]
    images = ["errors", "coverage", "tippett", "probabilities", *map(_estimates_name, shown["method"])]
    return ["evaluation.jaxbass", *(f"{name}.csv" for name in tables), *image_files(*images)]


def _estimates_name(method: str) -> str:
    return "estimates-" + re.sub(r"\W+", "-", method)


def evaluation(result: Evaluation, title: str | None) -> Parts:
    paired, checks = _paired(result), result.diagnostics
    files: dict[str, Content] = {
        "evaluation.jaxbass": result,
        "predictions.csv": result.predictions,
        "metrics.csv": result.metrics,
        "diagnostics.csv": checks,
    }
    optional = {
        "probabilities": result.probabilities,
        "comparison": paired,
        "coverage": result.coverage,
        "ratios": result.ratios,
    }
    files |= {f"{name}.csv": table for name, table in optional.items() if len(table)}
    metrics = figures.with_sample_sizes(_labelled(result.metrics, result))
    failed = checks[["converged", "resembles_study"]].eq(False).any(axis=1) | checks.get("warned", False)
    tables = {
        "Errors compared on the same runs, in SDs and averaged over the conditions": _verdicts(paired),
        "Likelihood ratios": _ratio_scores(result),
        "Numeric conditions (lower is better)": _scores(metrics, "crps", "interval_score"),
        "Categorical conditions": _scores(metrics, "accuracy", "log_loss"),
        "Runs that failed a check": in_plain_words(checks[failed].drop(columns="device", errors="ignore")),
    }
    pictures = _pictures(result, figures.with_sample_sizes(checks[failed], "particles_asked"), title)
    answer = evaluation_answer(result)
    return Parts(EVALUATION, answer, pictures, tables, files, result.options, result.background)


def _labelled(table: pd.DataFrame, result: Evaluation) -> pd.DataFrame:
    return table.assign(condition=[with_unit(name, result.units) for name in table["condition"]])


def _paired(result: Evaluation) -> pd.DataFrame:
    """The first method against each of the others, and against guessing the mean."""
    details = result.details
    varying = details[details.groupby("condition")["truth"].transform("nunique") > 1]
    if varying["group"].nunique() < 2:
        return pd.DataFrame()
    first, *others = details["method"].unique()
    tables = {(first, other): result.compare(first, other) for other in [*others, BASELINE]}
    return pd.concat(tables, names=["method", "against"]).reset_index(["method", "against"])


def _verdicts(paired: pd.DataFrame) -> pd.DataFrame:
    if paired.empty:
        return paired
    rows = [
        (
            row.method,
            "guessing the mean" if row.against == BASELINE else row.against,
            f"{row.first:.2f} against {row.second:.2f}",
            f"{row.difference:+.2f} ({row.lower:+.2f} to {row.upper:+.2f})",
            "clearly better"
            if row.upper < 0
            else "clearly worse"
            if row.lower > 0
            else "no clear difference",
        )
        for row in figures.with_sample_sizes(paired[paired["condition"] == AVERAGE]).itertuples()
    ]
    return pd.DataFrame(rows, columns=["method", "against", "errors", "difference (95% interval)", "verdict"])


def _ratio_scores(result: Evaluation) -> pd.DataFrame:
    scores = figures.with_sample_sizes(result.ratio_scores)
    columns = {
        "method": scores["method"],
        "claim": scores["question"].map(QUESTIONS),
        "cost (Cllr; 0 is perfect, 1 is useless)": scores["cllr"].map("{:.2f}".format),
        "true claims with a ratio under 1": scores["true_under_1"].map("{:.1%}".format),
        "false claims with a ratio over 1": scores["false_over_1"].map("{:.1%}".format),
    }
    if len(scores) and reaches_100(result):
        columns["false claims with a ratio over 100"] = scores["false_over_100"].map("{:.1%}".format)
    return pd.DataFrame(columns)


def _scores(metrics: pd.DataFrame, *scores: str) -> pd.DataFrame:
    metrics = metrics.dropna(subset=scores[0])
    table = metrics[["method", "condition"]].copy()
    for score in scores:
        pairs = zip(metrics[score], metrics[f"{BASELINE}_{score}"], strict=True)
        table[_HEADINGS[score]] = [f"{own:.3g} (guessing: {guess:.3g})" for own, guess in pairs]
    table["nothing learned in"] = metrics["nothing_learned"].map("{:.0%} of runs".format)
    return table


def _pictures(result: Evaluation, flagged: pd.DataFrame, title: str | None) -> dict[str, Picture]:
    pictures, level = {}, result.options["level"]
    if result.metrics["rmse_over_sd"].notna().any():
        keys = keys_of(result.metrics, "method", "condition")
        metrics = result.metrics.merge(score_intervals(result.details), on=keys, how="left")
        pictures["errors"] = Picture.of(
            figures.plot_errors(metrics, level, title),
            "Left: error by condition; a mark left of the grey bar beats guessing the mean. Right: honest "
            "intervals lie near the dashed line. The bars are 95% intervals for each score.",
        )
    if len(result.coverage):
        pictures["coverage"] = Picture.of(
            validity.plot_coverage(result.coverage, title),
            "How often intervals of each probability held the truth, over all runs and numeric conditions. "
            "Below the diagonal they are too narrow, and above it wider than they need be.",
        )
    predictions = figures.with_sample_sizes(_labelled(result.predictions, result))
    for method, rows in predictions.groupby("method", sort=False):
        marked = rows.assign(flagged=rows["run"].isin(flagged.loc[flagged["method"] == method, "run"]))
        pictures[_estimates_name(method)] = Picture.of(
            figures.plot_predictions(marked, title, with_units(result.log, result.units)),
            f"Method {method}: each held-out run's estimate and {percent(level)} interval against the truth.",
        )
    if len(result.probabilities):
        pictures["probabilities"] = Picture.of(
            figures.plot_probabilities(result.probabilities, title),
            "The probability given to each held-out run's true level.",
        )
    if len(result.ratios):
        pictures["tippett"] = Picture.of(
            validity.plot_tippett(result.ratios, title),
            "A Tippett plot. Ratios are good where the solid line stays high and the dashed one falls early. "
            "A sheer drop at either end is of ratios that were cut to the most that the study supports.",
        )
    return pictures
