"""What a user asks of a Slurm cluster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import match_name


@dataclass(frozen=True)
class Slurm:
    """What to ask of the cluster. `evaluate(slurm=...)` takes one, or a dict of the same.

    Attributes:
        partition: by default the cluster's own.
        gpus: for each job. With one or more, a job fails at once if JAX finds no GPU.
        time: each job's limit, in minutes or as Slurm writes it: "1:30:00", "2-00".
        jobs: how many jobs share the folds.
        cpus: cores for each job.
        memory: GB for each job; by default the cluster's own.
        account: the account to charge.
        folder: where job scripts and logs go. The nodes must see it. By default the checkpoint's
            folder, or else the working one.
        local: run the jobs as processes on this machine, to try things out.

    >>> Slurm(partition="gpu", gpus=1, time="1:30:00").minutes
    90
    """

    partition: str | None = None
    gpus: int = 0
    time: int | str = 60
    jobs: int = 8
    cpus: int = 4
    memory: float | None = None
    account: str | None = None
    folder: str | Path | None = None
    local: bool = False

    def __post_init__(self) -> None:
        for name, least in {"gpus": 0, "jobs": 1, "cpus": 1}.items():
            check_count(f"Slurm's {name}", getattr(self, name), least)
        if self.memory is not None and not (isinstance(self.memory, int | float) and self.memory > 0):
            raise InputError(f"Slurm's memory must be a number of GB, not {self.memory!r}.")
        if self.minutes < 1:
            raise InputError(f"Slurm's time must be minutes or such as '1:30:00', not {self.time!r}.")

    @classmethod
    def of(cls, settings: "Slurm | Mapping[str, Any]") -> "Slurm":
        if isinstance(settings, Slurm):
            return settings
        if not isinstance(settings, Mapping):
            raise InputError(f"slurm must be a dict such as {{'partition': 'gpu'}}, not {settings!r}.")
        names = [field.name for field in fields(cls)]
        given = {match_name(name, names, "Slurm setting"): value for name, value in settings.items()}
        return cls(**{name: value for name, value in given.items() if value is not None})

    @property
    def minutes(self) -> int:
        """`time` read as sbatch reads it, rounded up; 0 if it cannot be read."""
        if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", str(self.time)):
            return 0
        days, _, clock = str(self.time).rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        seconds = 86400 * int(days or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
        return -(-seconds // 60)
