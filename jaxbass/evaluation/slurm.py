"""What a user asks of a Slurm cluster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from pathlib import Path
from typing import Any

from jaxbass.basics.checks import check_count
from jaxbass.basics.errors import InputError
from jaxbass.basics.names import as_list, match_name

# sbatch options that jaxbass needs for itself, to run one process a job and to find the jobs and their logs.
RESERVED_OPTIONS = {
    *("array", "nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "output", "error", "open-mode"),
    *("signal", "parsable", "quiet", "wait", "wrap", "test-only"),
}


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
        local: run the jobs as processes on this machine, to try things out. With `gpus`, one job runs all
            the folds, on the GPUs that this process can see.
        sbatch: any other options of sbatch, by their long names: `{"qos": "high", "exclusive": True}`, or
            `["qos=high", "exclusive"]`. They take precedence over the settings above.

    >>> Slurm(partition="gpu", gpus=1, time="1:30:00").minutes
    90
    >>> Slurm(sbatch={"qos": "high", "gres": "gpu:a100:1"}).uses_gpu
    True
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
    sbatch: Mapping[str, str | int | bool] | Sequence[str] = field(default=(), hash=False)

    def __post_init__(self) -> None:
        for name, least in {"gpus": 0, "jobs": 1, "cpus": 1}.items():
            check_count(f"Slurm's {name}", getattr(self, name), least)
        if self.memory is not None and not (isinstance(self.memory, int | float) and self.memory > 0):
            raise InputError(f"Slurm's memory must be a number of GB, not {self.memory!r}.")
        if self.minutes < 1:
            raise InputError(f"Slurm's time must be minutes or such as '1:30:00', not {self._time!r}.")
        for name, value in self.options.items():
            # Each option is a line of the job's script, where a second line would run as a command.
            if not (isinstance(value, str | Real) and str(value).isprintable()):
                raise InputError(f"Slurm's {name} must be a number or one line of text, not {value!r}.")

    @classmethod
    def of(cls, settings: "Slurm | Mapping[str, Any]") -> "Slurm":
        """Return `settings` as a `Slurm`. It may be one already, or a dict of the same attributes.

        >>> Slurm.of({"jobs": 2}).jobs
        2
        """
        if isinstance(settings, Slurm):
            return settings
        if not isinstance(settings, Mapping):
            raise InputError(f"slurm must be a dict such as {{'partition': 'gpu'}}, not {settings!r}.")
        names = [each.name for each in fields(cls)]
        given = {match_name(name, names, "Slurm setting"): value for name, value in settings.items()}
        return cls(**{name: value for name, value in given.items() if value is not None})

    @property
    def _time(self) -> int | str:
        # submitit must know the real limit, or it takes a timeout for a preemption and queues the job again.
        return _read_options(self.sbatch).get("time", self.time)

    @property
    def minutes(self) -> int:
        """`time` read as sbatch reads it, rounded up; 0 if it cannot be read.

        >>> Slurm(time="1-12").minutes
        2160
        """
        if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", str(self._time)):
            return 0
        days, _, clock = str(self._time).rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        seconds = 86400 * int(days or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
        return -(-seconds // 60)

    @property
    def options(self) -> dict[str, Any]:
        """The sbatch options that these settings stand for. True stands for an option that takes no value.

        >>> Slurm(memory=16, sbatch=["exclusive"]).options
        {'ntasks': 1, 'time': 60, 'cpus-per-task': 4, 'mem': '16GB', 'exclusive': True}
        """
        given = _read_options(self.sbatch)
        own: dict[str, Any] = {"ntasks": 1, "time": self.minutes}
        own |= {"partition": self.partition, "account": self.account}
        # sbatch refuses two ways of asking for one resource, so the user's way replaces ours.
        if "cpus-per-gpu" not in given:
            own["cpus-per-task"] = self.cpus
        if self.memory and not {"mem-per-cpu", "mem-per-gpu"} & given.keys():
            own["mem"] = f"{self.memory:.0f}GB" if self.memory % 1 == 0 else f"{1024 * self.memory:.0f}MB"
        if self.gpus and not _asks_for_gpus(given):
            own["gpus-per-node"] = self.gpus
        return {name: value for name, value in (own | given).items() if value is not None}

    @property
    def uses_gpu(self) -> bool:
        """Whether the jobs ask for a GPU, through `gpus` or through `sbatch`.

        >>> Slurm().uses_gpu
        False
        """
        return _asks_for_gpus(self.options)


def _asks_for_gpus(options: Mapping[str, Any]) -> bool:
    """Whether any request, each of the form [TYPE:]COUNT or gpu[:TYPE][:COUNT], is for one GPU or more."""
    requests = [str(value) for name, value in options.items() if name.startswith("gpus")]
    requests += [each for each in str(options.get("gres")).split(",") if re.match(r"(gres/)?gpu\b", each)]
    return any(request.split(":")[-1] != "0" for request in requests)


def _read_options(given: Any) -> dict[str, Any]:
    """The options in `Slurm.sbatch`, under the names that sbatch's manual gives them."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif given is None or isinstance(given, Sequence):
        parts = (str(text).partition("=") for text in as_list(given))
        pairs = [(name, value if sign else True) for name, sign, value in parts]
    else:
        raise InputError(f"Slurm's sbatch must be a dict such as {{'qos': 'high'}}, not {given!r}.")
    options = {}
    for typed, value in pairs:
        name = str(typed).strip().removeprefix("--").replace("_", "-")
        if not re.fullmatch("[a-z][a-z0-9-]+", name):
            raise InputError(f"Give each sbatch option by its long name, as in qos=high, not {typed!r}.")
        if name in RESERVED_OPTIONS:
            raise InputError(f"sbatch's --{name} cannot be set: jaxbass needs it to run and find its jobs.")
        if value is not None and value is not False:
            options[name] = value
    return options
