"""Terms, and the one evaluator of the basis functions that they stand for."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Terms(NamedTuple):
    """Products of factors; every field is [..., factor]. All zeros is the constant 1.

    A numeric factor is (max(0, ±(x − knot)) / reach)^(degree · |sign|), where reach makes it 1 at the end of
    [0, 1]. One whose knot is at the edge spans the whole range, and at power 1 stays linear beyond it.
    A categorical factor is 1 where bit x of `subset` is set.
    """

    input: Any
    sign: Any  # ±1, or ±2 for a factor that is squared; 0 marks an unused factor
    knot: Any
    subset: Any  # 0 for a numeric factor

    def take(self, index: Any) -> "Terms":
        return jax.tree.map(lambda field: field[index], self)


class Form(NamedTuple):
    """What the evaluator must know when it is compiled."""

    degree: int = 1
    categorical: bool = False
    squares: bool = False  # whether any factor may be squared


def form_of(terms: Terms) -> Form:
    """For terms of degree 1, which drop their `subset` where no factor is categorical."""
    return Form(categorical=terms.subset is not None)


def is_edge(terms: Terms) -> Array:
    return terms.knot == (terms.sign < 0)


def is_line(terms: Terms, form: Form) -> Array:
    """Whether each factor has no hinge, even beyond the edge."""
    straight = is_edge(terms) & (form.degree == 1)
    return straight & (abs(terms.sign) < 2) if form.squares else straight


def raised(hinge: Array, sign: Array, form: Form) -> Array:
    """A factor, from its value at power 1."""
    return (jnp.where(abs(sign) > 1, hinge * hinge, hinge) if form.squares else hinge) ** form.degree


def pick(rows: Array, index: Any) -> Array:
    """`rows[index]` without the checks on the index, which would keep XLA from vectorising."""
    return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def basis(terms: Terms, x: Array, form: Form) -> Array:
    """Each term at each point: [..., point] from x as [input, point], in x's precision."""
    reach = jnp.where(terms.sign > 0, 1 - terms.knot, terms.knot)
    slope = jnp.sign(terms.sign) / jnp.maximum(reach, 1e-12)
    offset = jnp.where(terms.sign == 0, 1, -slope * terms.knot)
    floor = jnp.where(is_line(terms, form), -jnp.inf, 0)
    slope, offset, floor = (part.astype(x.dtype)[..., None] for part in (slope, offset, floor))
    product = jnp.ones((), x.dtype)
    for k in range(terms.input.shape[-1]):
        values = pick(x, terms.input[..., k])
        line = slope[..., k, :] * values + offset[..., k, :]
        # One instruction, where `maximum` takes three to pass on a NaN from either side.
        hinge = jnp.where(line < floor[..., k, :], floor[..., k, :], line)
        factor = raised(hinge, terms.sign[..., k, None], form)
        if form.categorical:
            subset = terms.subset[..., k, None]
            factor = jnp.where(subset > 0, ((subset >> values.astype(jnp.int32)) & 1).astype(x.dtype), factor)
        product *= factor
    return product


def surface_values(terms: Terms, intercept: Array, coefficients: Array, x: Array, form: Form) -> Array:
    """One draw of a surface as [output, point], from intercept [output] and coefficients [term, output]."""
    return intercept[:, None] + coefficients.T @ basis(terms, x, form)
