"""Many draws of a surface at many points, a tile at a time, so that memory and compilations stay few."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbass import runtime
from jaxbass.runtime import pad, round_up
from jaxbass.spline.basis import Form, Terms, basis, surface_values
from jaxbass.spline.chain import Draws

FEW_POINTS, MANY_POINTS = 64, 1024
VALUES_A_TILE = 2**17
FEW_TERMS, TERMS_A_PASS = 16, 128


class Splines(NamedTuple):
    """Draws of the mean alone. Every field is [draw, part, ...]; the parts' outputs go side by side."""

    terms: Terms  # [slot, factor]
    intercept: Any  # [output]
    coefficients: Any  # [slot, output]

    @classmethod
    def of(cls, parts: Sequence[Draws]) -> "Splines":
        slots = round_up(max(part.active.shape[1] for part in parts), FEW_TERMS)
        wider = partial(pad, size=slots, axis=1)
        each = [cls(jax.tree.map(wider, p.terms), p.intercept, wider(p.coefficients)) for p in parts]
        return jax.tree.map(lambda *leaves: np.stack(leaves, 1), *each)

    def take(self, draws: Any) -> "Splines":
        return jax.tree.map(lambda leaf: leaf[draws], self)

    def spaced(self, most: int) -> "Splines":
        """At most this many draws, evenly spaced."""
        return self.take(slice(None, None, -(-len(self.intercept) // most)))

    def merged(self) -> tuple[Terms, np.ndarray]:
        """Each draw's terms from all parts in one list, and their coefficients [draw, term, latent]."""
        draws, parts, slots, outputs = self.coefficients.shape
        active = np.any(self.terms.sign != 0, axis=-1).reshape(draws, -1)
        order = np.argsort(~active, axis=1, kind="stable")[:, : round_up(max(1, active.sum(1).max()), 16)]
        draw, (part, slot) = np.arange(draws)[:, None], np.divmod(order, slots)
        coefficients = np.zeros((*order.shape, parts, outputs))
        coefficients[draw, np.arange(order.shape[1]), part] = self.coefficients[draw, part, slot]
        terms = jax.tree.map(lambda field: field[draw, part, slot], self.terms)
        return terms, coefficients.reshape(*order.shape, -1)


def predict(
    splines: Splines, x: np.ndarray, form: Form, centre: np.ndarray, loadings: np.ndarray
) -> np.ndarray:
    """centre + latent outputs @ loadings as [draw, point, output], from x [point, input]."""
    result = np.empty((len(splines.intercept), len(x), len(centre)))
    width = FEW_POINTS if len(x) <= 4 * FEW_POINTS else MANY_POINTS
    wide = runtime.is_wide()
    height = int(np.clip(VALUES_A_TILE * (64 if wide else 1) // (width * len(centre)), 1, 128))
    first_draws = range(0, len(result), height)
    groups = [
        jax.tree.map(partial(pad, size=height), splines.take(slice(i, i + height))) for i in first_draws
    ]
    groups, mapping = jax.device_put((groups, (centre, loadings)))

    def fill(start: int) -> None:
        points = jax.device_put(pad(x[start : start + width].T, width, 1))
        for first, group in zip(first_draws, groups, strict=True):
            tile = result[first : first + height, start : start + width]
            tile[:] = np.asarray(_tile(form, wide, group, points, *mapping))[: len(tile), : tile.shape[1]]

    runtime.in_threads(fill, range(0, len(x), width))
    return result


@partial(jax.jit, static_argnums=(0, 1))
def _tile(form: Form, wide: bool, splines: Splines, x: Array, centre: Array, loadings: Array) -> Array:
    def each(function: Any, items: Any) -> Array:
        # On a CPU, one surface at a time stays in the cache.
        return jax.vmap(function)(items) if wide else jax.lax.map(function, items)

    def one_draw(draw: Splines) -> Array:
        latent = each(partial(_all_slots if wide else _in_passes, x=x, form=form), draw)
        return centre + latent.reshape(len(loadings), -1).T @ loadings

    return each(one_draw, splines)


def _all_slots(one: Splines, x: Array, form: Form) -> Array:
    return surface_values(one.terms, one.intercept, one.coefficients, x, form)


def _in_passes(one: Splines, x: Array, form: Form) -> Array:
    """`surface_values`, a few terms at a time up to the last in use: most draws leave many slots idle."""

    def add(number: Array, total: Array) -> Array:
        terms, coefficients = jax.tree.map(
            lambda leaf: leaf.reshape(-1, FEW_TERMS, leaf.shape[-1])[number], (one.terms, one.coefficients)
        )
        return total + surface_values(terms, jnp.zeros(1), coefficients, x, form)

    last = jnp.max(jnp.any(one.terms.sign != 0, axis=1) * jnp.arange(len(one.coefficients)))
    return jax.lax.fori_loop(0, last // FEW_TERMS + 1, add, jnp.tile(one.intercept[:, None], x.shape[1]))


class Average(NamedTuple):
    """The mean of all draws, which is itself a spline."""

    terms: Terms  # [pass, term, factor]
    intercept: Any  # [latent]
    coefficients: Any  # [pass, term, latent]

    @classmethod
    def of(cls, splines: Splines) -> "Average":
        terms, coefficients = splines.merged()
        active = np.any(terms.sign != 0, axis=-1)
        terms = terms.take(active)
        _, first, term = np.unique(np.hstack(terms), axis=0, return_index=True, return_inverse=True)
        size = round_up(len(first) + 1, TERMS_A_PASS)
        summed = np.zeros((size, coefficients.shape[-1]))
        np.add.at(summed, term.ravel(), coefficients[active] / len(active))
        distinct = jax.tree.map(lambda field: pad(field[first], size), terms)
        distinct, summed = jax.tree.map(
            lambda leaf: leaf.reshape(-1, TERMS_A_PASS, leaf.shape[-1]), (distinct, summed)
        )
        return cls(distinct, splines.intercept.mean(0).ravel(), summed)

    def values(self, x: Array, form: Form) -> Array:
        """[point, latent] from x [input, point]."""

        @jax.checkpoint  # or a gradient would keep every term's value at every point
        def add(total: Array, some: tuple[Terms, Array]) -> tuple[Array, None]:
            return total + jnp.matmul(
                basis(some[0], x, form).T, some[1].astype(x.dtype), precision="highest"
            ), None

        start = jnp.broadcast_to(jnp.asarray(self.intercept, x.dtype), (x.shape[1], len(self.intercept)))
        return jax.lax.scan(add, start, (self.terms, self.coefficients))[0]
