"""The least time that some operations and bytes can take on this device, from its measured rates."""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from benchmarks.table import duration, figure
from benchmarks.timing import fastest
from jaxbass import runtime


class Rates(NamedTuple):
    operations: float  # a second, in a large matrix product on all of one device
    bytes: float  # a second, read and written, in a large copy


class Work(NamedTuple):
    """What a loop cannot do without: idle slots, padding and bytes that stay in the cache do not count."""

    operations: float
    bytes: float

    def floor(self, rates: Rates) -> float:
        return max(self.operations / rates.operations, self.bytes / rates.bytes)

    def beside(self, seconds: float, rates: Rates) -> str:
        return (
            f"{figure(seconds / self.floor(rates))}× its floor of {duration(self.floor(rates))}: "
            f"{figure(self.operations)} operations at {figure(rates.operations / 1e9)} G/s, "
            f"{figure(self.bytes)} bytes at {figure(rates.bytes / 1e9)} GB/s"
        )


@cache
def measured_rates(dtype: str) -> Rates:
    with runtime.using():
        side, length = (2048, 2**25) if runtime.devices()[0].platform == "cpu" else (8192, 2**29)
        matrix, multiply = jax.random.uniform(jax.random.key(0), (side, side), dtype), jax.jit(jnp.matmul)
        multiply(matrix, matrix).block_until_ready()  # compiles
        product = fastest(lambda: multiply(matrix, matrix).block_until_ready())
        # Into memory that is already mapped, or page faults would be timed in place of the copy.
        copy = jax.jit(lambda _, source: source + 1, donate_argnums=0, keep_unused=True)
        arrays: list[Any] = [jnp.zeros(length, dtype), jnp.ones(length, dtype)]
        moving = fastest(lambda: arrays.append(copy(arrays.pop(0), arrays[0]).block_until_ready()))
        return Rates(2 * side**3 / product, 2 * arrays[0].nbytes / moving)


def basis_operations(factors: float) -> float:
    """At one point: each factor takes a multiplication, an addition, a maximum and a multiplication."""
    return 4 * factors


def kernel_block(rows: int, inputs: int, terms: float, order: float, block: int, accepted: float) -> Work:
    """`block` proposals of which `accepted` are made; `order` is a term's mean number of factors."""
    columns, pool = terms + 2, terms + block
    data_pass = rows * block * (basis_operations(order) + 2 * columns + block)
    sweep = 2 * terms**3 / 3 + terms * pool**2 + accepted * 2 * pool**2
    return Work(data_pass + sweep, 8 * rows * (columns + inputs + 1))


def chain_step(terms: float, factors: float, components: int, unknowns: int) -> Work:
    """Each term feeds one component. A random word costs about 40 operations; the state stays in cache."""
    return Work(basis_operations(factors) + 2 * terms + 3 * components + 50 * (unknowns + 2), 0)


def joint_likelihood(draws: int, terms: float, factors: float, summaries: int, conditions: int) -> Work:
    """At one point: for each draw, the basis, the mean, a triangular product and the whitened residual."""
    a_draw = basis_operations(factors) + 2 * terms * summaries + terms**2 + 2 * summaries**2 + 6 * summaries
    return Work(draws * a_draw, 4 * (conditions + 1))


def prediction(terms: float, factors: float) -> Work:
    """Of one draw at one point."""
    return Work(basis_operations(factors) + 2 * terms, 8)
