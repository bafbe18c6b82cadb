"""What do a particle's outline and texture profile add to its scalar features?

In the simulator x3 acts on the outline alone, and each particle is turned at random. Outlines are also
tried as plain curves, for which rotation counts. Another study names its own with --outlines and --curves.
"""

from collections.abc import Iterator

import pandas as pd

import jaxbass
from experiments.shared import Setting, Source, Tables, Trial, differences, main, scores

SCALARS = "scalars alone"


def trials(setting: Setting) -> Iterator[Trial]:
    for seed, source in setting.sources.items():
        for name, variant in list(variants(source).items())[: 2 if setting.quick else None]:
            yield setting.trial(seed, variant, {"method": name})


def variants(source: Source) -> dict[str, Source]:
    if not source.files:
        source = source.turn(curves=True).read_with(outlines=["outline"], curves=["texture"])
    outlines, curves = (source.reading.get(kind, []) for kind in ("outlines", "curves"))
    if not outlines and not curves:
        raise jaxbass.InputError("Name the study's curves with --outlines or --curves.")
    study = source.turn(runs=10, particles=10).study()
    points = {point for curve in (study.outlines | study.curves).values() for point in curve}
    scalars = source.read_with(
        features=[f for f in study.features if f not in points], outlines=[], curves=[]
    )
    found = {SCALARS: scalars}
    if outlines:
        found["with outline"] = scalars.read_with(outlines=outlines)
        found["with outline as a plain curve"] = scalars.read_with(curves=outlines)
    if curves:
        name = "with outline and profile" if outlines else "with profile"
        found[name] = scalars.read_with(outlines=outlines, curves=curves)
    return found


def table_names(setting: Setting) -> list[str]:
    return ["curves", "curves_differences"]


def tables(rows: pd.DataFrame) -> Tables:
    pairs = [(name, SCALARS) for name in rows["method"].unique() if name != SCALARS]
    return {"curves": scores(rows), "curves_differences": differences(rows, pairs)}


if __name__ == "__main__":
    main("curves")
