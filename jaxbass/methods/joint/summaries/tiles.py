"""Runs of any lengths as arrays of one shape, so that one compiled program serves them all."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass import runtime
from jaxbass.basics.compiling import in_order, once
from jaxbass.basics.ragged import Ragged

TILES = 128
VALUES_A_CHUNK = 2**18  # they stay in a CPU's cache, and take longer than a call does
# A tile fills a vector register. Long ones would be mostly padding, so only huge runs get them.
SHORTEST_TILE, LONGEST_TILE = 16, 128
MOST_COLUMNS_FOR_VECTORS = 1024  # with more, a chunk of such tiles would take too much memory
SHORTEST_CHUNK = TILES * SHORTEST_TILE


class Chunk(NamedTuple):
    """Some whole runs, cut into `TILES` tiles of equal length. A run's last tile is only partly filled."""

    rows: Any  # [row, column], run after run, and padded to one tile more than they can fill
    starts: Any  # [tile]: its first row
    filled: Any  # [tile]: its number of rows
    owners: Any  # [tile]: its run

    @property
    def real(self) -> Any:
        """[tile, place]: where there is a row."""
        return np.arange(len(self.rows) // (TILES + 1), dtype=np.int32) < self.filled[:, None]

    def tiled(self) -> Array:
        """[column, tile, place]. The values where there is no row are finite."""
        length = self.real.shape[1]
        tiles = jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(self.rows, start, length))(self.starts)
        return in_order(tiles.reshape(-1, self.rows.shape[1]).T).reshape(-1, TILES, length)

    def totals(self, of_tiles: Array) -> Array:
        """[..., run] from [..., tile]."""
        return of_tiles @ self._membership

    @property
    def counts(self) -> Array:
        """[run]: its rows, or 1 where there is no run."""
        return jnp.maximum(self.totals(self.filled.astype(jnp.float32)), 1)

    def masked(self, values: Array) -> Array:
        """Values [..., tile, place], with 0 where there is no row. XLA would not vectorise `where` here."""
        return values * once(self.real.astype(jnp.float32))

    def sums(self, values: Array) -> Array:
        """[..., run] from [..., tile, place]."""
        return self.totals(once(once(self.masked(values)).sum(-1)))

    def means(self, values: Array) -> Array:
        return self.sums(values) / self.counts

    def each_tile(self, of_runs: Array) -> Array:
        """[..., tile, 1] from [..., run]."""
        return once(of_runs[..., self.owners, None])

    @property
    def _membership(self) -> Array:
        return (self.owners[:, None] == jnp.arange(TILES)).astype(jnp.float32)


def over_chunks(function: Callable[..., Any], runs: Ragged, *shared: Any) -> list[tuple[Chunk, Any]]:
    """Each chunk of the runs, with the compiled `function(chunk, *shared)` of it."""
    with runtime.using():
        program = runtime.jitted(function)
        # All are sent off before any is waited for.
        return runtime.to_host([(chunk, program(chunk, *shared)) for chunk in _chunks(runs)])


def _chunks(runs: Ragged) -> Iterator[Chunk]:
    columns, starts, first = runs.values.shape[1], runs.starts, 0
    usual = min(2 ** (VALUES_A_CHUNK // TILES // columns).bit_length() // 2, LONGEST_TILE)
    usual = max(usual, SHORTEST_TILE if columns <= MOST_COLUMNS_FOR_VECTORS else 1)
    while first < len(starts):
        length = usual
        while length * TILES < runs.counts[first]:
            length *= 4  # each length costs a compilation
        counts = runs.counts[first : first + TILES]
        tiles = -(-counts // length)
        ends = np.cumsum(tiles)
        run = np.repeat(np.arange(len(ends)), tiles * (ends <= TILES))
        before, size = length * (np.arange(len(run)) - (ends - tiles)[run]), (TILES + 1) * length
        layout = [starts[first + run] - starts[first] + before, np.minimum(counts[run] - before, length), run]
        rows = runs.values[starts[first] : starts[first] + size]
        rows = rows if len(rows) == size else runtime.pad(rows, size)
        yield Chunk(rows, *runtime.pad(np.array(layout, np.int32), TILES, 1))
        first += run[-1] + 1
