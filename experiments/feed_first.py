"""Is it better to classify the feed and use that feed's model, or to infer it with the other conditions?

Beside these two stand the same models with the true feed given. On another study, --by names the
categorical condition that plays the feed's part.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

import jaxbass
from experiments.shared import Setting, Tables, Trial, differences, main, scores

ALONG, FIRST = "inferred with the rest", "classified first"
KNOWN, KNOWN_APART = "known, one model", "known, a model each"


def trials(setting: Setting) -> Iterator[Trial]:
    if setting.feed is None:
        raise jaxbass.InputError("Name the categorical condition to classify with --by.")
    others = [name for name in setting.known if name != setting.feed]
    for seed, source in setting.sources.items():
        yield setting.trial(seed, source, {}, work=strategies, feed=setting.feed, known=others)
        yield setting.trial(seed, source, {"method": KNOWN})


def strategies(study: "jaxbass.Study", feed: str, **options: Any) -> pd.DataFrame:
    along = jaxbass.evaluate(study, **options)
    chances = along.probabilities[along.probabilities["condition"] == feed]
    classified = chances.loc[chances.groupby("run")["probability"].idxmax()]
    apart = jaxbass.evaluate(study, by=feed, **options).details
    # A run that is classified rightly gets its own feed's model, as in `apart`. Only the others change.
    first = apart.set_index(["run", "condition"])
    for level, wrong in classified[classified["level"] != classified["truth"]].groupby("level"):
        emulator = _model_of(study, feed, level, options)
        for run in wrong["run"]:
            sample, known = study.subset([run]).table, study.design.loc[run, options["known"]].to_dict()
            summary = emulator.calibrate(sample, known, seed=options["seed"]).summary()
            first.loc[[(run, name) for name in summary.index], summary.columns] = summary.to_numpy()
    first = first.reset_index().assign(crps=float("nan"), correct=float("nan"))
    by_strategy = {ALONG: along.details, FIRST: first, KNOWN_APART: apart}
    return pd.concat([rows.assign(method=name) for name, rows in by_strategy.items()], ignore_index=True)


def _model_of(study: "jaxbass.Study", feed: str, level: str, options: dict[str, Any]) -> "jaxbass.Emulator":
    table = study.subset(study.design.index[study.design[feed] == level]).table
    conditions, categorical = (
        [n for n in names if n != feed] for names in (study.conditions, study.categorical)
    )
    part = jaxbass.Study(
        table, study.run, conditions, study.features, categorical, study.curves, study.outlines
    )
    training = {
        name: options[name] for name in ("seed", "iterations", "chains", "forward") if name in options
    }
    return jaxbass.train(part, **training)


def table_names(setting: Setting) -> list[str]:
    return ["feed_first", "feed_first_differences"]


def tables(rows: pd.DataFrame) -> Tables:
    pairs = [(ALONG, FIRST), (ALONG, KNOWN)]
    return {"feed_first": scores(rows), "feed_first_differences": differences(rows, pairs)}


if __name__ == "__main__":
    main("feed_first")
