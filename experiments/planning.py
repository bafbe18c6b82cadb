"""How do error and interval width fall with the particles measured, and with the runs made?

Particles: each held-out sample is cut down, while training runs stay whole. Runs: random sets of the study's
runs are cross-validated, each of such a size that its folds train on the stated number. Another study is
taken as far as its own particles and runs reach.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from experiments.shared import Setting, Source, Tables, Trial, main, scores
from experiments.shared.trials import FOLDS

PARTICLES, RUNS = [1, 5, 20, 100, 500, 5000], [20, 40, 76, 150, 300]
QUICK_PARTICLES, QUICK_RUNS = [1, 40], [10, 12]
FEWEST_SCORED = 60  # small sets of runs are repeated until this many are scored


def trials(setting: Setting) -> Iterator[Trial]:
    particles, runs = (QUICK_PARTICLES, QUICK_RUNS) if setting.quick else (PARTICLES, RUNS)
    folds = 2 if setting.quick else FOLDS
    sizes = {count: round(count * folds / (folds - 1)) for count in runs}
    for seed, source in setting.sources.items():
        many_particles, many_runs = source.turn(particles=particles[-1]), source.turn(runs=sizes[runs[-1]])
        for method in ("joint", "ridge"):
            yield setting.trial(seed, many_particles, {}, method, particles=_within_reach(particles, source))
            for count, size in sizes.items():
                for number in range(min(math.ceil(FEWEST_SCORED / size), many_runs.runs // size)):
                    yield setting.trial(
                        seed, replace(many_runs, part=(size, number)), {"runs": count}, method
                    )


def _within_reach(counts: list[int], source: Source) -> list[int]:
    """Those that at least half of the runs have."""
    if not source.files:
        return counts
    usual = pd.Series(map(len, source.study().particles)).median()
    return [count for count in counts if count <= usual]


def table_names(setting: Setting) -> list[str]:
    return ["planning_particles", "planning_runs"]


def tables(rows: pd.DataFrame) -> Tables:
    cut = rows["particles"].notna()
    found = {"planning_particles": scores(rows[cut], "particles")}
    if not cut.all():
        found["planning_runs"] = scores(rows[~cut].drop(columns="particles"), "runs")
    return found


if __name__ == "__main__":
    main("planning")
