"""An experiment is a list of trials, each of which cross-validates one method on one study."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import jaxbass
from experiments.shared.sources import Source

FOLDS = 10
_SHORT_CHAINS = {"iterations": 300, "chains": 1}
_QUICK = {"joint": _SHORT_CHAINS, "product": _SHORT_CHAINS, "particle": _SHORT_CHAINS | {"steps": 40}}
# Rough seconds to train a fold and to calibrate a run. They only decide which trials start first.
_SECONDS = {"joint": (0.3, 0.3), "particle": (1, 0.45), "product": (1, 0.3), "ridge": (0.1, 0.01)}
_OTHER_SECONDS = (0.5, 0.15)


def details(study: "jaxbass.Study", **options: Any) -> pd.DataFrame:
    """A row for each run and unknown condition."""
    return jaxbass.evaluate(study, **options).details


@dataclass(frozen=True)
class Trial:
    """`work(study, **options)`, whose rows then get `labels` as further columns."""

    source: Source
    labels: dict[str, Any]
    options: dict[str, Any]
    work: Callable[..., pd.DataFrame]

    @property
    def work_text(self) -> str:
        """The same for trials that differ only in their labels, so that experiments share one run of it."""
        given = {name: value for name, value in sorted(self.options.items()) if value is not None}
        return repr([self.work, self.source, given])

    @property
    def seconds(self) -> float:
        a_fold, a_run = _SECONDS.get(self.options["method"], _OTHER_SECONDS)
        runs, cuts = self.source.runs, self.options.get("particles")
        samples = runs * (len(cuts) if isinstance(cuts, list) else 1)
        folds = FOLDS if "groups" in self.options else self.options["folds"] or runs
        seconds = a_fold * folds + a_run * samples
        return seconds * (2 if self.source.files else 1)  # real studies tend to need longer chains


@dataclass(frozen=True)
class Setting:
    """What the command line asked for.

    Attributes:
        sources: the study for each seed. The simulator draws new true surfaces for each.
        feed: the categorical condition that plays the part of the paper's feed, if any.
        size: the feature that measures a particle's size, if any.
        studies: the folder of the public studies, if given.
    """

    sources: dict[int, Source]
    known: list[str]
    feed: str | None
    size: str | None
    studies: Path | None
    quick: bool

    def trial(
        self,
        seed: int,
        source: Source,
        labels: dict[str, Any],
        method: str = "joint",
        work: Callable[..., pd.DataFrame] = details,
        **options: Any,
    ) -> Trial:
        """`options` are those of `jaxbass.evaluate`; by default there are ten folds."""
        options = {"method": method, "seed": seed, "known": self.known, "folds": FOLDS} | options
        if self.quick:
            # A linear forward model spares compiling the spline sampler for each shape of study.
            defaults = {"particles": 40, "forward": "linear" if method == "joint" else None}
            options = defaults | options | {"folds": 2} | _QUICK.get(method, {})
        return Trial(source, {"seed": seed} | labels, options, work)
