"""The posterior of a whole sample's conditions, by tempered sequential Monte Carlo."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax.mcmc import random_walk
from blackjax.smc import adaptive_tempered, base, resampling
from jax import Array
from jax.scipy.special import logsumexp

from jaxbass.inverse.space import Space, at_scores, pointwise, with_known
from jaxbass.runtime import as_key
from jaxbass.spline.marginal import cholesky, solve_lower

TARGET_ESS = 0.5
MOST_STAGES = 100
FINAL_STAGES = 2  # of moves alone, once the likelihood is at full strength
SHORTEST_STEP = 0.12


class Likelihood(NamedTuple):
    """An equal mixture of Student-t densities for a sample's summaries; every field is [draw, ...].

    `forward.predict(x)` gives the summaries' mean, and a factor c ≥ 1 on their covariance for the model's
    own uncertainty at x. The residual `observed − transform @ mean` has independent coordinates with
    variances 1 + share · (c − 1): the part that is not `share` is the sample's own noise.
    """

    forward: Any
    transform: Any  # [summary, summary]
    observed: Any  # [summary]
    share: Any  # [summary]
    log_scale: Any
    dof: Any


class Target(NamedTuple):
    likelihood: Likelihood
    space: Space
    key: Any


class Population(NamedTuple):
    draws: Any  # [draw, unknown]
    scores: Any  # [draw, unknown]: the same as the prior's normal scores
    misfit: Any  # about χ² on as many degrees of freedom as summaries, if the model explains the sample
    finished: Any


def log_likelihood(likelihood: Likelihood, x: Array) -> Array:
    """At conditions x [condition, point], up to a constant."""
    return logsumexp(jax.vmap(_one_draw, (0, None))(likelihood, x)[0], axis=0)


def _one_draw(draw: Likelihood, x: Array) -> tuple[Array, Array]:
    mean, inflation = draw.forward.predict(x.T)
    # Row by row, XLA makes one pass of this. Dividing by the largest variance keeps the product in range.
    distance, shrinkage, outputs = jnp.zeros_like(inflation), jnp.ones_like(inflation), len(draw.share)
    for observed, fitted, share in zip(draw.observed, draw.transform @ mean.T, draw.share, strict=True):
        variance = 1 + share * (inflation - 1)
        distance += (observed - fitted) ** 2 / variance
        shrinkage *= variance / inflation
    log_det = jnp.log(shrinkage + 1e-37) + outputs * jnp.log(inflation)
    return draw.log_scale - (log_det + (draw.dof + outputs) * jnp.log1p(distance / draw.dof)) / 2, distance


def _conditions(space: Space, white: Array) -> tuple[Array, Array]:
    """Scores and values, from the standard normals that the sampler moves on."""
    scores = space.mean[:, None] + space.root @ white
    return scores, at_scores(space, scores)


@pointwise
def _log_likelihood_at(target: Target, white: Array) -> Array:
    return log_likelihood(target.likelihood, with_known(target.space, _conditions(target.space, white)[1]))


def run_smc(size: int, target: Target, moves: Array) -> Population:
    """`size` equally weighted draws, from `moves` Metropolis steps at each temperature."""
    unknowns = len(target.space.mean)
    start_key, key = jax.random.split(as_key(target.key))

    def move(key: Array, state: random_walk.RWState, log_density: Any, centre: Array, root: Array) -> Any:
        return _crank_nicolson(key, state, log_density, centre, root, moves), None

    kernel = adaptive_tempered.build_kernel(
        lambda white: -0.5 * white @ white,
        lambda white: _log_likelihood_at(target, white),
        move,
        lambda white, _: random_walk.RWState(white, 0.0),
        resampling.systematic,
        TARGET_ESS,
    )

    def stage(carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        state, number, at_full_strength = carry
        centre = state.weights @ state.particles
        offsets = state.particles - centre
        covariance = (offsets.T * state.weights) @ offsets
        root = cholesky(covariance + jnp.diag(1e-4 * jnp.diag(covariance) + 1e-12))
        parameters = base.extend_params({"centre": centre, "root": root})
        following, _ = kernel(jax.random.fold_in(key, number), state, 1, parameters)
        return following, number + 1, at_full_strength + (state.tempering_param > 1 - 1e-6)

    start = adaptive_tempered.init(jax.random.normal(start_key, (size, unknowns)))
    state, _, at_full_strength = jax.lax.while_loop(
        lambda carry: (carry[1] < MOST_STAGES) & (carry[2] < FINAL_STAGES), stage, (start, 0, 0)
    )
    white = state.particles.T
    scores, values = _conditions(target.space, white)
    logs, distances = jax.vmap(_one_draw, (0, None))(target.likelihood, with_known(target.space, values))
    # In a linear Gaussian model this is exactly the least misfit, of data and prior together.
    misfit = jnp.mean(jnp.sum(jax.nn.softmax(logs, axis=0) * distances, 0) + jnp.sum(white**2, 0)) - unknowns
    return Population(values.T, scores.T, misfit, at_full_strength == FINAL_STAGES)


def _crank_nicolson(
    key: Array, state: random_walk.RWState, log_density: Any, centre: Array, root: Array, moves: Array
) -> random_walk.RWState:
    """Steps of random length that keep the population's normal fit; the longest are fresh draws from it.

    Such proposals are symmetric for the target's density relative to that fit.
    """

    def relative(standard: Array) -> Array:
        return log_density(centre + root @ standard) + 0.5 * standard @ standard

    def step(number: Array, state: random_walk.RWState) -> random_walk.RWState:
        def propose(key: Array, standard: Array) -> Array:
            noise = jax.random.normal(key, (len(standard) + 1,))
            # The first step has length 0: it only evaluates the density, which saves compiling it twice.
            length = jnp.where(number == 0, 0, jnp.clip(0.6 * jnp.exp(0.8 * noise[0]), SHORTEST_STEP, 1))
            return jnp.sqrt(1 - length**2) * standard + length * noise[1:]

        return random_walk.build_rmh()(jax.random.fold_in(key, number), state, relative, propose)[0]

    standard = solve_lower(root, jnp.eye(len(root))) @ (state.position - centre)
    end = jax.lax.fori_loop(0, moves + 1, step, random_walk.RWState(standard, jnp.float32(-1e30)))
    return random_walk.RWState(centre + root @ end.position, state.logdensity)
