"""What `evaluate` returns: each held-out run's prediction, and the scores over all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import pandas as pd

from jaxbass.basics.checks import check_level
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import Names, match_name
from jaxbass.calibration.background import Background
from jaxbass.calibration.scores import BASELINE, keys_of, metrics_of, on_their_scales, ratio_scores
from jaxbass.evaluation.comparison import compare_errors, coverage_by_level
from jaxbass.evaluation.spellings import method_name
from jaxbass.storage.records import Saveable, saved_as

_RATIOS = ["run", "method", "question", "other", "same", "log10_ratio"]
_HEADINGS = {
    "rmse": "RMSE",
    "rmse_over_sd": "RMSE/SD",
    "coverage": "coverage",
    "width": "width",
    "crps": "CRPS",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


@saved_as("evaluation")
@dataclass(eq=False, repr=False)
class Evaluation(Saveable):
    """How well each method told the conditions of runs that it was not trained on.

    Attributes:
        predictions: run, method, condition, truth, estimate, lower, upper; numeric conditions.
        metrics: method, condition, rmse, rmse_over_sd, coverage, width, crps, interval_score, accuracy,
            log_loss, nothing_learned, and the guess-the-mean baseline's as baseline_rmse and so on.
        probabilities: run, method, condition, level, probability, truth (the run's true level).
        details: a row a run, method and unknown condition, with its group and all that `metrics` averages.
        diagnostics: run, method, fold, converged, resembles_study, resemblance_p, blend_probability,
            warned, particles, device.
        options: the arguments that reproduce it.
        notes: what was unusual about the folds, in plain words.
        units: of the conditions that have one.
        ratios: with `ratios=True`: run, method, question ("recipe" or "pair"), other (the run whose recipe
            was weighed, or that was compared), same (whether the claim is true), log10_ratio.
        background: the study's name, ranges and features, for the report.

    Conditions in `log` are scored on their log scale; `predictions` and `details` are in the user's units.
    Where `particles=` was a list, the tables gain a `particles` column (`particles_asked` in `diagnostics`).

    >>> import jaxbass
    >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["x1"])
    >>> jaxbass.evaluate(study, "ridge", folds=2).metrics["condition"].tolist()
    ['x1']
    """

    predictions: pd.DataFrame
    metrics: pd.DataFrame
    probabilities: pd.DataFrame
    details: pd.DataFrame
    diagnostics: pd.DataFrame
    options: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    ratios: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_RATIOS))
    background: Background | None = None

    @classmethod
    def of(
        cls,
        details: pd.DataFrame,
        probabilities: pd.DataFrame,
        diagnostics: pd.DataFrame,
        options: dict[str, Any],
        notes: list[str],
        units: dict[str, str] | None = None,
    ) -> "Evaluation":
        """Draw the predictions and the metrics from `details`.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["x1"])
        >>> found = jaxbass.evaluate(study, "ridge", folds=2)
        >>> again = Evaluation.of(found.details, found.probabilities, found.diagnostics, found.options, [])
        >>> again.metrics.equals(found.metrics)
        True
        """
        columns = [*keys_of(details, "run", "method", "condition"), "truth", "estimate", "lower", "upper"]
        predictions = details.loc[details["truth"].notna(), columns].reset_index(drop=True)
        tables = predictions, metrics_of(details), probabilities, details, diagnostics
        return cls(*tables, options, notes, units or {})

    @property
    def log(self) -> dict[str, float]:
        """The conditions that are scored as log10(value + offset), each with its offset.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["x1"], log=["x1"])
        >>> jaxbass.evaluate(study, "ridge", folds=2).log
        {'x1': 0.0}
        """
        logged = self.details.reindex(columns=["condition", "log_offset"]).dropna()
        return dict(zip(logged["condition"], logged["log_offset"], strict=True))

    @property
    def coverage(self) -> pd.DataFrame:
        """Coverage against nominal `level`, over all numeric conditions, with a 95% interval for it.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["x1"])
        >>> list(jaxbass.evaluate(study, "ridge", folds=2).coverage.columns)
        ['method', 'level', 'coverage', 'lower', 'upper']
        """
        return coverage_by_level(self.details)

    @property
    def ratio_scores(self) -> pd.DataFrame:
        """The scores of `ratios`, a row for each method and question; empty without `ratios=True`.

        `cllr` is the mean of log2(1 + 1 / ratio) over true claims and of log2(1 + ratio) over false ones.
        `true_under_1`, `false_over_1` and `false_over_100` are the shares of misleading ratios.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["x1"])
        >>> jaxbass.evaluate(study, "ridge", folds=2).ratio_scores.empty
        True
        """
        return ratio_scores(self.ratios)

    def subset(self, runs: Iterable[str]) -> "Evaluation":
        """The same predictions, scored over these runs alone: those of one feed, say.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=12, particles=10), conditions=["x1"])
        >>> jaxbass.evaluate(study, "ridge", folds=2).subset(["R01", "R02"]).predictions["run"].tolist()
        ['R01', 'R02']
        """
        available = Names(self.diagnostics["run"])
        chosen = [available.match(run, "run") for run in runs]
        if not chosen:
            raise InputError("A subset needs at least one run.")
        details, probabilities, diagnostics, ratios = (
            table[table["run"].isin(chosen)].reset_index(drop=True)
            for table in (self.details, self.probabilities, self.diagnostics, self.ratios)
        )
        scored = self.of(details, probabilities, diagnostics, self.options, self.notes, self.units)
        return replace(scored, ratios=ratios, background=self.background)

    def compare(self, first: str, second: str = BASELINE, level: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """Two methods' RMSE over SD on the same runs, with a bootstrap interval for the difference.

        A row for each numeric condition and one for their average: condition, first, second, difference,
        lower, upper. `first` is clearly better where `upper` is below zero. Runs are resampled, or whole
        groups where the evaluation had them. The name "baseline" stands for guessing the mean.

        >>> import jaxbass
        >>> study = jaxbass.Study(jaxbass.simulate(runs=30, particles=40), conditions=["x1", "x2"])
        >>> jaxbass.evaluate(study, "ridge").compare("ridge", "baseline")["condition"].tolist()
        ['x1', 'x2', '(average)']
        """
        check_level(level)
        varies = self.details.groupby("condition")["truth"].transform("nunique") > 1
        details = on_their_scales(self.details)[varies]
        if details["group"].nunique() < 2:
            raise InputError("compare needs an unknown numeric condition, and two or more runs or groups.")

        def paired(rows: pd.DataFrame) -> pd.DataFrame:
            errors = _errors_in_sds(rows, first), _errors_in_sds(rows, second)
            return compare_errors(*errors, rows.groupby("run")["group"].first(), level, seed)

        if "particles" not in details:
            return paired(details)
        tables = [paired(rows).assign(particles=count) for count, rows in details.groupby("particles")]
        return pd.concat(tables, ignore_index=True)

    def __repr__(self) -> str:
        tables = [table.to_string(index=False) for table in self._tables()]
        return "\n\n".join([self._title(), *tables, *self.notes])

    def _repr_html_(self) -> str:
        tables = [table.to_html(index=False, border=0) for table in self._tables()]
        notes = [f"<p>{escape(note)}</p>" for note in self.notes]
        return "\n".join([f"<p>{escape(self._title())}</p>", *tables, *notes])

    def _title(self) -> str:
        runs, folds = self.diagnostics["run"].nunique(), self.diagnostics["fold"].nunique()
        return (
            f"{runs} runs held out in {folds} folds, with {100 * self.options['level']:g}% intervals. "
            "In brackets: guessing the mean."
        )

    def _tables(self) -> list[pd.DataFrame]:
        """The main metrics as text: tables for numeric conditions, categorical ones and any ratios."""
        tables = []
        for _, metrics in self.metrics.groupby(self.metrics["rmse"].isna()):
            table = metrics[keys_of(metrics, "method", "condition")].copy()
            for name, heading in _HEADINGS.items():
                if metrics[name].notna().any():
                    show = _three_digits if name in ("rmse", "width", "crps") else "{:.2f}".format
                    pairs = zip(metrics[name], metrics[f"{BASELINE}_{name}"], strict=True)
                    table[heading] = [f"{show(own)} ({show(guess)})" for own, guess in pairs]
            table["nothing learned"] = metrics["nothing_learned"].map("{:.0%}".format)
            tables.append(table)
        return [*tables, self.ratio_scores.round(3)] if len(self.ratios) else tables


def _three_digits(value: float) -> str:
    """1230, not 1.23e+03."""
    return f"{float(f'{value:.3g}'):g}"


def _errors_in_sds(details: pd.DataFrame, method: str) -> pd.DataFrame:
    """[run, condition]."""
    methods = list(details["method"].unique())
    method = match_name(method_name(method), [*methods, BASELINE], "method")
    rows = details[details["method"] == (methods[0] if method == BASELINE else method)]
    estimate = rows[f"{BASELINE}_estimate" if method == BASELINE else "estimate"]
    errors = (estimate - rows["truth"]) / rows.groupby("condition")["truth"].transform("std")
    table = rows.assign(error=errors).pivot(index="run", columns="condition", values="error")
    return table[rows["condition"].unique()]
