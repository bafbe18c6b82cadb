"""The variance of a spline, split exactly among its sets of inputs, which vary independently.

A term is a product of factors, each its mean plus a deviation. Multiplied out, it has one piece for each
subset of its factors, and that piece belongs to the ANOVA component of those factors' inputs. Two pieces
covary only if they have the same inputs, and then by a product of one-dimensional integrals.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.sparse import csr_array

from jaxbass import runtime
from jaxbass.spline.basis import Form, Terms, basis, is_line, raised
from jaxbass.spline.predict import Splines


class Measure(NamedTuple):
    """An input takes its `nodes` by their `weights` or, with none, is uniform from `low` to `high`."""

    low: Any  # [input]
    high: Any
    nodes: Any  # [input, node]
    weights: Any


def variances(
    splines: Splines,
    form: Form,
    measure: Measure,
    loadings: np.ndarray,
    combine: Callable[[list[frozenset[int]]], list[list[int]]],
    summed: bool,
) -> np.ndarray:
    """Variances [draw, index, output] of latent outputs @ loadings, or their sum as a single output.

    `combine` is given the sets of inputs that occur, and lists for each index the places of those it adds up.
    """
    terms, coefficients = splines.merged()
    sets, owner = _input_sets(terms)
    members = combine(sets)
    places, starts = np.array(list(chain(*members)), int), np.cumsum([0, *map(len, members)])
    indices = csr_array((np.ones(len(places)), places, starts), shape=(len(members), len(sets))).tocsc()
    if summed:
        loadings = np.linalg.qr(loadings.T).R.T  # no more columns than rows, with the same sum

    def one_draw(draw: int) -> np.ndarray:
        own = terms.take(draw)
        covariances = np.asarray(_covariances(form, own, coefficients[draw], measure))
        pieces = (covariances @ loadings) * (coefficients[draw] @ loadings)
        pieces = pieces.sum(-1, keepdims=True) if summed else pieces
        return indices[:, owner[draw].T.ravel()] @ pieces.reshape(-1, pieces.shape[-1])

    return np.maximum(0, runtime.in_threads(one_draw, range(len(coefficients))))


def given(splines: Splines, means: np.ndarray, kept: np.ndarray) -> Splines:
    """E[f | the inputs that `kept` marks], which is again a spline, from the `factor_means` of its terms."""
    own = (splines.terms.sign != 0) & kept[splines.terms.input]
    coefficients = splines.coefficients * np.where(own, 1, means).prod(-1)[..., None]
    constant = ~own.any(-1, keepdims=True)
    terms = jax.tree.map(lambda field: field * own, splines.terms)
    return Splines(terms, splines.intercept + np.sum(coefficients * constant, -2), coefficients * ~constant)


def factor_means(splines: Splines, form: Form, measure: Measure) -> np.ndarray:
    """[draw, part, slot, factor]"""
    each = [jax.tree.map(np.ravel, splines.take(draw).terms) for draw in range(len(splines.intercept))]
    return np.reshape([_means(form, factors, measure) for factors in each], splines.terms.input.shape)


def _input_sets(terms: Terms) -> tuple[list[frozenset[int]], np.ndarray]:
    """The sets that occur, and each piece's place [draw, term, subset] among them. Set 0 has no variance."""
    factors = terms.input.shape[-1]
    inputs = np.where(terms.sign != 0, terms.input, -1).reshape(-1, factors)
    layouts, layout = np.unique(inputs, axis=0, return_inverse=True)
    places: dict[frozenset[int], int] = {frozenset(): 0}

    def place(row: list[int], subset: int) -> int:
        chosen = frozenset(row[k] for k in range(factors) if subset >> k & 1)
        return 0 if -1 in chosen else places.setdefault(chosen, len(places))

    table = np.array([[place(row, subset) for subset in range(1, 2**factors)] for row in layouts.tolist()])
    return list(places), table[layout.reshape(terms.input.shape[:-1])]


@partial(jax.jit, static_argnums=0)
def _covariances(form: Form, terms: Terms, coefficients: Array, measure: Measure) -> Array:
    """The covariance [subset, term, latent] of each piece with each latent output."""
    factors = [jax.tree.map(lambda field, k=k: field[:, k], terms) for k in range(terms.input.shape[1])]
    means = [_means(form, factor, measure) for factor in factors]
    # [k][j], each [term, term]: factor k of the first term has the same input as factor j of the second.
    same = [
        [(a.input[:, None] == b.input) & (a.sign[:, None] * b.sign != 0) for b in factors] for a in factors
    ]

    def covariance(k: int) -> Array:
        partner = Terms(*(jnp.select(same[k], list(field.T)) for field in terms))
        mine = jax.tree.map(lambda field: field[:, None], factors[k])
        product = _uniform_product(form, mine, partner, measure)
        if measure.nodes.shape[1]:
            weighted = _at_nodes(form, factors[k], measure) * measure.weights[factors[k].input]
            sums = jnp.select(same[k], [weighted @ _at_nodes(form, b, measure).T for b in factors])
            product = jnp.where(measure.weights.any(1)[mine.input], sums, product)
        return jnp.where(partner.sign != 0, product - means[k][:, None] * jnp.select(same[k], means), 0)

    shared = [covariance(k) for k in range(len(factors))]
    taken_by = [sum(row[j] * 2**k for k, row in enumerate(same)) for j in range(len(factors))]

    def of_subset(subset: Array) -> Array:
        product = jnp.ones(())
        for k, mean in enumerate(means):
            product *= jnp.where(subset >> k & 1, shared[k], mean[:, None])
            product *= jnp.where(subset & taken_by[k], 1, mean)
        return product @ coefficients

    return jax.lax.map(of_subset, jnp.arange(1, 2 ** len(factors)))


@partial(jax.jit, static_argnums=0)
def _means(form: Form, factors: Terms, measure: Measure) -> Array:
    uniform = _uniform_product(form, factors, jax.tree.map(jnp.zeros_like, factors), measure)
    weights = measure.weights[factors.input]
    return jnp.where(weights.any(-1), jnp.sum(weights * _at_nodes(form, factors, measure), -1), uniform)


def _at_nodes(form: Form, factors: Terms, measure: Measure) -> Array:
    return basis(jax.tree.map(lambda field: field[:, None], factors), measure.nodes, form)


def _uniform_product(form: Form, first: Terms, second: Terms, measure: Measure) -> Array:
    """E[first · second] for numeric factors of one uniform input.

    Where both are non-zero that is a polynomial, which a few Gauss–Legendre nodes integrate exactly.
    """
    low, high = start, end = measure.low[first.input], measure.high[first.input]
    for factor in (first, second):
        hinged = ~is_line(factor, form)
        start = jnp.where(hinged & (factor.sign > 0), jnp.maximum(start, factor.knot), start)
        end = jnp.where(hinged & (factor.sign < 0), jnp.minimum(end, factor.knot), end)
    half = jnp.maximum(0, end - start) / 2

    def value(factor: Terms, x: Array) -> Array:
        reach = (factor.sign > 0) - factor.knot
        return raised(jnp.where(factor.sign != 0, (x - factor.knot) / reach, 1), factor.sign, form)

    total = jnp.zeros(())
    for node, weight in zip(
        *np.polynomial.legendre.leggauss(form.degree * (1 + form.squares) + 1), strict=True
    ):
        x = start + half * (1 + node)
        total += weight * value(first, x) * value(second, x)
    return total * half / (high - low)
