"""The posterior of a whole sample's conditions, by tempered sequential Monte Carlo."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.inverse.space import Space, at_scores, pointwise, with_known
from jaxbass.runtime import as_key
from jaxbass.spline.marginal import cholesky, solve_lower

TARGET_ESS = 0.5
MOST_STAGES = 100
FINAL_STAGES = 2  # of moves alone, once the likelihood is at full strength
SHORTEST_STEP = 0.12


class Likelihood(Protocol):
    """The density of what was observed. It is a NamedTuple of arrays, so that JAX can batch it."""

    def at(self, x: Array) -> tuple[Array, Array]:
        """At conditions x [condition, point]: the log density, and the squared standardised residual."""


class Target(NamedTuple):
    likelihood: Likelihood
    space: Space
    key: Any


class Population(NamedTuple):
    draws: Any  # [draw, unknown]
    scores: Any  # [draw, unknown]: the same as the prior's normal scores
    misfit: Any  # about χ² on as many degrees of freedom as summaries, if the model explains the sample
    log_evidence: Any  # the log of the likelihood's mean under the prior
    finished: Any


def _conditions(space: Space, white: Array) -> tuple[Array, Array]:
    """Scores and values, from the standard normals that the sampler moves on."""
    scores = space.mean[:, None] + space.root @ white
    return scores, at_scores(space, scores)


@pointwise
def _log_likelihood_at(target: Target, white: Array) -> Array:
    return target.likelihood.at(with_known(target.space, _conditions(target.space, white)[1]))[0]


def run_smc(size: int, target: Target, moves: Array) -> Population:
    """`size` equally weighted draws, from `moves` Metropolis steps at each temperature."""
    # Importing blackjax starts JAX's backends, which must wait until a device has been chosen.
    from blackjax.mcmc import random_walk
    from blackjax.smc import adaptive_tempered, base, resampling

    unknowns = len(target.space.mean)
    start_key, key = jax.random.split(as_key(target.key))

    def move(key: Array, state: Any, log_density: Any, centre: Array, root: Array) -> Any:
        return _crank_nicolson(key, state, log_density, centre, root, moves), None

    kernel = adaptive_tempered.build_kernel(
        lambda white: -0.5 * white @ white,
        lambda white: _log_likelihood_at(target, white),
        move,
        lambda white, _: random_walk.RWState(white, 0.0),
        resampling.systematic,
        TARGET_ESS,
    )

    def stage(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, number, at_full_strength, log_evidence = carry
        centre = state.weights @ state.particles
        offsets = state.particles - centre
        covariance = (offsets.T * state.weights) @ offsets
        root = cholesky(covariance + jnp.diag(1e-4 * jnp.diag(covariance) + 1e-12))
        parameters = base.extend_params({"centre": centre, "root": root})
        following, info = kernel(jax.random.fold_in(key, number), state, 1, parameters)
        at_full_strength += state.tempering_param > 1 - 1e-6
        return following, number + 1, at_full_strength, log_evidence + info.log_likelihood_increment

    start = adaptive_tempered.init(jax.random.normal(start_key, (size, unknowns)))
    state, _, at_full_strength, log_evidence = jax.lax.while_loop(
        lambda carry: (carry[1] < MOST_STAGES) & (carry[2] < FINAL_STAGES), stage, (start, 0, 0, 0.0)
    )
    white = state.particles.T
    scores, values = _conditions(target.space, white)
    _, distances = target.likelihood.at(with_known(target.space, values))
    # In a linear Gaussian model this is exactly the least misfit, of data and prior together.
    misfit = jnp.mean(distances + jnp.sum(white**2, 0)) - unknowns
    return Population(values.T, scores.T, misfit, log_evidence, at_full_strength == FINAL_STAGES)


def _crank_nicolson(
    key: Array, state: Any, log_density: Any, centre: Array, root: Array, moves: Array
) -> Any:
    """Steps of random length that keep the population's normal fit; the longest are fresh draws from it.

    Such proposals are symmetric for the target's density relative to that fit.
    """
    from blackjax.mcmc import random_walk

    def relative(standard: Array) -> Array:
        return log_density(centre + root @ standard) + 0.5 * standard @ standard

    def step(number: Array, state: Any) -> Any:
        def propose(key: Array, standard: Array) -> Array:
            noise = jax.random.normal(key, (len(standard) + 1,))
            # The first step has length 0: it only evaluates the density, which saves compiling it twice.
            length = jnp.where(number == 0, 0, jnp.clip(0.6 * jnp.exp(0.8 * noise[0]), SHORTEST_STEP, 1))
            return jnp.sqrt(1 - length**2) * standard + length * noise[1:]

        return random_walk.build_rmh()(jax.random.fold_in(key, number), state, relative, propose)[0]

    standard = solve_lower(root, jnp.eye(len(root))) @ (state.position - centre)
    end = jax.lax.fori_loop(0, moves + 1, step, random_walk.RWState(standard, jnp.float32(-1e30)))
    return random_walk.RWState(centre + root @ end.position, state.logdensity)
