"""A posterior in plain words: the same sentences serve the terminal, a notebook and the report."""

from typing import Any, Protocol

import pandas as pd

from jaxbass.basics.answer import Answer, percent, rounded
from jaxbass.basics.names import listing

LIKELY_BLEND = 0.5  # a sample that is likelier a blend than not gets this warning
BLEND = (
    "This sample seems to be a blend of different materials. The answer may then be true of none of them. To "
    "infer two recipes and their shares, use --blend (in Python, calibrate_blend)."
)


class Described(Protocol):
    """The parts of a `Posterior` that its description uses."""

    known: dict[str, Any]
    diagnostics: dict[str, Any]
    units: dict[str, str]
    log: dict[str, float]

    @property
    def warnings(self) -> list[str]: ...

    @property
    def information(self) -> pd.DataFrame: ...

    @property
    def probabilities(self) -> pd.Series: ...

    def summary(self, level: float) -> pd.DataFrame: ...


def with_unit(name: str, units: dict[str, str]) -> str:
    """'heat (°C)', or the name alone if it has no unit or shows it already."""
    unit = units.get(name)
    return f"{name} ({unit})" if unit and f"({unit})" not in name and f"[{unit}]" not in name else name


def with_units(by_name: dict[str, float], units: dict[str, str]) -> dict[str, float]:
    """The same values, under names `with_unit`."""
    return {with_unit(name, units): value for name, value in by_name.items()}


def posterior_answer(posterior: Described, level: float = 0.95) -> Answer:
    information = posterior.information
    sentences = [
        _likeliest_level(name, shares.droplevel("condition"), information.loc[name, "learned"])
        for name, shares in posterior.probabilities.groupby("condition", sort=False)
    ]
    if untold := list(information.index[~information["learned"]]):
        sentences.append(
            f"Could not be told from this sample: {listing(untold, len(untold))}. "
            "There the result only repeats what was assumed beforehand."
        )
    if posterior.known:
        given = [f"{with_unit(name, posterior.units)} = {value}" for name, value in posterior.known.items()]
        sentences.append(f"Given as known: {', '.join(given)}.")
    warnings = posterior.warnings
    # Beside a warning, this sentence would read as a reassurance.
    assurances = [] if warnings else _resemblance(posterior.diagnostics.get("resembles_study"))
    table = _estimates(posterior.summary(level), information, level, posterior.log)
    table["condition"] = [with_unit(name, posterior.units) for name in table["condition"]]
    key = (
        "An estimate is the posterior mean. The interval is the shortest range that holds the true value "
        f"with {percent(level)} probability. The prior is what was assumed before the sample was seen."
    )
    if posterior.log:
        key += f" For {listing(posterior.log)}, the mean and the shortest range are those of the logarithm."
    return Answer(warnings, assurances + sentences, table, key, list(posterior.diagnostics.get("notes", [])))


def brief_answers(posterior: Described, level: float) -> dict[str, str]:
    """Each condition's answer in a few words, such as '20.5 (18.1 to 23.0)', under its name and unit."""
    information = posterior.information
    estimates = _estimates(posterior.summary(level), information, level, posterior.log)
    said = {name: f"{value} ({interval})" for name, value, interval, _ in estimates.itertuples(index=False)}
    for name, shares in posterior.probabilities.groupby("condition"):
        said[name] = f"{shares.idxmax()[1]} ({chance_in_words(shares.max())})"
    return {
        with_unit(name, posterior.units): said[name] if learned else "not told"
        for name, learned in information["learned"].items()
    }


def failed_checks(diagnostics: dict) -> list[str]:
    """A warning for each check that was made and failed."""
    warnings = {
        "resembles_study": "This sample does not resemble the study: no conditions in range explain it. "
        "Do not rely on the estimates or their intervals." + faults_in_words(diagnostics),
        "converged": "The sampler did not converge, so the estimates and intervals may be wrong.",
    }
    return [
        warning
        for check, warning in warnings.items()
        if pd.notna(diagnostics.get(check)) and not diagnostics[check]
    ] + [BLEND] * seems_blended(diagnostics)


def seems_blended(diagnostics: dict) -> bool:
    return bool((diagnostics.get("blend_probability") or 0) > LIKELY_BLEND)


def faults_in_words(diagnostics: dict) -> str:
    """A sentence to follow the warning that a sample is unlike the study, with its leading space."""
    if (faults := diagnostics.get("at_fault")) is None:
        return ""
    return f" Most at fault: {faults}." if faults else " No single feature accounts for that."


def _resemblance(resembles: bool | None) -> list[str]:
    if pd.isna(resembles):
        return ["Whether the sample resembles the study was not checked."]
    return ["The sample resembles the study's runs."] if resembles else []


def _estimates(
    summary: pd.DataFrame, information: pd.DataFrame, level: float, log: dict[str, float]
) -> pd.DataFrame:
    rows = []
    for name, row in summary.iterrows():
        estimate, lower, upper = rounded(list(row), row["upper"] - row["lower"])
        if name in log and row["upper"] > 2 * row["lower"]:  # each end needs its own digits
            estimate, lower, upper = (rounded([value], value)[0] for value in row)
        narrowing, learned = information.loc[name, ["narrowing", "learned"]]
        gain = f"{narrowing:.0%} less uncertain" if narrowing >= 0.005 else "shifted, but as uncertain"
        rows.append((name, estimate, f"{lower} to {upper}", gain if learned else "could not be told"))
    headings = ["condition", "estimate", f"{percent(level)} interval", "against the prior"]
    return pd.DataFrame(rows, columns=headings)


def _likeliest_level(condition: str, shares: pd.Series, learned: bool) -> str:
    ranked = shares.sort_values(ascending=False, kind="stable")
    odds = ", ".join(f"{level} {chance_in_words(share)}" for level, share in ranked.items())
    verdict = f"is most likely {ranked.index[0]}" if learned else "could not be told"
    return f"{condition} {verdict} ({odds})."


def chance_in_words(probability: float) -> str:
    """Draws never show certainty, so neither do the words."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"
