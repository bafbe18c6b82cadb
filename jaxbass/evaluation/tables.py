"""From a fold's posteriors to rows of scores, and from all folds' rows to tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxbass.basics.intervals import highest_density
from jaxbass.calibration.posterior import Posterior
from jaxbass.evaluation import scores
from jaxbass.evaluation.plan import Case, Plan, Task
from jaxbass.storage.records import Saveable, saved_as

Row = dict[str, Any]

_SCORES = [*scores.NUMERIC_SCORES, *scores.CATEGORICAL_SCORES]
_DETAILS = ["truth", *_SCORES, "learned", *(f"{scores.BASELINE}_{name}" for name in _SCORES)]
_DIAGNOSTICS = ["converged", "resembles_study", "resemblance_p"]


@saved_as("fold")
@dataclass(eq=False)
class FoldResult(Saveable):
    """One method's rows for one fold: all that is kept of its posteriors."""

    details: list[Row] = field(default_factory=list)
    probabilities: list[Row] = field(default_factory=list)
    diagnostics: list[Row] = field(default_factory=list)

    def add(self, plan: Plan, task: Task, case: Case, posterior: Posterior | None, device: str) -> None:
        """Score one case. Where there is no posterior for a condition, the guess stands in."""
        about = {"run": case.run, "method": task.method, "cut": case.cut}
        design = plan.study.design
        training = design.loc[list(task.fold.training)]
        learned = {} if posterior is None else posterior.information["learned"]
        for name in plan.unknown:
            truth, row = design.at[case.run, name], about | {"condition": name}
            inferred = posterior if name in learned else None
            if name in plan.study.categorical:
                shares = training[name].value_counts(normalize=True).to_dict()
                chances = shares if inferred is None else inferred.probabilities[name].to_dict()
                own, guess = (scores.score_categorical(each, truth) for each in (chances, shares))
                self.probabilities += [
                    row | {"level": level, "probability": chances.get(level, 0.0), "truth": truth}
                    for level in plan.study.levels[name]
                ]
            else:
                own = guess = _score_guess(training[name].to_numpy(), truth, plan.level)
                if inferred is not None:
                    own = _score(inferred.draws[name].to_numpy(), truth, plan.level)
                row |= {"truth": truth}
            beside = {f"{scores.BASELINE}_{score}": value for score, value in guess.items()}
            self.details.append(row | own | beside | {"learned": bool(learned.get(name, False))})
        reported = {} if posterior is None else posterior.diagnostics
        checks = {name: reported.get(name) for name in _DIAGNOSTICS}
        self.diagnostics.append(about | checks | {"particles": len(case.sample), "device": device})


def _score(draws: np.ndarray, truth: float, level: float) -> dict[str, float]:
    return scores.score_numeric(draws, highest_density(draws, level), truth, level)


def _score_guess(values: np.ndarray, truth: float, level: float) -> dict[str, float]:
    """Weibull's quantiles cover a new run at the stated rate, as the shortest interval would not."""
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    return scores.score_numeric(values, (lower, upper), truth, level)


def tabulate(
    plan: Plan, results: Sequence[FoldResult], groups: pd.Series, folds: Mapping[str, int], several_cuts: bool
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The details, probabilities and diagnostics, ordered by run, method and sample size."""
    place = {run: number for number, run in enumerate(plan.study.design.index)}
    methods = list(plan.options)

    def table(part: str, keys: list[str], values: list[str], cut_column: str = "particles") -> pd.DataFrame:
        rows = [row for result in results for row in getattr(result, part)]
        rows.sort(key=lambda row: (place[row["run"]], methods.index(row["method"]), row["cut"] or 0))
        columns = ["run", "method", *keys, *["cut"] * several_cuts, *values]
        return pd.DataFrame(rows, columns=columns).rename(columns={"cut": cut_column})

    details = table("details", ["condition"], _DETAILS)
    details["group"] = details["run"].map(groups)
    probabilities = table("probabilities", ["condition"], ["level", "probability", "truth"])
    diagnostics = table("diagnostics", [], [*_DIAGNOSTICS, "particles", "device"], "particles_asked")
    diagnostics.insert(2, "fold", diagnostics["run"].map(folds))
    return details, probabilities, diagnostics.astype({"resemblance_p": float})
