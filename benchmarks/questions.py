"""Sections on an emulator's other questions, through Python and as commands, on small and large samples."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from warnings import catch_warnings

import numpy as np
import pandas as pd

import jaxbass
from benchmarks.commands import command_row
from benchmarks.setting import Setting
from benchmarks.studies import write_csv
from benchmarks.table import Row
from benchmarks.timing import first_and_warm, first_call

PARTICLES = (50, 5000)


def _samples(setting: Setting, count: int) -> list[pd.DataFrame]:
    """Two different samples, drawn from the largest run."""
    rng, (rows, _) = np.random.default_rng(0), setting.sample(count)
    return [pd.DataFrame(rng.choice(rows, count), columns=setting.study.features) for _ in range(2)]


def in_python(setting: Setting) -> Iterator[Row]:
    """A first call compiles all that it needs, as it would after `load`."""
    emulator, design = jaxbass.train(setting.study), setting.study.design
    yield Row("`track_record`", first_call(lambda: emulator.track_record)[0])
    for count in setting.size(PARTICLES, PARTICLES[:1]):
        first, second = _samples(setting, count)
        work = {
            "`calibrate_together`, 2 samples": partial(emulator.calibrate_together, [first, second]),
            "`calibrate_blend`": partial(emulator.calibrate_blend, first),
            "`weigh`, 5 recipes": partial(emulator.weigh, first, design.head().to_dict("index")),
            "`same_conditions`": partial(emulator.same_conditions, first, second),
            '`calibrate(error="infer")`': partial(emulator.calibrate, first, error="infer"),
            "`calibrate(reference=)`": partial(
                emulator.calibrate, first, reference=(second, design.index[0])
            ),
        }
        for name, call in work.items():
            with catch_warnings(action="ignore", category=UserWarning):
                yield Row(f"{name}, {count:,} particles", *first_and_warm(call))


def as_commands(setting: Setting) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, recipes, files = folder / "model", folder / "recipes.csv", [folder / "a.csv", folder / "b.csv"]
        jaxbass.train(setting.study).save(model)
        write_csv(setting.study.design.head().rename_axis("recipe").reset_index(), recipes)
        for count in setting.size(PARTICLES, PARTICLES[:1]):
            for sample, path in zip(_samples(setting, count), files, strict=True):
                write_csv(sample, path)
            work = {
                "calibrate --each": ["calibrate", model, *files, "--each"],
                "calibrate --together": ["calibrate", model, *files, "--together"],
                "calibrate --blend": ["calibrate", model, files[0], "--blend"],
                "weigh": ["weigh", model, files[0], "--recipes", recipes],
                "compare": ["compare", model, *files],
            }
            for number, (command, arguments) in enumerate(work.items()):
                yield command_row(
                    f"`jaxbass {command}`, {count:,} particles", arguments, folder, f"{count}-{number}"
                )
