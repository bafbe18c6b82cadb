"""Traced programs, kept beside JAX's compilation cache.

JAX finds a compiled program by its trace, so a new process would still spend seconds in tracing.
"""

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from jaxbass.basics.files import replacing, source_digest

TRACED_LIBRARIES = ("jax", "jaxlib", "blackjax", "optax", "numpy")
LOADED_SOURCE = source_digest("**/*")


def recalled(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` within `jit` on a CPU, from an earlier process's trace if there is one.

    `name` must tell apart all of jaxbass's functions, with whatever they close over.
    """
    leaves, structure = jax.tree.flatten(arguments)
    folder = (
        jax.config.values["jax_enable_compilation_cache"] and jax.config.values["jax_compilation_cache_dir"]
    )
    if not (folder and "://" not in folder and _all_ours(structure)):
        return function(*arguments)
    types = [jax.typeof(leaf) for leaf in leaves]
    versions = [metadata.version(library) for library in TRACED_LIBRARIES]
    everything = repr((LOADED_SOURCE, versions, jax.config.values, name, structure, types))
    path = Path(folder, "traces", hashlib.sha256(everything.encode()).hexdigest())
    try:
        # As trusted as its neighbours, which are machine code. zlib's checksum shows any damage.
        serialised, returned = pickle.loads(zlib.decompress(path.read_bytes()))
    except (OSError, zlib.error):
        serialised, returned = _trace(function, structure, types)
        # Source edited under a running process may have been loaded in part.
        if source_digest("**/*") == LOADED_SOURCE:
            with suppress(OSError), replacing(path) as scratch:
                scratch.write_bytes(zlib.compress(pickle.dumps((serialised, returned))))
    return returned.unflatten(jax.export.deserialize(serialised).call(*leaves))


def _trace(function: Callable[..., Any], structure: Any, types: list[Any]) -> tuple[bytearray, Any]:
    """A program on flat lists, which needs no registry of our types, and the structure of its result."""
    returned = None

    def flat(*leaves: Any) -> list[Any]:
        nonlocal returned
        results, returned = jax.tree.flatten(function(*structure.unflatten(leaves)))
        return results

    return jax.export.export(jax.jit(flat), platforms=["cpu"])(*types).serialize(), returned


def _all_ours(structure: Any) -> bool:
    """A user's forward model brings code of its own, which could change unseen."""
    node = structure.node_data()
    ours = (
        node is None
        or node[0] in (tuple, list, dict, type(None))
        or node[0].__module__.startswith("jaxbass.")
    )
    return ours and all(map(_all_ours, structure.children()))
