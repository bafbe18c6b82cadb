"""The file itself: a zip of one JSON manifest and plain NumPy arrays, sealed by a checksum.

A record is a tree of dicts and lists with plain values and arrays for leaves. Each array becomes a member
named after its place in the tree, such as `draws/columns/0/values.npy`, and is null in the manifest.
"""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxbass.basics.errors import InputError
from jaxbass.basics.files import replacing
from jaxbass.storage import format_1

FORMAT_VERSION = 2
MANIFEST = "jaxbass.json"
SEAL_LENGTH = 64  # a SHA-256 in hexadecimal

Record = dict[str, Any]


def write(path: str | os.PathLike[str], record: Record) -> None:
    """Save `record`. An earlier file at `path` is replaced only once the new one is whole."""
    arrays: dict[str, np.ndarray] = {}
    manifest = json.dumps({"version": FORMAT_VERSION, "content": _without_arrays(record, (), arrays)})
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.comment = bytes(SEAL_LENGTH)  # the comment ends a zip, and so leaves room for the seal
    body = content.getbuffer()[:-SEAL_LENGTH]
    with replacing(Path(path).expanduser()) as scratch, scratch.open("wb") as file:
        file.writelines([body, _seal(body)])


def read(path: str | os.PathLike[str]) -> Record:
    """The record in a file of any released format, under today's names."""
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["version"] <= FORMAT_VERSION:
                return _record(manifest, archive, content)
    except MemoryError:
        raise
    except Exception as error:  # zipfile alone raises seven kinds of error on damaged input
        raise damaged(path) from error
    raise InputError(
        f"{path} was saved by a newer jaxbass (format {manifest['version']}); upgrade to open it."
    )


def is_saved(path: str | os.PathLike[str]) -> bool:
    """Whether jaxbass saved this file, and it is still whole."""
    try:
        return zipfile.is_zipfile(path) and bool(read(path))
    except InputError:
        return False


def damaged(path: str | os.PathLike[str]) -> InputError:
    return InputError(f"{path} is not a file that jaxbass saved, or it is cut short or damaged.")


def _record(manifest: Record, archive: zipfile.ZipFile, content: bytes) -> Record:
    # zipfile checks a member's CRC only at its end, so each is read whole before NumPy sees its header.
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name != MANIFEST
    }
    if manifest["version"] == 1:
        return format_1.converted(manifest["object"], arrays)
    if _seal(memoryview(content)[:-SEAL_LENGTH]) != content[-SEAL_LENGTH:]:
        raise ValueError("the checksum does not match")
    return _with_arrays(manifest["content"], (), arrays)


def _seal(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _without_arrays(node: Any, place: tuple[str, ...], arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, np.ndarray):
        arrays["/".join(place)] = node
        return None
    return _map_children(_without_arrays, node, place, arrays)


def _with_arrays(node: Any, place: tuple[str, ...], arrays: dict[str, np.ndarray]) -> Any:
    return arrays.get("/".join(place)) if node is None else _map_children(_with_arrays, node, place, arrays)


def _map_children(function: Any, node: Any, place: tuple[str, ...], arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, dict):
        return {key: function(child, (*place, key), arrays) for key, child in node.items()}
    if isinstance(node, list):
        return [function(child, (*place, str(index)), arrays) for index, child in enumerate(node)]
    return node
