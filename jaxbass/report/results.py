"""A calibration or an evaluation as a folder of tables and figures, with one page that tells it all."""

import dataclasses
import re
from pathlib import Path

import pandas as pd

from jaxbass.basics.answer import Answer, percent
from jaxbass.basics.errors import InputError
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.wording import posterior_answer
from jaxbass.evaluation.result import Evaluation
from jaxbass.io.locate import PathLike
from jaxbass.report import figures
from jaxbass.report.findings import evaluation_answer
from jaxbass.report.folder import PAGE, Content, check_folder, fill_folder
from jaxbass.report.page import Picture, render_page
from jaxbass.report.provenance import Provenance


@dataclasses.dataclass
class _Parts:
    heading: str
    answer: Answer
    pictures: dict[str, Picture]
    tables: dict[str, pd.DataFrame]
    files: dict[str, Content]
    options: dict


def write_report(
    result: Posterior | Evaluation,
    folder: PathLike,
    *,
    level: float | None = None,
    title: str | None = None,
    provenance: Provenance | None = None,
    about: str = "",
) -> Path:
    """Write into `folder` what `jaxbass calibrate` or `jaxbass evaluate` would, and return the page's path.

    Args:
        level: of a posterior's intervals, 0.95 by default. An evaluation keeps the level that it ran at.
        title: heads the page and every figure.
        provenance: the inputs and options to record, from `Provenance.of(study.sources, options)`.
        about: text on what was read, such as `study.describe()`.

    >>> import tempfile
    >>> prior = pd.DataFrame({"x1": range(100)})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(Posterior("joint", prior / 4, prior), folder).name
    'report.html'
    """
    if not isinstance(result, Posterior | Evaluation):
        raise InputError(f"write_report takes a Posterior or an Evaluation, not a {type(result).__name__}.")
    folder, provenance = Path(folder).expanduser(), provenance or Provenance.of()
    kind = "calibration" if isinstance(result, Posterior) else "evaluation"
    check_folder(folder, kind, provenance.inputs)
    if isinstance(result, Posterior):
        parts = _calibration(result, 0.95 if level is None else level, title)
    elif level in (None, result.options["level"]):
        parts = _evaluation(result, title)
    else:
        raise InputError(f"This evaluation ran at level {result.options['level']}; run it again for another.")
    options = {name: value for name, value in parts.options.items() if value not in (None, [], (), {})}
    provenance = dataclasses.replace(provenance, options=options | provenance.options)
    heading = f"{parts.heading}: {title}" if title else parts.heading
    page = render_page(heading, parts.answer, list(parts.pictures.values()), parts.tables, provenance, about)
    images = {
        f"{name}.{suffix}": content
        for name, picture in parts.pictures.items()
        for suffix, content in picture.files.items()
    }
    fill_folder(folder, kind, {PAGE: page.encode(errors="backslashreplace"), **parts.files, **images})
    return folder / PAGE


def _calibration(posterior: Posterior, level: float, title: str | None) -> _Parts:
    answer, information = posterior_answer(posterior, level), posterior.information.reset_index()
    checks = pd.DataFrame([posterior.diagnostics]).drop(columns="notes", errors="ignore")
    files: dict[str, Content] = {
        "posterior.jaxbass": posterior,
        "summary.csv": posterior.summary(level).reset_index(),
        "information.csv": information,
        "diagnostics.csv": checks,
    }
    if len(posterior.probabilities):
        files["probabilities.csv"] = posterior.probabilities.reset_index()
    # The figure travels without the page, so it carries the warning too.
    alarm = "Warning: this result failed a check; see the report" if answer.warnings else None
    figure = figures.plot_posterior(
        posterior.draws, posterior.prior_draws, level, ". ".join(filter(None, [title, alarm]))
    )
    caption = "What the sample says of each condition (blue), against what was assumed before it (grey)."
    tables = {
        "The sample and the sampler": checks,
        "What was learned: 1 − posterior SD / prior SD, and the divergence from the prior": information,
    }
    options = {"method": posterior.method, "known": posterior.known, "level": level}
    return _Parts("Calibration", answer, {"posterior": Picture.of(figure, caption)}, tables, files, options)


def _evaluation(result: Evaluation, title: str | None) -> _Parts:
    files: dict[str, Content] = {
        "evaluation.jaxbass": result,
        "predictions.csv": result.predictions,
        "metrics.csv": result.metrics,
        "diagnostics.csv": result.diagnostics,
    }
    if len(result.probabilities):
        files["probabilities.csv"] = result.probabilities
    metrics, checks = figures.with_sample_sizes(result.metrics), result.diagnostics
    failed = checks[["converged", "resembles_study"]].eq(False).any(axis=1)
    tables = {
        "Numeric conditions": _scores(metrics, "crps", "interval_score"),
        "Categorical conditions": _scores(metrics, "accuracy", "log_loss"),
        "Runs that failed a check": checks[failed],
    }
    pictures = _evaluation_pictures(result, title)
    return _Parts("Evaluation", evaluation_answer(result), pictures, tables, files, result.options)


def _scores(metrics: pd.DataFrame, *scores: str) -> pd.DataFrame:
    columns = [prefix + score for score in scores for prefix in ("", "baseline_")]
    table = metrics.dropna(subset=scores[0])[["method", "condition", *columns, "nothing_learned"]]
    table = table.assign(nothing_learned=table["nothing_learned"].map("{:.0%} of runs".format))
    return table.rename(columns=lambda name: name.replace("baseline_", "guessing: ").replace("_", " "))


def _evaluation_pictures(result: Evaluation, title: str | None) -> dict[str, Picture]:
    pictures, level = {}, result.options["level"]
    if result.metrics["rmse_over_sd"].notna().any():
        pictures["errors"] = Picture.of(
            figures.plot_errors(result.metrics, level, title),
            "Left: error by condition; a mark left of the grey bar beats guessing the mean. "
            "Right: honest intervals lie near the dashed line.",
        )
    for method, rows in figures.with_sample_sizes(result.predictions).groupby("method", sort=False):
        pictures["estimates-" + re.sub(r"\W+", "-", method)] = Picture.of(
            figures.plot_predictions(rows, title),
            f"Method {method}: each held-out run's estimate and {percent(level)} interval against the truth.",
        )
    if len(result.probabilities):
        pictures["probabilities"] = Picture.of(
            figures.plot_probabilities(result.probabilities, title),
            "The probability given to each held-out run's true level.",
        )
    return pictures
