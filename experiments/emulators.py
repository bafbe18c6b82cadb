"""Does the forward model matter? BASS, a linear model and a Gaussian process under one calibration.

To try your own, add its fitting function to FORWARD.
"""

from collections.abc import Iterator

import pandas as pd

from experiments.shared import Setting, Tables, Trial, differences, main, scores

FORWARD = {"bass": None, "linear": "linear", "gp": "gp"}


def trials(setting: Setting) -> Iterator[Trial]:
    for seed, source in setting.sources.items():
        for name, forward in FORWARD.items():
            yield setting.trial(seed, source, {"method": name}, forward=forward)


def table_names(setting: Setting) -> list[str]:
    return ["emulators", "emulators_differences"]


def tables(rows: pd.DataFrame) -> Tables:
    pairs = [("bass", name) for name in FORWARD if name != "bass"]
    return {"emulators": scores(rows), "emulators_differences": differences(rows, pairs)}


if __name__ == "__main__":
    main("emulators")
