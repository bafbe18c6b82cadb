"""One chain as compiled code: replicas on a ladder of temperatures, warm-up, and the draws that it keeps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.basics.compiling import map_leading, once
from jaxbass.runtime import as_key
from jaxbass.spline import kernel, marginal
from jaxbass.spline.basis import Form, Terms
from jaxbass.spline.kernel import Position, State
from jaxbass.spline.marginal import Data
from jaxbass.spline.prior import Prior
from jaxbass.spline.proposals import usage

AIM_LEARNING_RATE = 0.05
# A gamma proposal is refused under 3 times in 100, so all of six are under once in a billion.
GAMMA_TRIES = 6
NORMALS_A_CHI_SQUARE = 3 * GAMMA_TRIES + 2


class Chain(NamedTuple):
    data: Data
    prior: Prior
    key: Any
    temperatures: Any  # [rung]: the likelihood's powers; draws are kept from the first
    position: Position  # [replica, ...]
    rung: Any  # [replica]


class Draws(NamedTuple):
    """Every field is [draw, ...]. An inactive slot has all-zero terms and coefficients."""

    terms: Terms  # [slot, factor]
    active: Any  # [slot]
    log_g: Any
    intercept: Any  # [output]
    coefficients: Any  # [slot, output]
    noise: Any  # [output, output]: covariance of an observation of unit weight


class Tally(NamedTuple):
    accepted: Any  # moves at the first temperature
    swaps: Any  # [rung]: exchanges with the next rung
    full: Any


def advance(
    form: Form, chain: Chain, stops: Array, count: Array, warmup: Array
) -> tuple[Position, Array, Draws, Tally]:
    """Run from block `stops[0]`, keeping a draw at each of the next `count` stops.

    Keys come from the block's number, so that no draw depends on how a run is cut into calls.
    """
    data, prior = chain.data, chain.prior
    key = as_key(chain.key)
    replicas = len(chain.rung)

    def run_block(block: Array, carry: tuple[State, Array, Tally]) -> tuple[State, Array, Tally]:
        states, rung, tally = carry

        def move(replica: tuple[Array, State, Array]) -> tuple[State, kernel.Info]:
            stream, state, temperature = replica
            state, info = kernel.step(jax.random.fold_in(key, stream), state, data, prior, form, temperature)
            return state._replace(position=_adapt(state.position, block < warmup)), info

        streams = block * (replicas + 2) + jnp.arange(replicas + 1)
        states, info = map_leading(move, (streams[:-1], states, chain.temperatures[rung]))
        tally = Tally(
            tally.accepted + info.accepted[jnp.argmin(rung)], tally.swaps, tally.full | info.full.any()
        )
        if replicas > 1:
            rung, swapped = _swap(jax.random.fold_in(key, streams[-1]), block, rung, info, chain.temperatures)
            tally = tally._replace(swaps=tally.swaps + swapped)
        return states, rung, tally

    def run_to_stop(i: Array, both: tuple[Any, Draws]) -> tuple[Any, Draws]:
        carry, draws = both
        states, rung, _ = carry = jax.lax.fori_loop(stops[i], stops[i + 1], run_block, carry)
        position, gram = jax.tree.map(lambda leaf: leaf[jnp.argmin(rung)], (states.position, states.gram))
        draw = _draw(jax.random.fold_in(key, stops[i + 1] * (replicas + 2) - 1), position, gram, data, prior)
        return carry, jax.tree.map(lambda kept, new: kept.at[i].set(new), draws, draw)

    states = map_leading(lambda position: kernel.init(position, data, form), chain.position)
    tally = Tally(jnp.array(0), jnp.zeros(replicas, int), jnp.array(False))
    start = (states, chain.rung, tally), _blank(chain, len(stops) - 1)
    (states, rung, tally), draws = jax.lax.fori_loop(0, count, run_to_stop, start)
    return states.position, rung, draws, tally


def _adapt(position: Position, warming: Array) -> Position:
    aim = position.aim
    learned = aim + AIM_LEARNING_RATE * (usage(position.terms, position.active, aim[:-1] > 0) - aim)
    return position._replace(aim=jnp.where(warming, learned, aim))


def _swap(
    key: Array, block: Array, rung: Array, info: kernel.Info, temperatures: Array
) -> tuple[Array, Array]:
    """Neighbouring rungs offer to exchange replicas, even and odd pairs by turns."""
    ladder = jnp.arange(len(rung))
    partner = jnp.clip(ladder + 1 - 2 * ((ladder + block) % 2), 0, len(rung) - 1)
    log_likelihood = jnp.zeros(len(rung)).at[rung].set(info.log_likelihood)
    log_ratio = (temperatures - temperatures[partner]) * (log_likelihood[partner] - log_likelihood)
    swaps = jnp.log(jax.random.uniform(key, rung.shape))[jnp.minimum(ladder, partner)] < log_ratio
    return jnp.where(swaps, partner, ladder)[rung], swaps & (partner > ladder)


def _draw(key: Array, position: Position, gram: Array, data: Data, prior: Prior) -> Draws:
    terms, active, log_g, _ = position
    given = marginal.conditional(gram, active, log_g, data, prior)
    outputs = len(data.y)
    normal, for_chi = (
        once(jax.random.normal(own, (rows, outputs)))
        for own, rows in zip(
            jax.random.split(key), (outputs + 1 + len(active), NORMALS_A_CHI_SQUARE), strict=True
        )
    )
    # Bartlett's decomposition: noise_rootᵀ noise_root is a draw of Σ.
    real = marginal.real_outputs(gram, data)
    chi = jnp.sqrt(chi_square(for_chi, given.dof - real * jnp.arange(outputs)))
    bartlett = jnp.tril(normal[:outputs], -1) * real[:, None] + jnp.diag(chi)
    noise_root = marginal.solve_lower(bartlett, marginal.cholesky(given.scatter).T)
    coefficients = given.mean + given.root.T @ normal[outputs + 1 :] @ noise_root
    level = given.output_means + normal[outputs] @ noise_root / jnp.sqrt(given.total_weight)
    return Draws(
        terms=jax.tree.map(lambda field: field * active[:, None], terms),
        active=active,
        log_g=log_g,
        intercept=level - given.term_means @ coefficients,
        coefficients=coefficients,
        noise=noise_root.T @ noise_root,
    )


def chi_square(normal: Array, dof: Array) -> Array:
    """A draw for each `dof`, from standard normals [NORMALS_A_CHI_SQUARE, ...] (Marsaglia and Tsang 2000).

    JAX's own sampler is a nest of loops, which is slow both to compile and to run.
    """
    tries, first, second = jnp.split(normal, [GAMMA_TRIES, 2 * GAMMA_TRIES + 1])
    exponential = (first**2 + second**2) / 2
    # The proposals are for a gamma of shape dof / 2 + 1. The last exponential lowers that shape by 1.
    centre = dof / 2 + 2 / 3
    cubes = jnp.maximum(1 + tries / jnp.sqrt(9 * centre), 1e-9) ** 3
    accepted = -exponential[:-1] < tries**2 / 2 + centre * (1 - cubes + jnp.log(cubes))
    chosen = jnp.ones_like(centre)
    for cube, passes in zip(cubes, accepted, strict=True):
        chosen = jnp.where(passes, cube, chosen)
    return 2 * centre * chosen * jnp.exp(-2 * exponential[-1] / dof)


def _blank(chain: Chain, draws: int) -> Draws:
    terms, active, log_g, _ = jax.tree.map(
        lambda leaf: jnp.zeros((draws, *leaf.shape[1:]), leaf.dtype), chain.position
    )
    outputs = len(chain.data.y)
    shapes = (draws, outputs), (*active.shape, outputs), (draws, outputs, outputs)
    return Draws(terms, active, log_g, *map(jnp.zeros, shapes))
