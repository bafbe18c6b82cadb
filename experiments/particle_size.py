"""Is a sample judged rightly when only some sizes of particle reach it?

Training runs stay whole. Each held-out sample is cut to a size band, sieved, or thinned as a lower
magnification would thin it, and calibrated with and without conditioning on size. Intervals are 90%.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

import jaxbass
from experiments.shared import Setting, Tables, Trial, main, scores

# The chance that a particle is kept, against its rank in size within its sample, from 0 to 1.
KEPT = {
    "whole sample": lambda rank: 1,
    "smallest half dropped": lambda rank: rank > 1 / 2,
    "lower magnification": lambda rank: rank,
    "smallest third": lambda rank: rank <= 1 / 3,
    "largest third": lambda rank: rank > 2 / 3,
}


@dataclass(frozen=True)
class Sieve:
    size: str
    kind: str

    def __call__(self, sample: pd.DataFrame) -> pd.DataFrame:
        rank = sample[self.size].rank(method="first", pct=True).to_numpy()
        return sample[np.random.default_rng(0).random(len(sample)) < KEPT[self.kind](rank)]


def trials(setting: Setting) -> Iterator[Trial]:
    if setting.size is None:
        raise jaxbass.InputError("Name the feature that measures size with --size.")
    for seed, source in setting.sources.items():
        for kind in list(KEPT)[: 2 if setting.quick else None]:
            for method, size in {"conditioned on size": setting.size, "size as any feature": None}.items():
                labels, sieve = {"sample": kind, "method": method}, Sieve(setting.size, kind)
                yield setting.trial(seed, source, labels, size=size, alter=sieve, level=0.9)


def table_names(setting: Setting) -> list[str]:
    return ["particle_size"]


def tables(rows: pd.DataFrame) -> Tables:
    return {"particle_size": scores(rows, "sample")}


if __name__ == "__main__":
    main("particle_size")
