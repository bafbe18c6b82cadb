"""What calibration returns: draws of a sample's conditions, and what they are worth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.checks import check_level
from jaxbass.calibration.background import Background
from jaxbass.calibration.wording import failed_checks, posterior_answer
from jaxbass.io.cells import recorded
from jaxbass.storage.records import Saveable, saved_as
from jaxbass.study.conditions.scales import estimate_and_interval, to_scale

# A posterior this close to its prior is as near as one whose SD is 10% narrower and mean 0.4 SD away.
NOTHING_LEARNED_NATS = 0.1
INFORMATION_BINS = 8


@saved_as("posterior")
@dataclass(eq=False, repr=False)
class Posterior(Saveable):
    """A sample's conditions, given its particles.

    Attributes:
        method: the method of the emulator that made it.
        draws: a column for each unknown condition, in the user's units; categorical ones are `category`.
            A condition that is blank for some levels of another is NaN in the draws of those levels.
        prior_draws: the same before the sample was seen.
        known: the conditions that were given, with their values.
        diagnostics: `converged`, `rhat`, `ess`, `resembles_study`, `resemblance_p`, `blend_probability`,
            `particles`, `device`, `notes`, the features `at_fault`, and the sizes of any inferred errors.
        particle_draws: method "particle" only; [particle, draw, column of `draws`], with a categorical
            condition as the position of its level.
        particle_diagnostics: method "particle" only; each particle's worst `rhat` and `ess`.
        particle_modes: method "particle" only; each particle's most probable conditions.
        cautions: those of `warnings` that do not come from `diagnostics`.
        units: of the conditions that have one.
        log: the conditions on a log scale, each with the offset in log10(value + offset).
        background: the study and the track record behind the answer, for its report.
        explanation: a row a feature. `misfit` is how far its mean lies above what the study expects given
            the other features and the known conditions, in SDs; `spread_misfit` is the same of its spread.
            `value` is its typical value, `expected` lies between `lower` and `upper` (±2 SD), and the
            study's runs between `least` and `most`. A column such as `carries x1` has each feature's share
            of what the features tell of that condition. None if jaxbass 0.1 trained the emulator.

    >>> prior = pd.DataFrame({"x1": np.linspace(0, 1, 100)})
    >>> list(Posterior("joint", prior / 4, prior).summary().columns)
    ['estimate', 'lower', 'upper']
    """

    method: str
    draws: pd.DataFrame
    prior_draws: pd.DataFrame
    known: dict[str, Any] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    particle_draws: np.ndarray | None = None
    particle_diagnostics: pd.DataFrame | None = None
    particle_modes: pd.DataFrame | None = None
    cautions: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    log: dict[str, float] = field(default_factory=dict)
    background: Background | None = None
    explanation: pd.DataFrame | None = None

    @property
    def warnings(self) -> list[str]:
        """Plain sentences on what speaks against this answer; empty if nothing does.

        >>> draws = pd.DataFrame({"x1": [1.0, 3.0]})
        >>> Posterior("joint", draws, draws, diagnostics={"converged": False}).warnings
        ['The sampler did not converge, so the estimates and intervals may be wrong.']
        """
        return failed_checks(self.diagnostics) + self.cautions

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The `estimate`, and the interval from `lower` to `upper`, of each unknown numeric condition.

        They are the posterior mean and the shortest interval, both on the condition's own scale. A mean that
        lies outside the interval is moved to its nearer end.

        Args:
            level: the probability that the interval holds.

        >>> draws = pd.DataFrame({"x1": [1.0, 2.0, 6.0]})
        >>> Posterior("joint", draws, draws).summary(0.9).loc["x1"].tolist()
        [3.0, 1.0, 6.0]
        """
        check_level(level)
        numeric = self.draws.select_dtypes("number")
        rows = [
            estimate_and_interval(recorded(column), level, self.log.get(name))
            for name, column in numeric.items()
        ]
        index = pd.Index(numeric.columns, name="condition")
        return pd.DataFrame(rows, index=index, columns=["estimate", "lower", "upper"], dtype=float)

    @property
    def probabilities(self) -> pd.Series:
        """Each level's probability, indexed by unknown categorical condition and level.

        >>> draws = pd.DataFrame({"feed": pd.Categorical(["solid"] * 900 + ["solution"] * 100)})
        >>> print(round(Posterior("joint", draws, draws).probabilities["feed", "solid"], 2))
        0.9
        """
        rows = [
            (name, level, share)
            for name, column in self.draws.select_dtypes("category").items()
            for level, share in zip(column.cat.categories, level_shares(column), strict=True)
        ]
        table = pd.DataFrame(rows, columns=["condition", "level", "probability"])
        return table.set_index(["condition", "level"])["probability"].astype(float)

    @property
    def information(self) -> pd.DataFrame:
        """What the sample taught about each unknown condition.

        `narrowing` is 1 − posterior SD / prior SD (numeric conditions), `nats` is the Kullback–Leibler
        divergence from the prior, and `learned` is False where the answer is in effect the prior.

        >>> prior = pd.DataFrame({"x1": np.linspace(0, 1, 100)})
        >>> Posterior("joint", prior / 4, prior).information["narrowing"].round(2).tolist()
        [0.75]
        """
        table = pd.DataFrame.from_dict(
            self._taught(), orient="index", columns=["narrowing", "nats", "learned"]
        )
        return table.rename_axis("condition")

    def _taught(self) -> dict[str, tuple[float, float, bool]]:
        """The rows of `information`."""
        rows = {}
        for name, column in self.draws.items():
            prior = self.prior_draws[name]
            if isinstance(column.dtype, pd.CategoricalDtype):
                after, before, narrowing = level_shares(column), level_shares(prior), np.nan
            else:
                values, ordered = (
                    np.sort(to_scale(recorded(each), self.log.get(name))) for each in (column, prior)
                )
                edges = np.unique(ordered[np.arange(1, INFORMATION_BINS) * len(ordered) // INFORMATION_BINS])
                after, before = (
                    _shares(np.diff([0, *each.searchsorted(edges, "right"), len(each)]))
                    for each in (values, ordered)
                )
                narrowing = 1 - values.std() / ordered.std() if ordered[0] < ordered[-1] else 0.0
            nats = float(after @ np.log(after / before))
            rows[name] = (narrowing, nats, nats >= NOTHING_LEARNED_NATS)
        return rows

    def __repr__(self) -> str:
        return posterior_answer(self).text()

    def _repr_html_(self) -> str:
        return posterior_answer(self).html()


def level_shares(draws: pd.Series) -> np.ndarray:
    """[level]: the probabilities that a categorical condition's draws give."""
    codes = draws.array.codes
    return _shares(np.bincount(codes[codes >= 0], minlength=len(draws.dtype.categories)))


def _shares(counts: np.ndarray) -> np.ndarray:
    """Never exactly zero: a finite number of draws cannot rule a bin out."""
    return (counts + 0.5) / (counts + 0.5).sum()
