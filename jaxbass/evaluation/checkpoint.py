"""Finished folds on disk, each named by a hash of everything that it depends on."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import jaxbass
from jaxbass.basics.errors import InputError
from jaxbass.basics.files import file_digest
from jaxbass.evaluation.plan import Plan, Task
from jaxbass.evaluation.running import Finished
from jaxbass.evaluation.tables import FoldResult
from jaxbass.storage import archive
from jaxbass.storage.records import from_record


class Checkpoint:
    """A folder that any number of evaluations and jobs can share. Without a folder, nothing is kept."""

    def __init__(self, folder: str | os.PathLike[str] | None, plan: Plan) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().absolute()
        if self.folder is None:
            return
        shared = [_code(), _data(plan), sorted(plan.known), plan.cuts, plan.level, plan.seed, plan.ratios]
        self._keys = {method: _digest([shared, method, options]) for method, options in plan.options.items()}
        make_folder(self.folder)

    def load(self, tasks: Iterable[Task]) -> dict[Task, FoldResult]:
        """The results that were saved. One that is damaged is left out, and so is run again."""
        saved = {}
        if self.folder:
            for task in tasks:
                with suppress(InputError):
                    saved[task] = from_record(FoldResult, archive.read(self._path(self.folder, task)))
        return saved

    def saving(self, finished: Finished) -> Finished:
        """Pass results on, each once it is safely written."""
        for task, result in finished:
            if self.folder:
                result.save(self._path(self.folder, task))
            yield task, result

    def _path(self, folder: Path, task: Task) -> Path:
        key = _digest([self._keys[task.method], task.fold.held_out, task.fold.training])
        return folder / f"{task.method}-{key[:32]}.fold"


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error


def _code() -> list[str]:
    """The version, and a hash of each module. Hidden files are editors' locks, and may not be readable."""
    return [jaxbass.__version__, *map(file_digest, sorted(Path(jaxbass.__file__).parent.rglob("[!.]*.py")))]


def _data(plan: Plan) -> list[Any]:
    study = plan.study
    names = [study.conditions, study.features, study.curves, study.outlines, list(study.design.index)]
    conditions = [study.stated_log, study.levels, study.blanks, study.units]
    return [
        names,
        study.design.to_dict("list"),
        study.particles,
        study.images,
        conditions,
        list(plan.samples.values()),
    ]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """What JSON can hold of a value that it does not know; enough to tell it from any other."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return [value.shape, hashlib.sha256(value.astype(float).tobytes()).hexdigest()]
    if hasattr(value, "ppf"):
        return value.ppf(np.linspace(0, 1, 10_001))
    if hasattr(value, "to_dict"):
        return value.to_dict()
    raise InputError(
        f"A checkpoint cannot tell whether {value!r} has changed since its folds were saved. "
        "Evaluate with that option and no checkpoint."
    )
