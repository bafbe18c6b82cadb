"""The report of one sample's calibration, or of a batch's."""

import pandas as pd

from jaxbass.basics.answer import percent
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.questions.batches import Answers, batch_answer
from jaxbass.calibration.wording import posterior_answer, with_unit, with_units
from jaxbass.report import answers, figures
from jaxbass.report.contents.parts import Parts, figure_title, image_files, in_plain_words
from jaxbass.report.explanation import explanation_tables, plot_explanation
from jaxbass.report.folder import Content
from jaxbass.report.page import Picture

CALIBRATION, BATCH = "calibration", "batch of calibrations"
MOST_IN_PAIRS = 5  # conditions, which give ten panels
TABLES = ["summary.csv", "information.csv", "diagnostics.csv", "probabilities.csv"]


def calibration_files() -> list[str]:
    """What `calibration` may write, for a command to check before it starts."""
    return [
        "posterior.jaxbass",
        *TABLES,
        "explanation.csv",
        *image_files("posterior", "pairs", "explanation"),
    ]


def batch_files() -> list[str]:
    """What `batch` may write."""
    return [*TABLES, "explanation.csv", *image_files("samples")]


def calibration(posterior: Posterior, level: float, title: str | None) -> Parts:
    answer, information = posterior_answer(posterior, level), posterior.information
    checks = pd.DataFrame([posterior.diagnostics]).drop(columns="notes", errors="ignore")
    files: dict[str, Content] = {
        "posterior.jaxbass": posterior,
        "summary.csv": posterior.summary(level).reset_index(),
        "information.csv": information.reset_index(),
        "diagnostics.csv": checks,
    }
    if len(posterior.probabilities):
        files["probabilities.csv"] = posterior.probabilities.reset_index()
    labels = {name: with_unit(name, posterior.units) for name in posterior.draws}
    after, before = (draws.rename(columns=labels) for draws in (posterior.draws, posterior.prior_draws))
    title, log = figure_title(title, answer), with_units(posterior.log, posterior.units)
    pictures = {
        "posterior": Picture.of(
            figures.plot_posterior(after, before, level, title, log),
            "What the sample says of each condition (blue), against what was assumed before it (grey).",
        )
    }
    told = information[information["learned"]].dropna().nlargest(MOST_IN_PAIRS, "nats").index
    if len(told) > 1:
        pictures["pairs"] = Picture.of(
            answers.plot_pairs(after[[labels[name] for name in labels if name in told]], level, title, log),
            f"The best told conditions, two at a time. The regions hold 50% and {percent(level)} of the "
            "probability. A slanted region means that the sample tells a combination of the two conditions "
            "better than it tells either.",
        )
    tables = {"The sample and the sampler": in_plain_words(checks)}
    if posterior.explanation is not None:
        files["explanation.csv"] = posterior.explanation.reset_index()
        tables |= explanation_tables(posterior)
        pictures["explanation"] = Picture.of(
            plot_explanation(posterior.explanation, title),
            "Each feature of the sample, against what the study expects from its other features and the "
            "known conditions. An ordinary feature lies within the blue band about 19 times in 20.",
        )
    options = {"method": posterior.method, "known": posterior.known, "level": level}
    return Parts(CALIBRATION, answer, pictures, tables, files, options, posterior.background)


def batch_tables(result: Answers, level: float) -> dict[str, pd.DataFrame]:
    """Those of `TABLES` that have rows, each with a column `sample`."""
    information = pd.concat({name: each.information for name, each in result.items()}, names=["sample"])
    tables = {
        "summary.csv": result.summary(level).reset_index(),
        "information.csv": information.reset_index(),
        "diagnostics.csv": result.diagnostics.reset_index(),
    }
    if len(result.probabilities):
        tables["probabilities.csv"] = result.probabilities.reset_index()
    return tables


def batch(result: Answers, level: float, title: str | None) -> Parts:
    answer, first, rows = (
        batch_answer(result, level),
        next(iter(result.values())),
        batch_tables(result, level),
    )
    summary, checks = rows["summary.csv"], rows["diagnostics.csv"]
    files: dict[str, Content] = {**rows}
    if first.explanation is not None:
        explanations = {name: each.explanation for name, each in result.items()}
        files["explanation.csv"] = pd.concat(explanations, names=["sample"]).reset_index()
    pictures = {}
    if len(summary):
        told = {name: each.information["learned"] for name, each in result.items()}
        shown = summary.assign(
            condition=[with_unit(name, first.units) for name in summary["condition"]],
            learned=[
                told[name][at] for name, at in zip(summary["sample"], summary["condition"], strict=True)
            ],
            flagged=summary["sample"].isin([name for name, each in result.items() if each.warnings]),
        )
        pictures["samples"] = Picture.of(
            answers.plot_samples(shown, title, with_units(first.log, first.units)),
            f"Each sample's estimate and {percent(level)} interval.",
        )
    tables = {
        "The samples and the sampler": in_plain_words(
            checks[: len(result)].drop(columns="device", errors="ignore")
        )
    }
    options = {"method": first.method, "known": first.known, "level": level}
    options["device"] = first.diagnostics.get("device")
    return Parts(BATCH, answer, pictures, tables, files, options, first.background)
