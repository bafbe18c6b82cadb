"""A calibration or an evaluation as a folder of tables and figures, with one page that tells it all."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from jaxbass.basics.answer import Answer, percent
from jaxbass.basics.errors import InputError
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.wording import posterior_answer, with_unit
from jaxbass.evaluation.result import Evaluation
from jaxbass.io.locate import PathLike
from jaxbass.report import figures
from jaxbass.report.findings import evaluation_answer
from jaxbass.report.folder import PAGE, Content, fill_folder
from jaxbass.report.page import Picture, render_page
from jaxbass.report.provenance import Provenance
from jaxbass.report.style import FORMATS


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
    overwrite: bool = False,
) -> Path:
    """Write into `folder` what `jaxbass calibrate` or `jaxbass evaluate` would.

    An earlier result of the same kind is replaced. If a file that jaxbass did not write, or one that was
    changed since, is in the way, nothing is written and an `InputError` names it.

    Args:
        result: a `Posterior` or an `Evaluation`.
        folder: where to write. It is made if need be.
        level: of a posterior's intervals, 0.95 by default. An evaluation keeps the level that it ran at.
        title: heads the page and every figure.
        provenance: the inputs and options to record, from `Provenance.of(study.sources, options)`.
        about: text on what was read, such as `study.describe()`.
        overwrite: replace the files that are in the way, unless they are among `provenance`'s inputs.

    Returns:
        The path of the page, `report.html`.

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
    files = {PAGE: page.encode(errors="backslashreplace"), **parts.files, **images}
    fill_folder(folder, kind, files, list(provenance.inputs), overwrite)
    return folder / PAGE


def _images(*names: str) -> list[str]:
    return [f"{name}.{suffix}" for name in names for suffix in FORMATS]


def calibration_files() -> list[str]:
    """What `_calibration` may write, for a command to check before it starts."""
    tables = ["summary.csv", "information.csv", "diagnostics.csv", "probabilities.csv"]
    return ["posterior.jaxbass", *tables, *_images("posterior")]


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
    # Users copy the figure out of the report, so it carries the warning too.
    alarm = "Warning: this result failed a check; see the report" if answer.warnings else None
    labels = {name: with_unit(name, posterior.units) for name in posterior.draws}
    after, before = (draws.rename(columns=labels) for draws in (posterior.draws, posterior.prior_draws))
    figure = figures.plot_posterior(
        after,
        before,
        level,
        ". ".join(filter(None, [title, alarm])),
        _labelled(posterior.log, posterior.units),
    )
    caption = "What the sample says of each condition (blue), against what was assumed before it (grey)."
    tables = {
        "The sample and the sampler": checks,
        "What was learned: 1 − posterior SD / prior SD, and the divergence from the prior": information,
    }
    options = {"method": posterior.method, "known": posterior.known, "level": level}
    return _Parts("Calibration", answer, {"posterior": Picture.of(figure, caption)}, tables, files, options)


def _labelled(log: dict[str, float], units: dict[str, str]) -> dict[str, float]:
    return {with_unit(name, units): offset for name, offset in log.items()}


def evaluation_files(methods: Iterable[str], particles: int | list[int] | None = None) -> list[str]:
    """What `_evaluation` may write for these arguments of `evaluate`."""
    shown = pd.DataFrame({"method": list(methods)})
    if isinstance(particles, list):
        shown = figures.with_sample_sizes(shown.merge(pd.DataFrame({"particles": particles}), how="cross"))
    tables = ["predictions.csv", "metrics.csv", "diagnostics.csv", "probabilities.csv"]
    images = _images("errors", "probabilities", *map(_estimates_name, shown["method"]))
    return ["evaluation.jaxbass", *tables, *images]


def _estimates_name(method: str) -> str:
    return "estimates-" + re.sub(r"\W+", "-", method)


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
    failed = checks[["converged", "resembles_study"]].eq(False).any(axis=1) | checks.get("warned", False)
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
    labels = result.predictions["condition"].map(lambda name: with_unit(name, result.units))
    predictions = result.predictions.assign(condition=labels)
    for method, rows in figures.with_sample_sizes(predictions).groupby("method", sort=False):
        pictures[_estimates_name(method)] = Picture.of(
            figures.plot_predictions(rows, title, _labelled(result.log, result.units)),
            f"Method {method}: each held-out run's estimate and {percent(level)} interval against the truth.",
        )
    if len(result.probabilities):
        pictures["probabilities"] = Picture.of(
            figures.plot_probabilities(result.probabilities, title),
            "The probability given to each held-out run's true level.",
        )
    return pictures
