"""A result in plain words: the same sentences serve the terminal, a notebook and the report."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import pandas as pd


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
