"""From a fold's posteriors to rows of scores, and from all folds' rows to tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from jaxbass.calibration.posterior import Posterior
from jaxbass.calibration.scores import DETAILS, Row, Scorer
from jaxbass.evaluation.plan import Case, Plan
from jaxbass.storage.records import Saveable, saved_as

_DIAGNOSTICS = ["converged", "resembles_study", "resemblance_p", "blend_probability"]


@saved_as("fold")
@dataclass(eq=False)
class FoldResult(Saveable):
    """One method's rows for one fold: all that is kept of its posteriors."""

    details: list[Row] = field(default_factory=list)
    probabilities: list[Row] = field(default_factory=list)
    diagnostics: list[Row] = field(default_factory=list)
    ratios: list[Row] = field(default_factory=list)

    def add(self, score: Scorer, method: str, case: Case, posterior: Posterior | None, device: str) -> None:
        """Score one case."""
        about = {"run": case.run, "method": method, "cut": case.cut}
        details, probabilities = score(case.run, posterior)
        self.details += [about | row for row in details]
        self.probabilities += [about | row for row in probabilities]
        reported = {} if posterior is None else posterior.diagnostics
        checks = {name: reported.get(name) for name in _DIAGNOSTICS}
        checks["warned"] = posterior is not None and bool(posterior.warnings)
        self.diagnostics.append(about | checks | {"particles": len(case.sample.particles), "device": device})


def tabulate(
    plan: Plan, results: Sequence[FoldResult], groups: pd.Series, folds: Mapping[str, int], several_cuts: bool
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The details, probabilities, diagnostics and ratios, ordered by run, method and sample size."""
    place = {run: number for number, run in enumerate(plan.study.design.index)}
    methods = list(plan.options)

    def table(part: str, keys: list[str], values: list[str], cut_column: str = "particles") -> pd.DataFrame:
        rows = [row for result in results for row in getattr(result, part)]
        rows.sort(key=lambda row: (place[row["run"]], methods.index(row["method"]), row["cut"] or 0))
        columns = ["run", "method", *keys, *["cut"] * several_cuts, *values]
        return pd.DataFrame(rows, columns=columns).rename(columns={"cut": cut_column})

    details = table("details", ["condition"], DETAILS)
    details["group"] = details["run"].map(groups)
    probabilities = table("probabilities", ["condition"], ["level", "probability", "truth"])
    diagnostics = table(
        "diagnostics", [], [*_DIAGNOSTICS, "warned", "particles", "device"], "particles_asked"
    )
    diagnostics.insert(2, "fold", diagnostics["run"].map(folds))
    ratios = table("ratios", ["question"], ["other", "same", "log10_ratio"])
    return (
        details,
        probabilities,
        diagnostics.astype({"resemblance_p": float, "blend_probability": float}),
        ratios,
    )
