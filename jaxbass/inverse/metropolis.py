"""One Metropolis chain for each particle. The chains of a tile share one draw of the surfaces."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.custom_batching import custom_vmap

from jaxbass.basics import mixing
from jaxbass.inverse.space import Space, at_ranks, with_known
from jaxbass.runtime import as_key
from jaxbass.spline.basis import Terms, basis, form_of

TARGET_ACCEPTANCE = 0.25
MODE_STARTS, MODE_STEPS = 4, 80


class MergedSplines(NamedTuple):
    terms: Terms  # [term, factor]: those of all components
    coefficients: Any  # [component, term]

    def predict(self, x: Array) -> tuple[Array, Array]:
        """As `Forward.predict`."""
        return (self.coefficients @ basis(self.terms, x.T, form_of(self.terms))).T, jnp.ones(len(x), x.dtype)


class Tile(NamedTuple):
    """Observations and surfaces are whitened: the noise is N(0, I)."""

    surfaces: MergedSplines
    observed: Any  # [component, particle], less the intercept
    space: Space
    key: Any


class ParticleDraws(NamedTuple):
    draws: Any  # [particle, draw, unknown]
    rhat: Any  # [particle, unknown]
    ess: Any = None
    modes: Any = None  # [particle, unknown]


class Keep(NamedTuple):
    draws: int
    detailed: bool  # whether to find each chain's ESS and mode


class State(NamedTuple):
    """As blackjax's random walk has it."""

    position: Any
    logdensity: Any


class Walk(NamedTuple):
    """A tile's chains, particles last. They move on the prior's ranks, where the prior is uniform."""

    state: State
    number: Array
    # The next move's, [2 + unknown, particle]: rows that decide it (a step uses only one), and then its
    # proposal. They are carried, because XLA would otherwise redraw them for each use.
    uniform: Array


class Tuning(NamedTuple):
    """What sets the reach of each chain's random walk."""

    scale: Array
    mean: Array
    variance: Array

    @property
    def reach(self) -> Array:
        return jnp.minimum(self.scale * jnp.sqrt(self.variance + 1e-10), 1)

    def adapted(self, number: Array, position: Array, chance: Array) -> "Tuning":
        rate, offset = 2 / (number + 20.0), position - self.mean
        scale = self.scale * jnp.exp((chance - TARGET_ACCEPTANCE) * 3 / jnp.sqrt(number + 10.0))
        return Tuning(
            jnp.minimum(scale, 10),
            self.mean + rate * offset,
            self.variance + rate * (offset**2 - self.variance),
        )


def run_tile(wanted: Keep, tile: Tile, warmup: Array, thin: Array) -> ParticleDraws:
    """`warmup` adapting steps, then a draw every `thin` steps. A jump comes before every `thin` steps."""
    unknowns, particles = len(tile.space.discrete), tile.observed.shape[1]

    def walk_at(state: State, number: Array) -> Walk:
        key = jax.random.fold_in(as_key(tile.key), number)
        return Walk(state, number, jax.random.uniform(key, (2 + unknowns, particles), tile.observed.dtype))

    def step(number: Array, carry: tuple[Walk, Tuning]) -> tuple[Walk, Tuning]:
        walk, tuning = carry
        proposed = _reflect(walk.state.position + tuning.reach * (2 * walk.uniform[2:] - 1))
        move = jax.vmap(partial(_metropolis, tile), -1, -1)
        state, chance = move(walk.state, proposed, walk.uniform[0], tile.observed)
        adapted = tuning.adapted(number, state.position, chance)
        tuning = jax.tree.map(partial(jnp.where, number < warmup), adapted, tuning)
        return walk_at(state, walk.number + 1), tuning

    # Warm-up's draws have negative numbers, and are overwritten. One loop for both compiles faster than two.
    def to_draw(draw: Array, carry: tuple[Walk, Tuning, State]) -> tuple[Walk, Tuning, State]:
        walk, tuning, kept = carry
        walk, first = walk_at(_jump(tile, walk), walk.number + 1), warmup + draw * thin
        walk, tuning = jax.lax.fori_loop(jnp.maximum(first, 0), first + thin, step, (walk, tuning))
        kept = jax.tree.map(lambda every, new: every.at[jnp.maximum(draw, 0)].set(new), kept, walk.state)
        return walk, tuning, kept

    middle, ones = jnp.full((unknowns, particles), 0.5, tile.observed.dtype), jnp.ones_like(tile.observed[0])
    nowhere = State(middle, -jnp.inf * ones)  # the first jump leaves it
    blank = jax.tree.map(lambda leaf: jnp.zeros((wanted.draws, *leaf.shape), leaf.dtype), nowhere)
    start = walk_at(nowhere, jnp.array(0)), Tuning(ones, middle, jnp.full_like(middle, 1 / 12)), blank
    kept = jax.lax.fori_loop(-warmup // thin, wanted.draws, to_draw, start)[2]

    draws = jax.vmap(lambda ranks: at_ranks(tile.space, ranks)[0])(kept.position)
    halves = kept.position[: wanted.draws // 2 * 2].reshape(2, -1, unknowns, particles)
    chains = ParticleDraws(draws.transpose(2, 0, 1), mixing.rhat(halves).T)
    return chains._replace(ess=mixing.ess(halves).T, modes=_modes(tile, kept)) if wanted.detailed else chains


def _jump(tile: Tile, walk: Walk) -> State:
    """Each chain picks among its own point and a pool of new prior points, in proportion to its likelihood.

    This is iterated importance resampling, which leaves each chain's target as it is. The chains share the
    pool, so each tries as many points as there are chains, for the cost of evaluating the surfaces at one.
    """
    # The largest of log weight + Gumbel noise is a weighted draw.
    pool, (own_noise, noise) = walk.uniform[2:], -jnp.log(-jnp.log(walk.uniform[:2]))
    fitted, places = _fitted(tile, pool), np.arange(len(noise))[:, None]
    # Each chain meets the noise at its own offset, or they would all favour the same points.
    scores = _height(tile.observed[:, None], fitted[..., None]) + noise[(places + places.T) % len(noise)]
    top = scores.max(0)
    # On a CPU, `argmax` takes eight times as long as two maxima.
    best = jnp.where(scores == top, places.astype(top.dtype), 0).max(0).astype(jnp.int32)
    picked = State(pool[:, best], _height(tile.observed, fitted[:, best]))
    return jax.tree.map(partial(jnp.where, top > walk.state.logdensity + own_noise), picked, walk.state)


def _metropolis(
    tile: Tile, state: State, proposed: Array, uniform: Array, observed: Array
) -> tuple[State, Array]:
    """blackjax's step for one chain, on random numbers that were drawn for the whole tile at once."""
    # Importing blackjax starts JAX's backends, which must wait until a device has been chosen.
    from blackjax.mcmc import proposal, random_walk

    def decide(_: Array, log_ratio: Array, old: Any, new: Any) -> tuple[Any, tuple[Array, Array, None]]:
        chance = jnp.exp(jnp.minimum(log_ratio, 0))
        return jax.tree.map(partial(jnp.where, uniform < chance), State(*new), State(*old)), (
            uniform < chance,
            chance,
            None,
        )

    log_likelihood = _pointwise(lambda tile, point: _log_likelihood(tile, *point))
    log_ratio = proposal.compute_asymmetric_acceptance_ratio(random_walk.build_rmh_transition_energy(None))
    kernel = random_walk.rmh_proposal(
        lambda ranks: log_likelihood(tile, (ranks, observed)), lambda *_: proposed, log_ratio, decide
    )
    state, _, chance = kernel(as_key(tile.key), state)
    return State(*state), chance


def _pointwise(function: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Array]:
    """`function(shared, points)`, whose points run along the last axis, as a function of one point.

    blackjax maps its kernels over single points. Under that `vmap` this calls `function` once on them all,
    which keeps the points on the axis that the processor's vector lanes run along.
    """

    @custom_vmap
    def one(shared: Any, point: Any) -> Array:
        return function(shared, jax.tree.map(lambda leaf: leaf[..., None], point))[0]

    @one.def_vmap
    def many(size: int, batched: Any, shared: Any, points: Any) -> tuple[Array, bool]:
        if any(jax.tree.leaves(batched[0])) or not all(jax.tree.leaves(batched[1])):
            axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
            return jax.vmap(one.fun, axes)(shared, points), True
        return function(shared, jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), points)), True

    return one


def _fitted(tile: Tile, ranks: Array) -> Array:
    return tile.surfaces.predict(with_known(tile.space, at_ranks(tile.space, ranks)[0]).T)[0].T


def _log_likelihood(tile: Tile, ranks: Array, observed: Array) -> Array:
    return _height(observed, _fitted(tile, ranks))


def _height(observed: Array, fitted: Array) -> Array:
    """The log likelihood. Both are [component, ...]."""
    squares = ((seen - expected) ** 2 for seen, expected in zip(observed, fitted, strict=True))
    return -0.5 * sum(squares, jnp.zeros_like(observed[0]))


def _reflect(ranks: Array) -> Array:
    return 1 - jnp.abs(1 - jnp.abs(ranks))


def _modes(tile: Tile, kept: State) -> Array:
    """The highest point that Adam meets from the best draw of each part of a chain."""
    usable = len(kept.position) // MODE_STARTS * MODE_STARTS
    ranks, heights = (part[:usable].reshape(MODE_STARTS, -1, *part.shape[1:]) for part in kept)
    starts = jnp.take_along_axis(ranks, heights.argmax(1)[:, None, None], axis=1)[:, 0]
    optimiser = optax.adam(optax.exponential_decay(0.05, MODE_STEPS, 0.02))

    @partial(jax.grad, has_aux=True)
    def slope(ranks: Array) -> tuple[Array, Array]:
        height = _log_likelihood(tile, ranks, tile.observed) + at_ranks(tile.space, ranks)[1]
        return -height.sum(), height

    def climb(_: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        ranks, memory, best, highest = carry
        gradient, height = slope(ranks)
        update, memory = optimiser.update(gradient, memory)
        moved = optax.projections.projection_box(ranks + update, 0, 1)
        return moved, memory, jnp.where(height > highest, ranks, best), jnp.maximum(height, highest)

    def from_start(record: tuple[Array, Array], start: Array) -> tuple[Any, None]:
        return jax.lax.fori_loop(0, MODE_STEPS, climb, (start, optimiser.init(start), *record))[2:], None

    (best, _), _ = jax.lax.scan(from_start, (starts[0], jnp.full(starts.shape[-1], -jnp.inf)), starts)
    return at_ranks(tile.space, best)[0].T
