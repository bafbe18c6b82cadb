"""The report of a blend's two parts."""

import numpy as np
import pandas as pd

from jaxbass.basics.answer import percent
from jaxbass.calibration.questions.blends import PARTS, Blend, as_answers, blend_answer
from jaxbass.calibration.wording import with_unit, with_units
from jaxbass.methods.joint.blends.unmixing import LEAST_SHARE
from jaxbass.report import figures
from jaxbass.report.contents.calibrations import TABLES, batch_tables
from jaxbass.report.contents.parts import Parts, figure_title, image_files, in_plain_words
from jaxbass.report.folder import Content
from jaxbass.report.page import Picture

BLEND = "calibration of a blend"
_FIGURES = "larger", "smaller"


def blend_files() -> list[str]:
    """What `blend` may write, for a command to check before it starts."""
    return ["blend.jaxbass", "share.csv", *TABLES, *image_files(*_FIGURES)]


def blend(result: Blend, level: float, title: str | None) -> Parts:
    answer, first = blend_answer(result, level), result.parts[0]
    tables = {
        name: table.rename(columns={"sample": "part"})
        for name, table in batch_tables(as_answers(result), level).items()
    }
    share = pd.DataFrame([result.share_summary(level)]).assign(blend_probability=result.probability)
    files: dict[str, Content] = {"blend.jaxbass": result, "share.csv": share, **tables}
    pictures, shares = {}, (result.share, 1 - result.share)
    larger_before = np.linspace(0.5, 1 - LEAST_SHARE, len(result.share))
    for name, part, posterior, after, before in zip(
        _FIGURES, PARTS, result.parts, shares, (larger_before, 1 - larger_before), strict=True
    ):
        # The share has fewer draws than the conditions, and the figure leaves out the blanks.
        draws, prior = (
            pd.concat([pd.Series(values, name="share of the particles"), table], axis=1).rename(
                columns=lambda column: with_unit(column, first.units)
            )
            for values, table in ((after, posterior.draws), (before, posterior.prior_draws))
        )
        heading = ". ".join(filter(None, [part.capitalize(), figure_title(title, answer)]))
        pictures[name] = Picture.of(
            figures.plot_posterior(draws, prior, level, heading, with_units(posterior.log, first.units)),
            f"What the sample says of its {part} (blue), with {percent(level)} intervals, against what was "
            "assumed before it (grey).",
        )
    checks = {"The parts and the sampler": in_plain_words(tables["diagnostics.csv"])}
    options = {"method": first.method, "known": first.known, "level": level}
    return Parts(BLEND, answer, pictures, checks, files, options, first.background)
