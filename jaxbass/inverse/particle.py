"""One Metropolis chain for each particle. The chains of a tile share one draw of the surfaces."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from blackjax.diagnostics import effective_sample_size, potential_scale_reduction
from blackjax.mcmc import random_walk
from jax import Array

from jaxbass.inverse.space import Space, at_ranks, pointwise, with_known
from jaxbass.spline.basis import Terms, basis, form_of

START_POOL = 256
FRESH_SHARE = 0.2  # of proposals, drawn from the prior so that chains cross between modes
TARGET_ACCEPTANCE = 0.25
MODE_STARTS, MODE_STEPS = 4, 80


class Surfaces(NamedTuple):
    terms: Terms  # [term, factor]: those of all components
    coefficients: Any  # [component, term]

    def predict(self, x: Array) -> tuple[Array, Array]:
        """As `Forward.predict`."""
        return (self.coefficients @ basis(self.terms, x.T, form_of(self.terms))).T, jnp.ones(len(x), x.dtype)


class Tile(NamedTuple):
    """Observations and surfaces are whitened: the noise is N(0, I)."""

    surfaces: Surfaces
    observed: Any  # [component, particle], less the intercept
    space: Space
    key: Any


class Chains(NamedTuple):
    draws: Any  # [particle, draw, unknown]
    rhat: Any  # [particle, unknown]
    ess: Any
    modes: Any  # [particle, unknown], or None


class Plan(NamedTuple):
    draws: int
    modes: bool


def run_tile(plan: Plan, tile: Tile, warmup: Array, thin: Array) -> Chains:
    """`warmup` adapting steps, then a draw every `thin` steps. Chains move on the prior's ranks."""
    unknowns, particles = len(tile.space.discrete), tile.observed.shape[1]
    start_key, key = jax.random.split(jax.random.wrap_key_data(tile.key, impl="threefry2x32"))
    log_likelihood = pointwise(lambda tile, point: _log_likelihood(tile, *point))

    def move(key: Array, state: random_walk.RWState, proposed: Array, observed: Array) -> Any:
        return random_walk.build_rmh()(
            key, state, lambda ranks: log_likelihood(tile, (ranks, observed)), lambda *_: proposed
        )

    def step(number: Array, state: random_walk.RWState, reach: Array) -> tuple[Any, Array]:
        bits = jax.random.bits(jax.random.fold_in(key, number), (particles, unknowns + 3))
        uniform = (bits[:, 2:] >> 8) * jnp.float32(2**-24)
        fresh = uniform[:, 0] < FRESH_SHARE
        walked = _reflect(state.position + reach * (2 * uniform[:, 1:] - 1))
        proposed = jnp.where(fresh[:, None], uniform[:, 1:], walked)
        keys = jax.random.wrap_key_data(bits[:, :2], impl="threefry2x32")
        state, info = jax.vmap(move, (0, 0, 0, 1))(keys, state, proposed, tile.observed)
        return state, jnp.where(fresh, 0, info.acceptance_rate - TARGET_ACCEPTANCE)

    def adapt(number: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, scale, mean, variance = carry
        state, surplus = step(number, state, _reach(scale, variance))
        rate, offset = 2 / (number + 20.0), state.position - mean
        scale = jnp.minimum(scale * jnp.exp(surplus * 3 / jnp.sqrt(number + 10.0)), 10)
        return state, scale, mean + rate * offset, variance + rate * (offset**2 - variance)

    state = _start(tile, start_key)
    start = state, jnp.ones(particles), state.position, jnp.full_like(state.position, 1 / 12)
    state, scale, _, variance = jax.lax.fori_loop(0, warmup, adapt, start)
    reach = _reach(scale, variance)

    def keep(state: Any, first: Array) -> tuple[Any, Any]:
        state = jax.lax.fori_loop(
            first, first + thin, lambda number, state: step(number, state, reach)[0], state
        )
        return state, state

    _, kept = jax.lax.scan(keep, state, warmup + thin * jnp.arange(plan.draws))
    draws = jax.vmap(lambda ranks: at_ranks(tile.space, ranks.T)[0].T)(kept.position)
    halves = kept.position[: plan.draws // 2 * 2].reshape(2, -1, particles * unknowns)
    rhat, ess = (
        measure(halves).reshape(particles, unknowns)
        for measure in (potential_scale_reduction, effective_sample_size)
    )
    return Chains(draws.swapaxes(0, 1), rhat, ess, _modes(tile, kept) if plan.modes else None)


def _fitted(tile: Tile, ranks: Array) -> Array:
    return tile.surfaces.predict(with_known(tile.space, at_ranks(tile.space, ranks)[0]).T)[0].T


def _log_likelihood(tile: Tile, ranks: Array, observed: Array) -> Array:
    return -0.5 * sum((observed - _fitted(tile, ranks)) ** 2)


def _reach(scale: Array, variance: Array) -> Array:
    return jnp.minimum(scale[:, None] * jnp.sqrt(variance + 1e-10), 1)


def _reflect(ranks: Array) -> Array:
    return 1 - jnp.abs(1 - jnp.abs(ranks))


def _start(tile: Tile, key: Array) -> random_walk.RWState:
    """Each chain starts from one pool of prior points, weighted by its own likelihood."""
    pool_key, choice_key = jax.random.split(key)
    pool = jax.random.uniform(pool_key, (len(tile.space.discrete), START_POOL))
    fitted = _fitted(tile, pool)
    log_weights = tile.observed.T @ fitted - 0.5 * jnp.sum(fitted**2, axis=0)
    ranks = pool[:, jax.random.categorical(choice_key, log_weights)]
    return random_walk.RWState(ranks.T, _log_likelihood(tile, ranks, tile.observed))


def _modes(tile: Tile, kept: random_walk.RWState) -> Array:
    """The highest point that Adam meets from the best draw of each part of a chain."""
    usable = len(kept.position) // MODE_STARTS * MODE_STARTS
    ranks, heights = (part[:usable].reshape(MODE_STARTS, -1, *part.shape[1:]) for part in kept)
    starts = jnp.take_along_axis(ranks, heights.argmax(1)[:, None, :, None], axis=1)[:, 0].mT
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
