"""The reversible-jump kernel: `init`, and a pure `step` that makes a block of proposals."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbass.basics.compiling import once
from jaxbass.spline import marginal
from jaxbass.spline.basis import Form, Terms
from jaxbass.spline.gram import candidate_columns, gram_of
from jaxbass.spline.marginal import Data
from jaxbass.spline.prior import Prior, log_g_prior
from jaxbass.spline.proposals import UNIFORMS_A_STEP, log_weight, nth_true, propose, running_total
from jaxbass.spline.sweep import Scoring, Sweep, run_block, swept

BLOCK = 32
# A column whose spread is this small a share of its size is the constant, but for rounding.
LEAST_SPREAD = 1e-10


class Position(NamedTuple):
    """All that a chain must keep to go on. Slots are capacity, not prior: empty ones change no draw."""

    terms: Terms  # [slot, factor]
    active: Any  # [slot]
    log_g: Any
    aim: Any  # [input + 1]: see `proposals.usage`


class State(NamedTuple):
    position: Position
    gram: Array


class Info(NamedTuple):
    log_likelihood: Array
    accepted: Array
    full: Array  # the terms outgrew the slots: the new state is void, and the step must be redone with more


def init(position: Position, data: Data, form: Form) -> State:
    return State(position, gram_of(position.terms, data, form))


def step(
    key: Array, state: State, data: Data, prior: Prior, form: Form, temperature: Array
) -> tuple[State, Info]:
    """One update of g and BLOCK proposals, which leave prior × likelihood^temperature invariant."""
    terms, active, log_g, aim = state.position
    (slots, factors), outputs = terms.input.shape, len(data.y)
    width = UNIFORMS_A_STEP + 2 * factors
    # The slots' numbers come last, so that more slots leave all other numbers as they were.
    uniform = once(jax.random.uniform(key, (2 + BLOCK * width + slots,)))
    steps = uniform[2:-slots].reshape(BLOCK, width)
    block = once(propose(steps, uniform[-slots:], terms, active, aim, prior, form.squares))

    pool = jax.tree.map(lambda a, b: jnp.concatenate([a, b]), terms, block.candidates)
    weight = log_weight(pool, aim, prior)
    could_enter = block.adds & (block.log_uniform < jnp.inf) & (weight[slots:] > -jnp.inf)
    needed = jnp.append(active, could_enter)
    columns, supported = candidate_columns(pool, needed, BLOCK, prior.min_support, data, form)
    gram = _with_candidates(state.gram, columns, slots)
    inner = marginal.centred(gram)
    root, projected = marginal.project(inner, active)
    explained = projected[:, -outputs:].T @ projected[:, -outputs:]
    dof, real = marginal.degrees_of_freedom(data, prior), marginal.real_outputs(gram, data).sum()

    def given_g(log_g: Array) -> tuple[Array, Array, Array]:
        scatter = marginal.residual_scatter(inner[-outputs:, -outputs:], explained, log_g, data, prior)
        return log_g, scatter, marginal.log_marginal(scatter, active.sum() * real, log_g, dof)

    reach = 4 / jnp.sqrt(prior.g_shape + temperature * active.sum() * real / 2)
    now, proposed = given_g(log_g), given_g(log_g + reach * (2 * uniform[0] - 1))
    log_ratio = (
        temperature * (proposed[2] - now[2]) + log_g_prior(proposed[0], prior) - log_g_prior(log_g, prior)
    )
    log_g, scatter, log_likelihood = (
        jnp.where(jnp.log(uniform[1]) < log_ratio, a, b) for a, b in zip(proposed, now, strict=True)
    )

    squares = jnp.diag(inner)[:-outputs]
    allowed = jnp.append(active, could_enter & supported)
    allowed &= squares > LEAST_SPREAD * jnp.diag(gram)[: len(squares)]
    scoring = Scoring(jnp.where(allowed, weight, -jnp.inf), squares, log_g, dof, real, temperature)
    whitener = marginal.inverse_root(scatter)
    start = Sweep(
        matrix=swept(inner, root, projected, outputs),
        precision=whitener.T @ whitener,
        active=jnp.append(active, jnp.zeros(BLOCK, bool)),
        log_likelihood=log_likelihood,
        step=jnp.array(0),
        accepted=jnp.array(0),
    )
    end = run_block(start, block, scoring, prior)

    stays, born = end.active[:slots], end.active[slots:]
    home = jnp.where(born, nth_true(~stays, running_total(born) - 1), slots)
    home = jnp.where(home < slots, home, len(gram))
    source = jnp.append(jnp.arange(slots), jnp.arange(slots + BLOCK, len(gram)))
    source = source.at[home].set(slots + jnp.arange(BLOCK), mode="drop")
    terms, active = jax.tree.map(lambda field: field[source[:slots]], (pool, end.active))
    state = State(Position(terms, active, log_g, aim), gram[source][:, source])
    return state, Info(end.log_likelihood, end.accepted, end.active.sum() > slots)


def _with_candidates(gram: Array, columns: Array, slots: int) -> Array:
    """The Gram matrix of [terms, candidates, outputs, constant]."""
    cross = jnp.vstack([columns[:slots], columns[slots + BLOCK :]]).T
    rows = jnp.vstack([gram[:slots], cross, gram[slots:]])
    return jnp.hstack([rows[:, :slots], columns, rows[:, slots:]])
