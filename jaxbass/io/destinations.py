"""Where a result goes, and the rule that protects the files already there.

jaxbass replaces or removes a file only if it wrote that file and nobody has changed it since. To know which
those are, it keeps a hidden record of names and hashes beside them.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from jaxbass.basics.errors import InputError
from jaxbass.basics.files import file_digest, replacing
from jaxbass.basics.names import listing

Inputs = Sequence[str | os.PathLike[str]]
Writer = Callable[[Path], object]


@dataclass(frozen=True)
class Destination:
    """The place for the files of one result.

    Attributes:
        folder: where the files go.
        label: names the record. Results with different labels can share a folder.
        kind: what the result is, such as "calibration". It replaces only an earlier result of its kind.
        inputs: the files that the result is made from. They are never replaced or removed.
        overwrite: whether to replace files that jaxbass did not write, or a result of another kind.
    """

    folder: Path
    label: str
    kind: str
    inputs: Inputs = ()
    overwrite: bool = False

    def check(self, names: Iterable[str]) -> None:
        """Refuse unless files of these names can be written with no loss. Call it before the long work."""
        self._checked_earlier_files(names)

    def write(self, files: Mapping[str, Writer]) -> None:
        """Write each named file by calling its function with a path, and remove the earlier result's rest.

        No file is moved into place until all are complete, so a failure leaves the earlier result whole.
        """
        earlier, hashes = self._checked_earlier_files(files), {}
        with ExitStack() as moves:
            for name, write in files.items():
                scratch = moves.enter_context(replacing(self.folder / name))
                write(scratch)
                hashes[name] = file_digest(scratch)
            # A kill during the moves leaves a mixture of both results, so for now the record lists both.
            self._save_record([*earlier.items(), *hashes.items()])
        for name in earlier.keys() - files.keys():
            (self.folder / name).unlink(missing_ok=True)
        self._save_record(list(hashes.items()))

    def _checked_earlier_files(self, names: Iterable[str]) -> dict[str, str]:
        kind, earlier = self._read_record()
        if earlier and kind != self.kind and not self.overwrite:
            raise InputError(
                f"{self.folder} holds an earlier {kind}. Choose another folder, or {_HOW_TO_OVERWRITE}."
            )
        ours = {self.folder / name for name in earlier}
        paths = sorted(ours.union(self.folder / name for name in names))
        check_replaceable(paths, ours.__contains__, self.inputs, self.overwrite)
        return earlier

    @property
    def _record(self) -> Path:
        return self.folder / f".{self.label}.jaxbass-record"

    def _read_record(self) -> tuple[str, dict[str, str]]:
        """The earlier result's kind, and the hash of each of its files that is still as it was written."""
        try:
            record = json.loads(self._record.read_bytes())
            return record["kind"], {
                name: digest for name, digest in record["files"] if self._has(name, digest)
            }
        except (OSError, ValueError, KeyError, TypeError):
            return "", {}  # without a readable record, no file counts as jaxbass's

    def _has(self, name: str, digest: str) -> bool:
        path = self.folder / name
        inside = path.resolve().is_relative_to(self.folder.resolve())
        return inside and path.is_file() and not path.is_symlink() and file_digest(path) == digest

    def _save_record(self, files: list[tuple[str, str]]) -> None:
        with replacing(self._record) as scratch:
            scratch.write_text(json.dumps({"kind": self.kind, "files": files}))


_HOW_TO_OVERWRITE = "pass --overwrite (in Python, overwrite=True)"


def check_replaceable(
    paths: Sequence[Path], is_ours: Callable[[Path], bool], inputs: Inputs, overwrite: bool
) -> None:
    """Refuse paths that cannot be written, that are inputs or, without `overwrite`, that are not ours."""
    for folder in {path.parent for path in paths}:
        _check_writable(folder)
    existing = [path for path in paths if path.exists()]
    for path in existing:
        # Moving a finished file onto a device such as /dev/null would replace the device.
        if not path.is_file():
            raise InputError(
                f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'no plain file'}."
            )
    for source in filter(os.path.exists, inputs):
        if any(path.samefile(source) for path in existing):
            raise InputError(f"The output would overwrite the input {source}; write it somewhere else.")
    if overwrite:
        return
    # jaxbass makes no links, so a link is the user's, whatever it points to.
    if theirs := [path for path in paths if path.is_symlink() or (path.exists() and not is_ours(path))]:
        raise InputError(
            f"This would replace {listing(theirs, 5)}, which jaxbass has no record of writing, or which "
            f"changed since. Write somewhere else, or {_HOW_TO_OVERWRITE}."
        )


def _check_writable(folder: Path) -> None:
    """Try the nearest folder that exists, so that the check leaves nothing behind."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write into {folder}: {nearest} is a file, not a folder.")
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}.") from error
