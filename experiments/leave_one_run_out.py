"""How well are a run's conditions told from the other runs? The paper's protocol, for both methods.

Each run is left out in turn, with each feed analysed apart and with both together. The paper's data is not
public and the simulator was built to resemble it, so this is the same protocol and no confirmation.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

import jaxbass
from experiments.shared import Setting, Tables, Trial, differences, main, scores

TOGETHER = "together"


def trials(setting: Setting) -> Iterator[Trial]:
    for seed, source in setting.sources.items():
        for method in ("joint", "particle"):
            for by in [setting.feed, None] if setting.feed else [None]:
                labels = {"training": "apart" if by else TOGETHER}
                yield setting.trial(seed, source, labels, method, leave_one_run_out, by=by, folds=None)


def leave_one_run_out(study: "jaxbass.Study", by: str | None, **options: Any) -> pd.DataFrame:
    rows = jaxbass.evaluate(study, by=by, **options).details
    return rows.assign(runs=rows["run"].map(study.design[by]) if by else TOGETHER)


def table_names(setting: Setting) -> list[str]:
    return ["leave_one_run_out", "leave_one_run_out_predictions", "leave_one_run_out_differences"]


def tables(rows: pd.DataFrame) -> Tables:
    columns = ["runs", "seed", "run", "method", "condition", "truth", "estimate", "lower", "upper"]
    found = {
        "leave_one_run_out": scores(rows, "runs"),
        "leave_one_run_out_predictions": rows.loc[rows["truth"].notna(), columns],
    }
    if rows["training"].nunique() > 1:
        by_training = rows.rename(columns={"method": "of", "training": "method"})
        found["leave_one_run_out_differences"] = differences(by_training, [(TOGETHER, "apart")], "of")
    return found


if __name__ == "__main__":
    main("leave_one_run_out")
