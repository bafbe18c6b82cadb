"""For use inside compiled programs: ways to keep XLA to the fast or the safe way of doing a thing."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.custom_batching import sequential_vmap

Tree = TypeVar("Tree")


def map_leading(function: Callable[[Any], Any], items: Any) -> Any:
    """`vmap`, but a lone item is called directly: `vmap` runs both sides of a branch, and copies arrays."""
    if len(jax.tree.leaves(items)[0]) > 1:
        return jax.vmap(function)(items)
    return jax.tree.map(lambda leaf: leaf[None], function(jax.tree.map(lambda leaf: leaf[0], items)))


def factorised(function: Callable[..., Any], *matrices: jax.Array) -> jax.Array:
    """`function`, which calls LAPACK, of the matrices. Under `vmap` a CPU takes them one at a time.

    jaxlib's batched LAPACK waits on the thread pool that it runs in: with a program on each core, for ever.
    """
    in_turn = sequential_vmap(lambda *each: function(*each))  # it would take `function`'s options for arrays
    return jax.lax.platform_dependent(*matrices, cpu=in_turn, default=function)


def once(arrays: Tree) -> Tree:
    """In a compiled program, compute these once and store them. XLA would redo them inside each reader."""
    return jax.lax.optimization_barrier(arrays)


def in_order(array: jax.Array) -> jax.Array:
    """`once`, and stored row by row. XLA would leave a transposed array as it lay, and read it in strides."""
    return once(once(array.ravel()).reshape(array.shape))
