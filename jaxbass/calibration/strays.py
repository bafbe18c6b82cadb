"""Runs whose recorded conditions the rest of the study contradicts."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from jaxbass.basics.components import principal_axes_of
from jaxbass.study.conditions.scales import from_scale, to_scale
from jaxbass.study.study import Study

MOST_COMPONENTS, RUNS_A_COMPONENT = 8, 4
MOST_STRAYS = 3
SLIPS = 10.0 ** np.array([-1, 1, -2, 2, -3, 3])  # a misplaced point, or another prefix of the unit
CHANCE = 0.002  # that normal errors would give a study a stray
# Real errors have heavier tails than normal ones, so a stray's studentised residual is also at least this.
LEAST_RESIDUAL = 6.0
# A value that lies a whole range beyond the others is suspect already, and needs less to speak against it.
LEAST_RESIDUAL_FAR_OUT = 3.0
FITS = 2.5  # the residual within which a corrected value fits


class Stray(NamedTuple):
    """A run's value, what the other runs make of its particles, and the value meant if it is a slip."""

    run: str
    condition: str
    value: float
    expected: float
    meant: float | None

    def sentence(self, left_out: bool) -> str:
        start = f"Run {self.run} has {self.condition} = {self.value:g}, which the other runs contradict"
        if self.meant is None:
            return f"{start}: its particles suggest about {self.expected:.3g}. Check its record."
        return (
            f"{start}; it may be a slip for {self.meant:g}. {'It was left out. ' * left_out}Check its record."
        )


def find_strays(study: Study) -> list[Stray]:
    """Regress each numeric condition on the runs' leading components, and test each run against the rest."""
    components, strays, log = _components(study.run_centres), [], study.log
    for name, values in study.numbers.items():
        kept = ~np.isnan(values)
        for _ in range(MOST_STRAYS):
            found = _worst(components[kept], values[kept], log.get(name), len(study.conditions))
            if found is None:
                break
            place = np.flatnonzero(kept)[found[0]]
            strays.append(Stray(study.design.index[place], name, values[place], *found[1:]))
            kept[place] = False
    return strays


def _components(means: np.ndarray) -> np.ndarray:
    """[run, component] of the runs' means [run, feature]."""
    varies = means.std(0) > 1e-9 * np.abs(means).max(0)
    scores = (means - means.mean(0))[:, varies] / means.std(0)[varies]
    return scores @ principal_axes_of(scores, MOST_COMPONENTS)[0]


def _worst(
    components: np.ndarray, values: np.ndarray, offset: float | None, conditions: int
) -> tuple[int, float, float | None] | None:
    """The run with the largest externally studentised residual, if it is a stray: place, expected, meant."""
    runs, y = len(values), to_scale(values, offset)
    if runs < 6:
        return None
    basis = np.linalg.qr(np.column_stack([np.ones(runs), components[:, : runs // RUNS_A_COMPONENT]]))[0]
    free = np.maximum(1 - np.sum(basis**2, 1), 1e-9)  # 1 - leverage
    residuals, dof = y - basis @ (basis.T @ y), runs - basis.shape[1] - 1
    variances = np.maximum(residuals @ residuals - residuals**2 / free, 1e-12 * np.sum(y**2)) / dof
    misses, sds = residuals / free, np.sqrt(variances / free) + 1e-300
    at = int(np.argmax(np.abs(misses) / sds))
    size, expected = abs(misses[at]) / sds[at], y[at] - misses[at]
    others = np.sort(np.delete(y, at))
    low, high = others[[runs // 20, -1 - runs // 20]]  # trimmed, so that a second slip cannot hide the first
    if low == high or (abs(misses[at]) < 0.2 * (high - low)):
        return None
    corrected = to_scale(values[at] * SLIPS, offset)
    fits = (np.abs(corrected - expected) < FITS * sds[at] + 0.1 * (high - low)) & (
        np.abs(corrected - (low + high) / 2) < high - low
    )
    best = np.argmin(np.where(fits, np.abs(corrected - expected), np.inf))
    meant = float(values[at] * SLIPS[best]) if fits.any() and values[at] else None
    far_out = meant is not None and max(low - y[at], y[at] - high) > high - low and y[at] not in others
    least = max(LEAST_RESIDUAL, -stdtrit(dof, CHANCE / (2 * runs * conditions)))
    if size < (LEAST_RESIDUAL_FAR_OUT if far_out else least):
        return None
    return at, float(from_scale(expected, offset)), meant
