"""Which method tells conditions best on real data? Every method and baseline, on the same ten folds.

With --studies it runs on the public studies in that folder. Where runs are not independent, it also holds
each group of them out together. Without --studies it runs on the simulator, or on STUDY.
"""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

import jaxbass
from experiments.public_studies import PUBLIC_STUDIES
from experiments.shared import Setting, Source, Tables, Trial, differences, main, scores

METHODS = ("joint", "particle", "product", "ridge", "extra_trees", "gp")
MOST_RUNS = 200  # of a public study; a larger one is cut to so many at random, to bound the cost


def trials(setting: Setting) -> Iterator[Trial]:
    if setting.studies is None:
        for seed, source in setting.sources.items():
            labels = {"study": "your study" if source.files else "simulated"}
            yield from (setting.trial(seed, source, labels, method) for method in METHODS)
        return
    present = {name: each for name, each in PUBLIC_STUDIES.items() if (setting.studies / each.file).exists()}
    if not present:
        files = ", ".join(each.file for each in PUBLIC_STUDIES.values())
        raise jaxbass.InputError(f"{setting.studies} holds none of {files}.")
    seed = min(setting.sources)
    for name, public in present.items():
        source = Source((str(setting.studies / public.file),), {"conditions": list(public.conditions)})
        if source.runs > MOST_RUNS:
            name, source = f"{name}, {MOST_RUNS} runs", replace(source, part=(MOST_RUNS, 0))
        splits: dict[str, dict] = {name: {}}
        if public.groups:
            splits[f"{name}, grouped"] = {"groups": list(public.groups), "folds": None}
        for study, split in splits.items():
            labels = {"study": study, "file": public.file}
            yield from (setting.trial(seed, source, labels, method, known=[], **split) for method in METHODS)


def table_names(setting: Setting) -> list[str]:
    if setting.studies is None:
        return ["all_methods", "all_methods_differences"]
    return ["public_studies", "public_studies_differences", "public_studies_credits"]


def tables(rows: pd.DataFrame) -> Tables:
    pairs = [("joint", other) for other in (*METHODS[1:], "baseline")]
    table, paired = scores(rows, "study"), differences(rows, pairs, "study")
    if "file" not in rows:
        return {"all_methods": table, "all_methods_differences": paired}
    credits = rows[["study", "file"]].drop_duplicates()
    credits["credit"] = credits["file"].map({each.file: each.credit for each in PUBLIC_STUDIES.values()})
    return {"public_studies": table, "public_studies_differences": paired, "public_studies_credits": credits}


if __name__ == "__main__":
    main("all_methods")
