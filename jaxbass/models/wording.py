"""A posterior in plain words: the same sentences serve the terminal, a notebook and the report."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from jaxbass.data.names import listing

if TYPE_CHECKING:
    from jaxbass.models.posterior import Posterior


@dataclass
class Answer:
    """Reasons not to trust a result, what it says, a table with the key to its terms, and lesser notes."""

    warnings: list[str]
    sentences: list[str]
    table: pd.DataFrame
    key: str
    notes: list[str]

    def text(self) -> str:
        table = "" if self.table.empty else self.table.to_string(index=False)
        warnings = _wrapped(f"WARNING: {warning}" for warning in self.warnings)
        notes = _wrapped(f"Note: {note}" for note in self.notes)
        return "\n\n".join(filter(None, [warnings, table, _wrapped(self.sentences), notes]))

    def html(self) -> str:
        alarm = "border: 3px solid #B3261E; padding: 0.5em; font-weight: bold"
        warnings = [f'<p style="{alarm}">Warning: {escape(warning)}</p>' for warning in self.warnings]
        table = "" if self.table.empty else self.table.to_html(index=False, border=0)
        lines = [f"<p>{escape(line)}</p>" for line in [*self.sentences, *self.notes]]
        # Without these classes a notebook would typeset a name such as $x_1$.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *warnings, table, *lines, "</div>"])


def _wrapped(paragraphs: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(
        100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, paragraphs))


def posterior_answer(posterior: "Posterior", level: float = 0.95) -> Answer:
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
        given = ", ".join(f"{name} = {value}" for name, value in posterior.known.items())
        sentences.append(f"Given as known: {given}.")
    warnings, assurances = _checks(posterior.diagnostics)
    table = _estimates(posterior.summary(level), information, level)
    key = (
        "An estimate is the posterior mean. The interval is the shortest range that holds the true value "
        f"with {percent(level)} probability. The prior is what was assumed before the sample was seen."
    )
    return Answer(warnings, assurances + sentences, table, key, list(posterior.diagnostics.get("notes", [])))


def _checks(diagnostics: dict) -> tuple[list[str], list[str]]:
    """Warnings for the checks that failed, and a sentence for each of the others."""
    warnings, sentences = [], []
    if pd.isna(diagnostics.get("resembles_study")):
        sentences.append("Whether the sample resembles the study was not checked.")
    elif diagnostics["resembles_study"]:
        sentences.append("The sample resembles the study's runs.")
    else:
        warnings.append(
            "This sample does not resemble the study: no conditions in range explain it. "
            "Do not rely on the estimates or their intervals."
        )
    if pd.notna(diagnostics.get("converged")) and not diagnostics["converged"]:
        warnings.append("The sampler did not converge, so the estimates and intervals may be wrong.")
    return warnings, sentences


def _estimates(summary: pd.DataFrame, information: pd.DataFrame, level: float) -> pd.DataFrame:
    rows = []
    for name, row in summary.iterrows():
        estimate, lower, upper = rounded(list(row), row["upper"] - row["lower"])
        narrowing, learned = information.loc[name, ["narrowing", "learned"]]
        gain = f"{narrowing:.0%} less uncertain" if narrowing >= 0.005 else "shifted, but as uncertain"
        rows.append((name, estimate, f"{lower} to {upper}", gain if learned else "could not be told"))
    headings = ["condition", "estimate", f"{percent(level)} interval", "against the prior"]
    return pd.DataFrame(rows, columns=headings)


def _likeliest_level(condition: str, shares: pd.Series, learned: bool) -> str:
    ranked = shares.sort_values(ascending=False, kind="stable")
    odds = ", ".join(f"{level} {_chance(share)}" for level, share in ranked.items())
    verdict = f"is most likely {ranked.index[0]}" if learned else "could not be told"
    return f"{condition} {verdict} ({odds})."


def _chance(probability: float) -> str:
    """Draws never show certainty, so neither do the words."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def rounded(values: list[float], spread: float) -> list[str]:
    """`values` to the digit that shows two figures of `spread`, so that unequal ends never print alike.

    >>> rounded([100000000.4321, 100000000.61], spread=0.18)
    ['100000000.43', '100000000.61']
    """
    largest = max(map(abs, values))
    if not (spread > 0 and largest > 0):
        return [f"{value:.6g}" for value in values]
    decimals = 1 - math.floor(math.log10(spread))
    if -6 < decimals < 7:
        return [f"{value:z.{max(decimals, 0)}f}" for value in values]
    return [f"{value:.{max(decimals + math.floor(math.log10(largest)), 1)}e}" for value in values]


def percent(level: float) -> str:
    return f"{100 * level:g}%"
