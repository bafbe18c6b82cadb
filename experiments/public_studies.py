"""The public studies that jaxbass is measured on. Their data is not distributed with it."""

from dataclasses import dataclass
from pathlib import Path

import jaxbass


@dataclass(frozen=True)
class PublicStudy:
    """A table with a column `run`, then conditions, then features.

    Attributes:
        folds: None to leave one run out at a time.
        groups: the conditions shared by runs that are not independent of each other.
    """

    file: str
    conditions: tuple[str, ...]
    credit: str
    folds: int | None = None
    groups: tuple[str, ...] = ()

    def read(self, folder: str | Path) -> "jaxbass.Study":
        return jaxbass.read_study(Path(folder) / self.file, conditions=list(self.conditions))


PUBLIC_STUDIES = {
    "bubbles": PublicStudy(
        "bubbles.csv.gz",
        ("pressure_MPa", "gas_holdup", "abs_radial_pos"),
        "J. Mach, itsjacobian8/Drag-Law, doi:10.1016/j.ces.2020.115728; GPL-3",
        groups=("pressure_MPa", "gas_holdup"),
    ),
    "yeast": PublicStudy("yeast.csv.gz", ("log10_IP_p02", "minutes"), "cytoflow/cytoflow-examples; GPL-2"),
    "protists": PublicStudy(
        "protists.csv",
        ("temp_C", "day"),
        "Rocca, Yammine, Simonin and Gibert, JPGibert/Microbial_Responses_Prots_Temp; MIT",
    ),
    "wheat": PublicStudy("wheat.csv", ("water", "protein"), "Brown (1982), from R's LinCal; GPL-2"),
    "cookie": PublicStudy(
        "cookie.csv",
        ("fat", "sucrose", "dry_flour", "water"),
        "Osborne et al. (1984), from R's ppls; GPL-2 or later",
    ),
    "spheroids": PublicStudy(
        "spheroids.csv",
        ("line", "seeded", "day"),
        "Browning et al. (2021), doi:10.7554/eLife.73020; CC BY 4.0",
        folds=10,
    ),
    "tecator": PublicStudy(
        "tecator.csv.gz",
        ("water", "fat", "protein"),
        "recorded by Tecator on an Infratec analyser, from R's modeldata; MIT",
        folds=10,
    ),
    "al5083": PublicStudy(
        "al5083.csv",
        ("a", "b", "c", "x_n", "x_m", "vel1", "vel2", "vel3", "G1", "delta2", "delta3"),
        "Walters et al. (2018), from lanl/SEPIA; BSD-3",
        folds=10,
    ),
}
