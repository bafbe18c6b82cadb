"""A result as a folder of tables and figures, with one page that tells it all."""

import dataclasses
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from jaxbass.basics.errors import InputError
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.questions.batches import Answers
from jaxbass.calibration.questions.blends import Blend
from jaxbass.calibration.questions.ratios import Ratio
from jaxbass.evaluation.result import Evaluation
from jaxbass.io.locate import PathLike
from jaxbass.report.contents import blends, calibrations, evaluations, evidence
from jaxbass.report.contents.parts import Parts
from jaxbass.report.folder import PAGE, fill_folder
from jaxbass.report.page import render_page
from jaxbass.report.provenance import Provenance

Result: TypeAlias = Posterior | Answers | Blend | pd.DataFrame | Ratio | Evaluation


def write_report(
    result: Result,
    folder: PathLike,
    *,
    level: float | None = None,
    title: str | None = None,
    provenance: Provenance | None = None,
    about: str = "",
    overwrite: bool = False,
) -> Path:
    """Write into `folder` what `jaxbass calibrate`, `weigh`, `compare` or `evaluate` would.

    An earlier result of the same kind is replaced. If a file that jaxbass did not write, or one that was
    changed since, is in the way, nothing is written and an `InputError` names it.

    Args:
        result: a `Posterior`, an `Evaluation`, or what `calibrate_each`, `calibrate_blend`, `weigh` or
            `same_conditions` gave.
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
    folder, provenance = Path(folder).expanduser(), provenance or Provenance.of()
    parts = _parts(result, level, title)
    options = {name: value for name, value in parts.options.items() if value not in (None, [], (), {})}
    provenance = dataclasses.replace(provenance, options=options | provenance.options)
    heading = ": ".join(filter(None, [parts.kind.capitalize(), title]))
    pictures = list(parts.pictures.values())
    page = render_page(heading, parts.answer, pictures, parts.tables, provenance, about, parts.background)
    images = {
        f"{name}.{suffix}": content
        for name, picture in parts.pictures.items()
        for suffix, content in picture.files.items()
    }
    files = {PAGE: page.encode(errors="backslashreplace"), **parts.files, **images}
    fill_folder(folder, parts.kind, files, list(provenance.inputs), overwrite)
    return folder / PAGE


def _parts(result: Result, level: float | None, title: str | None) -> Parts:
    if isinstance(result, Evaluation):
        if level not in (None, result.options["level"]):
            raise InputError(
                f"This evaluation ran at level {result.options['level']}; run it again for another."
            )
        return evaluations.evaluation(result, title)
    level = 0.95 if level is None else level
    if isinstance(result, Posterior):
        return calibrations.calibration(result, level, title)
    if isinstance(result, Answers):
        return calibrations.batch(result, level, title)
    if isinstance(result, Blend):
        return blends.blend(result, level, title)
    if isinstance(result, Ratio):
        return evidence.comparison(result, level, title)
    if isinstance(result, pd.DataFrame) and "recipes" in result.attrs:
        return evidence.weighing(result, title)
    raise InputError(
        "write_report takes a Posterior or an Evaluation, or the result of calibrate_each, calibrate_blend, "
        f"weigh or same_conditions, not a {type(result).__name__}."
    )
