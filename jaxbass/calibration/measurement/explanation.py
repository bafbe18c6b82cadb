"""Which features of a sample are at odds with the rest, and which carry each condition's answer.

Both come from the covariance, across the study's runs, of single features' statistics. That is a
straight-line view of the study, which serves every method alike.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from jaxbass.basics.names import listing
from jaxbass.basics.ragged import Ragged, lone, thinned
from jaxbass.calibration.measurement.kept import MOST_PARTICLES, KeptRuns
from jaxbass.encoding import InputSpace
from jaxbass.methods.joint.forward.linear import linear_columns
from jaxbass.methods.protocol import Query

SAMPLE_PARTICLES = 1024  # four times a kept run's, so more would hardly change a misfit
RIDGES = 10.0 ** np.arange(-4, 1.1, 0.5)  # on the correlation matrix: from nearly none to nearly diagonal
# A feature is at fault if a run of the study would have any as far off this seldom. The tails are those of a
# t with at most these degrees of freedom, since real runs' are heavier than a normal's.
FAULT_CHANCE, FAULT_DOF, MOST_FAULTS = 0.02, 20, 3
SUSPECT = 2.5  # SDs. Once a sample is known to be unlike the study, less is needed to name its worst feature
# A wrong mean makes the spread that goes with it look about as wrong, so the spread must be clearly worse.
SPREAD_MARGIN = 1.5
CARRIES = "carries "  # and a condition's name: the heading of its column


class Regressions(NamedTuple):
    """Each column of the runs' table on all the others, by one ridge."""

    centre: np.ndarray  # [column]
    scale: np.ndarray  # [column]; infinite for a column that is constant or left out
    axes: np.ndarray  # [axis, column], orthonormal
    shrinkage: np.ndarray  # [axis]: the precision matrix is proportional to I − axesᵀ shrinkage axes
    sds: np.ndarray  # [column]: of the residual of a run that was left out, in units of `scale`

    @classmethod
    def fit(cls, table: np.ndarray, used: np.ndarray, judged: int) -> "Regressions":
        """The ridge is the one that best predicts the first `judged` columns of runs that are left out."""
        centre, sd = table.mean(0), table.std(0)
        scale = np.where(used & (sd > 1e-9), sd, np.inf)
        rows = (table - centre) / scale
        left, sizes, axes = np.linalg.svd(rows, full_matrices=False)
        fits = []
        for ridge in RIDGES * len(rows):
            shrinkage = sizes**2 / (sizes**2 + ridge)
            # The Sherman–Morrison formula takes each run out of the precision matrix.
            free = np.maximum(1 - 1 / len(rows) - left**2 @ shrinkage, 1e-9)[:, None]
            pulls = left * (sizes * (1 - shrinkage)) @ axes
            residuals = pulls / ((1 - shrinkage @ axes**2) * free + pulls**2 / ridge)
            fits.append(cls(centre, scale, axes, shrinkage, np.sqrt(np.mean(residuals**2, 0) + 1e-12)))
        return min(fits, key=lambda fit: np.log(fit.sds[:judged]).sum())

    @property
    def precisions(self) -> np.ndarray:
        """[column]: the diagonal of that matrix."""
        return 1 - self.shrinkage @ self.axes**2

    def residuals(self, offsets: np.ndarray) -> np.ndarray:
        """Of rows [..., column] that are given as offsets from the centre; in units of `scale`."""
        rows = offsets / self.scale
        return (rows - rows @ self.axes.T * self.shrinkage @ self.axes) / self.precisions

    def correlations(self, targets: np.ndarray, table: np.ndarray) -> np.ndarray:
        """[column, target], after the columns are decorrelated with the least change (CAR scores)."""
        plain = ((table - self.centre) / self.scale).T @ (targets - targets.mean(0))
        plain /= len(table) * np.maximum(targets.std(0), 1e-9)
        return plain - self.axes.T * (1 - np.sqrt(1 - self.shrinkage)) @ (self.axes @ plain)


def explain(
    kept: KeptRuns,
    features: list[str],
    inputs: InputSpace,
    x: np.ndarray,
    query: Query,
    known: Sequence[str],
    unknown: Sequence[str],
    flagged: bool,
) -> tuple[pd.DataFrame, str]:
    """The table of `Posterior.explanation`, and the features at fault in words. `x` are the runs'."""
    kept, every = kept.with_only(query.features), pd.Index(features, name="feature")
    features = features if query.features is None else [features[at] for at in query.features]
    count = min(2 ** round(np.log2(len(query.sample))), MOST_PARTICLES)
    runs, x = kept.of_runs(count), x[kept.places]
    kinds, sound = runs.shape[1], np.ones(len(features), bool)
    judged = 1 if count < 4 else min(kinds, 2)  # the means, and the spreads if the sample shows any
    given = [inputs.names.index(name) for name in known]
    points = np.vstack([query.space.known, x])
    conditions = linear_columns(points[:, given], inputs.level_counts[given]) if given else points[:, :0]
    table = np.hstack([runs.reshape(len(runs), -1), conditions[1:]])
    (own,) = kept.statistics(lone(thinned(query.sample, SAMPLE_PARTICLES)))
    row = np.append(own, conditions[0])
    errors = np.zeros((len(query.shifted), len(row)))
    for error, pair in zip(errors, query.shifted, strict=True):
        error[: own.size] = np.subtract(*kept.statistics(Ragged.of(pair))).ravel() / 2

    def regressions(used: np.ndarray) -> Regressions:
        columns = np.append(np.tile(used, kinds), np.ones(conditions.shape[1], bool))
        return Regressions.fit(table, columns, judged * len(features))

    def misfits(fit: Regressions) -> np.ndarray:
        """[2, kind, feature]: the residuals, and their SDs with the sample's stated errors."""
        sds = np.sqrt(fit.sds**2 + np.sum(fit.residuals(errors) ** 2, 0))
        both = np.array([fit.residuals(row - fit.centre), sds]) * np.where(fit.scale < np.inf, fit.scale, 0)
        return both[:, : own.size].reshape(2, kinds, -1)[:, :judged]

    if (key := ("regressions", count, *given)) not in kept.worked_out:
        kept.worked_out[key] = regressions(sound)
    fit = whole = kept.worked_out[key]
    faults, found = list[int](), misfits(whole)
    limit = -stdtrit(min(len(runs) - 1, FAULT_DOF), FAULT_CHANCE / (2 * judged * len(features)))
    blamable = np.arange(len(features)) != kept.size  # a sieved sample's sizes are no fault
    while len(faults) < MOST_FAULTS:
        sizes = np.abs(_in_sds(found)) * sound * blamable
        suspects = sizes > (SUSPECT if flagged and not faults else limit)
        if not suspects.any():
            break
        # Two features that go together are about equally far off. The likelihood tells which one moved.
        gains = sizes * (fit.sds * np.sqrt(fit.precisions))[: sizes.size].reshape(sizes.shape)
        faults.append(int((gains * suspects).max(0).argmax()))
        # Its partners only seemed wrong, so all the rest are judged again without it.
        sound[faults[-1]] = False
        fit = regressions(sound)
        found = np.where(sound, misfits(fit), found)
    misfit, (residual, sd) = _in_sds(found), found[:, 0]
    expected = own[0] - residual
    values = {"value": own[0], "expected": expected, "lower": expected - 2 * sd, "upper": expected + 2 * sd}
    values |= {"least": runs[:, 0].min(0), "most": runs[:, 0].max(0)}
    columns = {"misfit": misfit[0], "spread_misfit": misfit[1] if judged > 1 else misfit[0] * np.nan}
    columns |= {name: kept.from_logs(logs) for name, logs in values.items()}
    for name in unknown:
        at = [inputs.names.index(name)]
        scores = whole.correlations(linear_columns(x[:, at], inputs.level_counts[at]), table)
        weights = np.sum(scores[: own.size].reshape(kinds, len(features), -1) ** 2, (0, 2))
        columns[CARRIES + name] = weights / max(weights.sum(), 1e-300)
    words = listing(_fault(features[at], misfit[:, at]) for at in faults)
    return pd.DataFrame(np.column_stack([*columns.values()]), features, [*columns]).reindex(every), words


def _in_sds(found: np.ndarray) -> np.ndarray:
    return found[0] / np.maximum(found[1], 1e-300)


def _fault(feature: str, misfits: np.ndarray) -> str:
    kind = int(abs(misfits[-1]) > SPREAD_MARGIN * abs(misfits[0]))
    way = [["low", "high"], ["narrow in spread", "wide in spread"]][kind][int(misfits[kind] > 0)]
    return f"{feature} ({abs(misfits[kind]):,.0f} SD too {way})"
