"""What happens to error and coverage as runs differ by more than their conditions explain?

Compares pooling the particles' posteriors ("particle"), multiplying their likelihoods with no run term
("product"), and the joint method. Only the simulator can turn the run-to-run effect up; any other study is
scored at its own, which the table calls 1.
"""

from collections.abc import Iterator

import pandas as pd

from experiments.shared import Setting, Tables, Trial, main, scores

RUN_EFFECTS = (0, 1, 2, 4)
PARTICLES = 300


def trials(setting: Setting) -> Iterator[Trial]:
    for seed, source in setting.sources.items():
        for effect in [1] if source.files else RUN_EFFECTS[:2] if setting.quick else RUN_EFFECTS:
            study = source.turn(run_effect=effect, particles=source.knobs.get("particles", PARTICLES))
            for method in ("joint", "particle", "product"):
                yield setting.trial(seed, study, {"run_effect": effect}, method)


def table_names(setting: Setting) -> list[str]:
    return ["discrepancy"]


def tables(rows: pd.DataFrame) -> Tables:
    return {"discrepancy": scores(rows, "run_effect")}


if __name__ == "__main__":
    main("discrepancy")
