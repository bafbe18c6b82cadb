"""Opening what users saved."""

import os
import warnings
from importlib import import_module
from typing import Any

from jaxbass.storage import archive
from jaxbass.storage.records import Saveable, from_record

# The module that defines each kind of file. Only the one that is needed is imported.
_MODULES = {
    "answers": "calibration.questions.batches",
    "blend": "calibration.questions.blends",
    "emulator": "calibration.emulator",
    "evaluation": "evaluation.result",
    "posterior": "calibration.posterior",
    "surface": "regression.surface",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote, in this or any earlier version of jaxbass.

    Args:
        path: the file. One that is damaged in any way raises `InputError`.

    Returns:
        The `Emulator`, `Posterior`, `Answers`, `Blend`, `Surface` or `Evaluation` that was saved.

    >>> import jaxbass, pandas, tempfile
    >>> draws = pandas.DataFrame({"x1": [1.0, 3.0]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     jaxbass.Posterior("joint", draws, draws).save(f"{folder}/answer.jaxbass")
    ...     load(f"{folder}/answer.jaxbass").method
    'joint'
    """
    record = archive.read(path)
    try:
        import_module(f"jaxbass.{_MODULES[record['kind']]}")
        loaded = from_record(Saveable, record)
    except (KeyError, TypeError, ValueError) as error:
        raise archive.damaged(path) from error
    if record.get("outdated"):
        warnings.warn(loaded.warnings[0], stacklevel=2)
    return loaded
