"""The posterior of a whole sample's conditions, by tempered sequential Monte Carlo.

Walkers move on standard normals, which the prior maps to conditions. They form populations that are each
resampled by themselves, so that their disagreement shows poor mixing. All share the temperature and the
proposal. Walkers run along the last axes, as the processor's vector lanes do.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp

from jaxbass.basics.compiling import once
from jaxbass.inverse.space import Space, at_scores, with_known
from jaxbass.runtime import as_key
from jaxbass.spline.marginal import cholesky, inverse_root

POPULATIONS = 4
TARGET_ESS = 0.5
MOST_STAGES = 100
KEPT_STAGES = 4  # at the likelihood's full strength; the walkers after each are kept as draws
# Steps have log-normal lengths. Nearly half are fresh draws, and the shortest suit a thin, curved posterior.
USUAL_STEP, STEP_SPREAD, SHORTEST_STEP = 0.9, 0.8, 0.12
# A stage's rise in temperature is chosen among these shares of what is left. Each is 0.7 of the next.
RISES = tuple(0.7**power for power in range(48))


class Likelihood(Protocol):
    """The density of what was observed. It is a NamedTuple of arrays, so that JAX can batch it."""

    def at(self, x: Array) -> tuple[Array, Array]:
        """At conditions x [condition, point]: the log density, and the squared standardised residual."""


class Target(NamedTuple):
    likelihood: Likelihood
    space: Space
    key: Any


class Populations(NamedTuple):
    draws: Any  # [population, draw, unknown]
    scores: Any  # the same as the prior's normal scores
    misfit: Any  # about χ² on as many degrees of freedom as summaries, if the model explains the sample
    log_evidence: Any  # [population]: the log of the likelihood's mean under the prior
    finished: Any


class _Walkers(NamedTuple):
    white: Any  # [unknown, walker], population after population
    log_likelihood: Any  # [walker]
    distance: Any  # [walker]


class _Progress(NamedTuple):
    walkers: _Walkers
    kept: _Walkers  # [the latest stages, ...]
    temperature: Any
    log_evidence: Any
    stage: Any
    at_full_strength: Any


def run_smc(size: int, target: Target, moves: Array, enough: Array) -> Populations:
    """Equally weighted draws from `size` walkers a population.

    A stage makes up to `moves` Metropolis steps. It ends sooner once the walkers' correlation with where they
    began it is down to `enough`.
    """
    unknowns, count = len(target.space.mean), POPULATIONS * size
    start_key, key = jax.random.split(as_key(target.key))

    def stage(now: _Progress) -> _Progress:
        resampling_key, moving_key = once(jax.random.split(jax.random.fold_in(key, now.stage)))
        # The first stage only scores the prior's draws, by steps of length 0. The likelihood is then
        # compiled once.
        begun = now.stage > 0
        temperature = begun * _next_temperature(now.walkers.log_likelihood, now.temperature)
        log_weights = ((temperature - now.temperature) * now.walkers.log_likelihood).reshape(POPULATIONS, -1)
        walkers = _resampled(resampling_key, now.walkers, log_weights)
        walkers = _moved(moving_key, walkers, target, temperature, jnp.where(begun, moves, 1), enough, begun)
        return _Progress(
            walkers,
            jax.tree.map(lambda kept, new: kept.at[now.stage % KEPT_STAGES].set(new), now.kept, walkers),
            temperature,
            now.log_evidence + logsumexp(log_weights, 1) - jnp.log(size),
            now.stage + 1,
            now.at_full_strength + (temperature == 1),
        )

    first = _Walkers(jax.random.normal(start_key, (unknowns, count)), jnp.zeros(count), jnp.zeros(count))
    kept = jax.tree.map(lambda field: jnp.zeros((KEPT_STAGES, *field.shape)), first)
    end = jax.lax.while_loop(
        lambda now: (now.stage < MOST_STAGES) & (now.at_full_strength < KEPT_STAGES),
        stage,
        _Progress(first, kept, 0.0, jnp.zeros(POPULATIONS), 0, 0),
    )
    white = end.kept.white.transpose(1, 2, 0).reshape(unknowns, -1)
    scores, values = (each.T.reshape(POPULATIONS, -1, unknowns) for each in _conditions(target.space, white))
    # In a linear Gaussian model this is exactly the least misfit, of data and prior together.
    misfit = end.kept.distance.mean() + unknowns * (jnp.mean(white**2) - 1)
    return Populations(values, scores, misfit, end.log_evidence, end.at_full_strength == KEPT_STAGES)


def _conditions(space: Space, white: Array) -> tuple[Array, Array]:
    """Scores and values, from the standard normals that the walkers move on."""
    scores = space.mean[:, None] + space.root @ white
    return scores, at_scores(space, scores)


def _next_temperature(log_likelihood: Array, temperature: Array) -> Array:
    """The highest that leaves the walkers' weights an effective sample of `TARGET_ESS`."""
    # Importing blackjax starts JAX's backends, which must wait until a device has been chosen.
    from blackjax.smc.ess import ess

    shares = jnp.array(RISES)
    sizes = jax.vmap(ess)(shares[:, None] * (1 - temperature) * log_likelihood)
    share = jnp.max(jnp.where(sizes >= TARGET_ESS * len(log_likelihood), shares, RISES[-1]))
    return jnp.where(share == 1, 1, temperature + share * (1 - temperature))


def _resampled(key: Array, walkers: _Walkers, log_weights: Array) -> _Walkers:
    """Each population by itself, from `log_weights` [population, walker]."""
    from blackjax.smc.resampling import systematic

    size = log_weights.shape[1]
    keys, weights = once((jax.random.split(key, POPULATIONS), jax.nn.softmax(log_weights)))
    chosen = jax.vmap(lambda *both: systematic(*both, size))(keys, weights)
    places = (chosen + size * jnp.arange(POPULATIONS)[:, None]).ravel()
    return jax.tree.map(lambda field: field.take(places, axis=-1, mode="clip"), walkers)


def _moved(
    key: Array,
    walkers: _Walkers,
    target: Target,
    temperature: Array,
    moves: Array,
    enough: Array,
    begun: Array,
) -> _Walkers:
    """Crank–Nicolson steps of random length, which keep the walkers' normal fit. The longest are fresh
    draws from it. Such proposals are symmetric for the target's density relative to that fit."""
    centre = walkers.white.mean(1, keepdims=True)
    covariance = (walkers.white - centre) @ (walkers.white - centre).T / walkers.white.shape[1]
    covariance += jnp.diag(1e-4 * jnp.diag(covariance) + 1e-12)
    root = cholesky(covariance)

    def relative(walkers: _Walkers, standard: Array) -> Array:
        return temperature * walkers.log_likelihood + jnp.sum(standard**2 - walkers.white**2, 0) / 2

    def step(carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        state, memory, number = carry
        noise = once(jax.random.normal(jax.random.fold_in(key, number), (len(root) + 3, len(memory))))
        length = begun * jnp.clip(USUAL_STEP * jnp.exp(STEP_SPREAD * noise[0]), SHORTEST_STEP, 1)
        retained = jnp.sqrt(1 - length**2)
        standard = retained * state[1] + length * noise[3:]
        white = centre + root @ standard
        x = with_known(target.space, _conditions(target.space, white)[1])
        log_likelihood, distance = once(target.likelihood.at(x))
        proposed = (
            _Walkers(white, jnp.where(log_likelihood > -1e30, log_likelihood, -1e30), distance),
            standard,
        )
        # Half the sum of two squared normals is distributed as −log of a uniform.
        fall = relative(*state) - relative(*proposed)
        accepted = once(~begun | (fall < (noise[1] ** 2 + noise[2] ** 2) / 2))
        state = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), proposed, state)
        return state, memory * jnp.where(accepted, retained, 1), number + 1

    state = walkers, inverse_root(covariance) @ (walkers.white - centre)
    start = state, jnp.ones_like(walkers.distance), jnp.array(0)
    return jax.lax.while_loop(lambda now: (now[2] < moves) & (now[1].mean() > enough), step, start)[0][0]
