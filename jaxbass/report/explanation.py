"""A sample's features against what the study expects of them."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbass.basics.answer import rounded
from jaxbass.calibration.measurement.explanation import CARRIES
from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.wording import with_unit
from jaxbass.report.answers import rows_figure
from jaxbass.report.figures import checked
from jaxbass.report.style import ALARM, COLORS, GREY, LIGHT_GREY, finish, styled

MOST_SHOWN = 25  # features
FAR_OFF = 4  # SDs, which an ordinary run's features seldom reach
OFF_SCALE = 0.6  # of the runs' range: a value further beyond it is drawn at the edge, or it would squeeze all
MOST_CARRIERS = 4


def _shown(explanation: pd.DataFrame) -> pd.DataFrame:
    """The features that the sample has, the furthest off first."""
    table = explanation.dropna(subset="misfit")
    return table.loc[table[["misfit", "spread_misfit"]].abs().max(axis=1).nlargest(MOST_SHOWN).index]


@styled()
def plot_explanation(explanation: pd.DataFrame, title: str | None = None) -> Figure:
    """Each feature of a sample within the study's range, and its misfit; the 25 furthest off at most.

    `explanation` is a `Posterior.explanation`.

    >>> row = dict(misfit=5.0, spread_misfit=0.3, value=9.0, lower=3.0, upper=5.0, least=1.0, most=8.0)
    >>> len(plot_explanation(pd.DataFrame([row], ["area"])).axes)
    2
    """
    checked(explanation, "misfit", "spread_misfit", "value", "lower", "upper", "least", "most")
    table = _shown(explanation)
    figure, (values, misfits) = rows_figure(2, table.index, 3.7)
    rows, far = np.arange(len(table)), table["misfit"].abs().to_numpy() > FAR_OFF
    span = (table["most"] - table["least"]).replace(0, 1)
    value, lower, upper = (
        ((table[name] - table["least"]) / span).clip(-OFF_SCALE, 1 + OFF_SCALE).to_numpy()
        for name in ("value", "lower", "upper")
    )
    values.hlines(rows, 0, 1, LIGHT_GREY, linewidth=2, label="the study's runs")
    values.hlines(rows, lower, upper, COLORS[4], linewidth=7, label="expected from the rest")
    misfits.axvspan(-2, 2, color=COLORS[4], alpha=0.25, linewidth=0)
    for chosen, color, name in [(~far, "black", "the sample"), (far, ALARM, "the sample, far off")]:
        if chosen.any():
            values.plot(value[chosen], rows[chosen], "o", color=color, ms=4, label=name)
            misfits.plot(table["misfit"][chosen], rows[chosen], "o", color=color, ms=4)
    for row in np.flatnonzero(np.abs(value - 0.5) >= 0.5 + OFF_SCALE - 1e-9):
        arrow, side = (" →", "left") if value[row] > 0 else ("← ", "right")
        values.annotate(arrow, (value[row], row), ha=side, va="center", color=GREY)
    if table["spread_misfit"].notna().any():
        misfits.plot(table["spread_misfit"], rows, "|", color=GREY, ms=7, mew=1.5, label="its spread")
    reach = 1.1 * max(FAR_OFF, table[["misfit", "spread_misfit"]].abs().max().max())
    values.set_xticks([0, 1], ["lowest run", "highest run"])
    values.set(xlabel="typical value")
    values.margins(x=0.08)
    misfits.set(xlabel="misfit, in SDs", xlim=(-reach, reach))
    return finish(figure, title)


def explanation_tables(posterior: Posterior) -> dict[str, pd.DataFrame]:
    """The same in numbers, and the features that carry each condition that was told."""
    assert posterior.explanation is not None
    table, rows, carriers = _shown(posterior.explanation), [], []
    for name, row in table.iterrows():
        value, lower, upper = rounded([row["value"], row["lower"], row["upper"]], row["upper"] - row["lower"])
        misfits = (None if np.isnan(each) else f"{each:+z.1f}" for each in row[["misfit", "spread_misfit"]])
        rows.append((name, value, f"{lower} to {upper}", *misfits))
    headings = ["feature", "typical value", "expected from the rest", "misfit (SDs)", "of its spread"]
    for name in posterior.information.query("learned").index:
        shares = posterior.explanation[CARRIES + name].dropna().nlargest(MOST_CARRIERS)
        said = ", ".join(f"{feature} {share:.0%}" for feature, share in shares.items())
        carriers.append((with_unit(name, posterior.units), said))
    return {
        "The features that tell most of each condition": pd.DataFrame(
            carriers, columns=["condition", "features, and their shares"]
        ),
        "The features against the study": pd.DataFrame(rows, columns=headings).dropna(axis=1, how="all"),
    }
