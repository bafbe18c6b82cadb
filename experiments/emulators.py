"""Does the forward model matter? The default stack, and each of its members alone, under one calibration.

To try your own, add its fitting function to FORWARD.
"""

from collections.abc import Iterator

import pandas as pd

from experiments.shared import Setting, Tables, Trial, differences, main, scores

FORWARD = {name: name for name in ("auto", "bass", "linear", "gp")}


def trials(setting: Setting) -> Iterator[Trial]:
    for seed, source in setting.sources.items():
        for name, forward in FORWARD.items():
            yield setting.trial(seed, source, {"method": name}, forward=forward)


def table_names(setting: Setting) -> list[str]:
    return ["emulators", "emulators_differences"]


def tables(rows: pd.DataFrame) -> Tables:
    pairs = [("auto", name) for name in FORWARD if name != "auto"]
    return {"emulators": scores(rows), "emulators_differences": differences(rows, pairs)}


if __name__ == "__main__":
    main("emulators")
