"""One Metropolis chain for each particle. The chains of a tile share one draw of the surfaces."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.custom_batching import custom_vmap

from jaxbass.basics import mixing
from jaxbass.inverse.space import Space, at_ranks, with_known
from jaxbass.runtime import as_key
from jaxbass.spline.basis import Terms, basis, form_of

START_POOL = 256
FRESH_SHARE = 0.2  # of proposals, drawn from the prior so that chains cross between modes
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
    ess: Any
    modes: Any  # [particle, unknown], or None


class Keep(NamedTuple):
    draws: int
    modes: bool


class State(NamedTuple):
    """As blackjax's random walk has it."""

    position: Any
    logdensity: Any


class Walk(NamedTuple):
    """A tile's chains, particles last. They move on the prior's ranks, where the prior is uniform."""

    state: State
    number: Array
    uniform: Array  # the next step's: carried, because XLA would otherwise redraw them for each use


def run_tile(wanted: Keep, tile: Tile, warmup: Array, thin: Array) -> ParticleDraws:
    """`warmup` adapting steps, then a draw every `thin` steps."""
    unknowns, particles = len(tile.space.discrete), tile.observed.shape[1]
    start_key, key = jax.random.split(as_key(tile.key))

    def walk_at(state: State, number: Array) -> Walk:
        return Walk(
            state, number, jax.random.uniform(jax.random.fold_in(key, number), (2 + unknowns, particles))
        )

    def step(walk: Walk, reach: Array) -> tuple[Walk, Array]:
        fresh, steps = walk.uniform[0] < FRESH_SHARE, walk.uniform[2:]
        proposed = jnp.where(fresh, steps, _reflect(walk.state.position + reach * (2 * steps - 1)))
        move = jax.vmap(partial(_metropolis, tile), -1, -1)
        state, chance = move(walk.state, proposed, walk.uniform[1], tile.observed)
        return walk_at(state, walk.number + 1), jnp.where(fresh, 0, chance - TARGET_ACCEPTANCE)

    def adapt(number: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        walk, scale, mean, variance = carry
        walk, surplus = step(walk, _reach(scale, variance))
        rate, offset = 2 / (number + 20.0), walk.state.position - mean
        scale = jnp.minimum(scale * jnp.exp(surplus * 3 / jnp.sqrt(number + 10.0)), 10)
        return walk, scale, mean + rate * offset, variance + rate * (offset**2 - variance)

    state = _start(tile, start_key)
    start = (
        walk_at(state, jnp.array(0)),
        jnp.ones(particles),
        state.position,
        jnp.full_like(state.position, 1 / 12),
    )
    walk, scale, _, variance = jax.lax.fori_loop(0, warmup, adapt, start)
    reach = _reach(scale, variance)

    def keep(walk: Walk, _: None) -> tuple[Walk, Any]:
        walk = jax.lax.fori_loop(0, thin, lambda _, walk: step(walk, reach)[0], walk)
        return walk, walk.state

    _, kept = jax.lax.scan(keep, walk, length=wanted.draws)
    draws = jax.vmap(lambda ranks: at_ranks(tile.space, ranks)[0])(kept.position)
    halves = kept.position[: wanted.draws // 2 * 2].reshape(2, -1, unknowns * particles)
    rhat, ess = (measure(halves).reshape(unknowns, -1).T for measure in (mixing.rhat, mixing.ess))
    return ParticleDraws(draws.transpose(2, 0, 1), rhat, ess, _modes(tile, kept) if wanted.modes else None)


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
    pairs = zip(observed, _fitted(tile, ranks), strict=True)
    return -0.5 * sum(((seen - fitted) ** 2 for seen, fitted in pairs), jnp.zeros_like(observed[0]))


def _reach(scale: Array, variance: Array) -> Array:
    return jnp.minimum(scale * jnp.sqrt(variance + 1e-10), 1)


def _reflect(ranks: Array) -> Array:
    return 1 - jnp.abs(1 - jnp.abs(ranks))


def _start(tile: Tile, key: Array) -> State:
    """Each chain starts from one pool of prior points, weighted by its own likelihood."""
    pool_key, choice_key = jax.random.split(key)
    pool = jax.random.uniform(pool_key, (len(tile.space.discrete), START_POOL))
    fitted = _fitted(tile, pool)
    log_weights = tile.observed.T @ fitted - 0.5 * jnp.sum(fitted**2, axis=0)
    ranks = pool[:, jax.random.categorical(choice_key, log_weights)]
    return State(ranks, _log_likelihood(tile, ranks, tile.observed))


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
