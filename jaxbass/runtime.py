"""Where and how array work runs: the device, its precision, and batches that suit it."""

import contextvars
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from threadpoolctl import ThreadpoolController

from jaxbass import program_cache
from jaxbass.basics.compiling import map_leading
from jaxbass.basics.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

HOST_BATCH_BYTES = 2**30
CPU_COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # XLA's default of 256 bits uses half of an AVX-512 register
    "xla_backend_optimization_level": 1,  # compiles a sixth faster than the default, and runs as fast
    # `in_threads` gives each item a core, so XLA's own threading of small loops would only add overhead.
    # The second pass would remove the barriers of `compiling.once` before they have done their work.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,cse_barrier_expander",
    # XLA's older code generator compiles a third faster and runs as fast. JAX 0.11 removed it.
    **({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}),
}
_chosen: contextvars.ContextVar[str | None] = contextvars.ContextVar("device", default=None)
_in_worker = contextvars.ContextVar("in_worker", default=False)


def devices() -> tuple[Any, ...]:
    return tuple(jax.local_devices(backend=_chosen.get()))


@contextmanager
def using(device: str | None = None) -> Iterator[None]:
    """Run on "cpu" or "gpu", with float64 allowed and full-precision products. None keeps the choice."""
    if device not in (None, "cpu", "gpu"):
        raise InputError(f"device must be 'cpu' or 'gpu', not {device!r}")
    token = _chosen.set(device or _chosen.get())
    try:
        with (
            jax.default_device(_first_device()),
            jax.enable_x64(True),
            jax.default_matmul_precision("highest"),
        ):
            yield
    finally:
        _chosen.reset(token)


def _first_device() -> Any:
    try:
        return devices()[0]
    except RuntimeError as error:
        # JAX starts every platform at once, so a GPU that is busy or broken also keeps it from the CPU.
        if _chosen.get() == "cpu":
            return start_cpu_alone()
        raise InputError(
            f"JAX finds no GPU that it can use. It says: {error}\nA GPU needs free memory, and the extra "
            "cuda12 or cuda13 installed. To work without one, pass --device cpu (in Python, device='cpu')."
        ) from error


def start_cpu_alone() -> Any:
    """Return the first CPU device. If JAX has not started yet, this process will leave every GPU alone."""
    platforms = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", "cpu")
    try:
        return jax.local_devices(backend="cpu")[0]
    finally:
        jax.config.update("jax_platforms", platforms)


def describe_device() -> str:
    found = devices()
    name = (
        f"CPU ({cores()} core{'s' * (cores() > 1)})"
        if found[0].platform == "cpu"
        else f"GPU ({found[0].device_kind})"
    )
    return name if len(found) == 1 else f"{name} × {len(found)} devices"


def enable_compilation_cache() -> None:
    """Keep compiled programs on disk, so that later processes need not compile them again.

    Call it before the first fit. The commands call it themselves. The folder is `~/.cache/jaxbass`, or
    `$XDG_CACHE_HOME/jaxbass`, and each call trims it to 1 GB. If JAX has a cache folder already, as from
    `JAX_COMPILATION_CACHE_DIR`, that one is used and is not trimmed. Damaged entries are removed from either.

    >>> import jaxbass
    >>> jaxbass.enable_compilation_cache()
    """
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxbass")
    folder = str(jax.config.values["jax_compilation_cache_dir"] or own)
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "://" not in folder:  # JAX also takes the address of a cloud bucket
        program_cache.remove_damaged(Path(folder))
    if Path(folder) == own:
        program_cache.shrink(own)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_wide() -> bool:
    """Whether work is best stacked into wide batches, rather than handed to threads an item at a time."""
    return len(devices()) > 1 or devices()[0].platform != "cpu"


def batch_size(bytes_each: float) -> int:
    """How many items of this working size fit comfortably on the devices at once."""
    limit = (devices()[0].memory_stats() or {}).get("bytes_limit")
    budget = limit * len(devices()) // 2 if limit else HOST_BATCH_BYTES
    return max(1, int(budget // max(bytes_each, 1)))


def even_size(count: int, most: int) -> int:
    """The size of as few equal batches as will do, so that a device compiles for one shape."""
    return -(-count // -(-count // most))


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # JAX's LAPACK is SciPy's, and must be loaded to be found

    return ThreadpoolController()


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item, a core each. BLAS stays on one thread: its matrices here are small."""
    if _in_worker.get():
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(cores())
    try:
        with _blas().limit(limits=1, user_api="blas"):
            return [future.result() for future in [_submit(pool, work, item) for item in items]]
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def rehearsing(work: Callable[[Sequence[Item]], Any], items: Sequence[Item]) -> Iterator[None]:
    """Try a later step on another thread meanwhile, so that its program is compiled beside the present ones.

    `work` is given as many of the items as settle its program's shapes. What it returns or raises is dropped.
    """
    with ThreadPoolExecutor(1) as pool:
        _submit(pool, work, items if is_wide() else items[:1])
        yield


def _submit(pool: ThreadPoolExecutor, work: Callable[[Item], Result], item: Item) -> Future[Result]:
    def run() -> Result:
        _in_worker.set(True)
        with using():
            return work(item)

    return pool.submit(contextvars.copy_context().run, run)


def in_batches(work: Callable[[Any], Any], items: Sequence[Any], bytes_each: float) -> list[Any]:
    """One result an item, from `work`, which maps a stack of items to a stack of results.

    Items are pytrees of NumPy arrays; only those of one shape share a stack. A device that runs out of
    memory is given stacks of half the size.
    """

    def run(members: list[int], size: int) -> list[Any]:
        filled = members + members[-1:] * (size - len(members))
        stacked = stack([items[i] for i in filled])
        leaves, structure = jax.tree.flatten(to_host(work(stacked)))
        return [jax.tree.unflatten(structure, [leaf[row] for leaf in leaves]) for row in range(len(members))]

    if not is_wide():
        return in_threads(lambda i: run([i], 1)[0], range(len(items)))
    alike: dict[Any, list[int]] = {}
    for i, item in enumerate(items):
        leaves, structure = jax.tree.flatten(item)
        alike.setdefault((structure, *map(np.shape, leaves)), []).append(i)
    results: dict[int, Any] = {}
    for members in alike.values():
        size = even_size(len(members), batch_size(bytes_each))
        while members:
            size = round_up(size, len(devices()))
            try:
                results.update(zip(members[:size], run(members[:size], size), strict=True))
                members = members[size:]
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error) or size == len(devices()):
                    raise
                size //= 2
    return [results[i] for i in range(len(items))]


def to_host(arrays: Any) -> Any:
    """`jax.device_get`, at a quarter of its cost for each array."""
    return jax.tree.map(np.asarray, arrays)


def stack(items: Sequence[Any]) -> Any:
    """Pytrees of one shape as one, with a new first axis. A lone item is not copied."""
    if len(items) == 1:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], items[0])
    return jax.tree.map(lambda *leaves: np.stack(leaves), *items)


def compiled(function: Callable[..., Any], *static: Any) -> Callable[..., Any]:
    """`function(*static, item, *shared)`, compiled for a stack of items and spread over the devices."""
    return _compile(function, static, devices())


def jitted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, compiled for one device. It suits work that fills a device by itself."""
    return _jit(function, devices()[0].platform)


@cache
def _jit(function: Callable[..., Any], platform: str) -> Any:
    return jax.jit(function, compiler_options=CPU_COMPILER_OPTIONS if platform == "cpu" else None)


@cache
def _compile(function: Callable[..., Any], static: tuple[Any, ...], on: tuple[Any, ...]) -> Any:
    def over_stack(items: Any, shared: tuple[Any, ...]) -> Any:
        return map_leading(lambda item: function(*static, item, *shared), items)

    if len(on) > 1:
        mesh, split = Mesh(np.array(on), ("items",)), PartitionSpec("items")
        spread = partial(jax.shard_map, mesh=mesh, in_specs=(split, PartitionSpec()), out_specs=split)
        over_stack = spread(over_stack, check_vma=False)
    return _jit(lambda items, *shared: over_stack(items, shared), on[0].platform)


def map_small(function: Callable[[Any], Any], items: Any) -> Any:
    """`vmap` where work is stacked. On one CPU it is a loop, in which each item stays in the cache."""
    return jax.vmap(function)(items) if is_wide() else jax.lax.map(function, items)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def padded_sizes(needed: Sequence[int], multiple: int) -> list[int]:
    """Sizes rounded up, since each new shape is compiled anew. Items to be stacked all get the largest."""
    return [round_up(max(1, max(needed) if is_wide() else size), multiple) for size in needed]


def pad(array: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    """`array` with zeros appended along `axis`, up to `size`."""
    padded = np.zeros((*array.shape[:axis], size, *array.shape[axis:][1:]), array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def key_data(seed: int, *path: int) -> np.ndarray:
    """A random key, as plain data, for one stream of a seed."""
    return np.random.SeedSequence(seed, spawn_key=path).generate_state(2)


def single_precision(arrays: Any) -> Any:
    kinds = {"f": np.float32, "i": np.int32}
    return jax.tree.map(lambda a: np.asarray(a, kinds.get(np.asarray(a).dtype.kind)), arrays)


def as_key(data: Any) -> jax.Array:
    """The JAX key for `key_data`. On a CPU, Philox is three times as fast as JAX's default generator."""
    # XLA cannot lower Philox's wide multiplication inside `shard_map`.
    return jax.random.wrap_key_data(data, impl="philox4x32" if len(devices()) == 1 else "threefry2x32")
