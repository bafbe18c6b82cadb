"""The tiled evaluator and the closed-form variances, against plain NumPy on random splines."""

from itertools import combinations

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import runtime
from jaxbass.spline import predict, sobol
from jaxbass.spline.basis import Form, Terms
from jaxbass.spline.chain import Draws
from jaxbass.spline.predict import Average, Splines

# Inputs 0 to 2 are numeric, and input 3 has three levels.
LOADINGS = np.array([[1.0, 0.5, 0.0], [-2.0, 0.3, 1.0]])


def random_part(rng, draws, slots, powers=(1,)):
    active = np.arange(slots) < rng.integers(0, slots + 1, (draws, 1))
    active[0] = True
    used = rng.permuted(np.arange(3) < rng.integers(1, 4, (draws, slots, 1)), axis=-1) & active[..., None]
    inputs = rng.random((draws, slots, 4)).argsort(-1)[..., :3] * used
    sign = rng.choice([-1, 1], used.shape) * rng.choice(powers, used.shape) * used
    knot = np.where(rng.random(used.shape) < 0.3, sign < 0, rng.uniform(0.1, 0.9, used.shape))
    terms = Terms(inputs, sign, knot, rng.integers(1, 7, used.shape) * (inputs == 3))
    coefficients = rng.normal(size=(draws, slots, 1)) * active[..., None]
    return Draws(terms, active, np.zeros(draws), rng.normal(size=(draws, 1)), coefficients, None)


def plain(parts, draw, x, degree):
    """[point, output], straight from the definition."""
    latent = np.zeros((len(x), len(parts)))
    for i, part in enumerate(parts):
        latent[:, i] = part.intercept[draw, 0]
        for slot in np.flatnonzero(part.active[draw]):
            term = part.coefficients[draw, slot, 0]
            for v, sign, knot, subset in zip(*(field[draw, slot] for field in part.terms), strict=True):
                if subset:
                    term = term * ((subset >> x[:, v].astype(int)) & 1)
                elif sign:
                    line = np.sign(sign) * (x[:, v] - knot) / (1 - knot if sign > 0 else knot)
                    power = degree * abs(sign)
                    term = term * (line if power == 1 and knot in (0, 1) else np.maximum(0, line) ** power)
            latent[:, i] += term
    return latent @ LOADINGS


def points(rng, count):
    return np.column_stack([rng.uniform(-0.2, 1.2, (count, 3)), rng.integers(0, 3, count)])


@pytest.mark.parametrize(("count", "degree", "wide"), [(0, 1, False), (70, 2, True), (1100, 1, False)])
def test_tiles_give_each_draw_in_order(count, degree, wide, monkeypatch):
    monkeypatch.setattr(runtime, "is_wide", lambda: wide)
    rng = np.random.default_rng(count)
    parts, x = [random_part(rng, 130, 5), random_part(rng, 130, 19)], points(rng, count)
    with runtime.using():
        values = predict.predict(Splines.of(parts), x, Form(degree, True), np.arange(3.0), LOADINGS)
    expected = [np.arange(3) + plain(parts, draw, x, degree) for draw in range(130)]
    np.testing.assert_allclose(values, expected, atol=1e-10)


def test_new_numbers_of_points_and_draws_compile_nothing():
    rng = np.random.default_rng(0)
    splines = Splines.of([random_part(rng, 9, 5)])

    def compilations(sizes):
        with runtime.using():
            for draws, count in sizes:
                some = splines.take(slice(draws))
                predict.predict(some, points(rng, count), Form(1, True), np.zeros(1), np.ones((1, 1)))
        return predict._tile._cache_size()

    assert compilations([(9, 1), (9, 300)]) == compilations([(2, 7), (3, 200), (5, 999), (9, 3001)])


def test_the_average_is_the_mean_of_the_draws():
    rng = np.random.default_rng(1)
    parts, x = [random_part(rng, 30, 9), random_part(rng, 30, 4)], points(rng, 20)
    draws = [*range(30), 0, 0, 7]
    with runtime.using():
        values = Average.of(Splines.of(parts).take(draws)).values(jax.numpy.asarray(x.T), Form(1, True))
        np.testing.assert_allclose(values @ LOADINGS, np.mean([plain(parts, i, x, 1) for i in draws], axis=0))


def anova(values, weights):
    """Each set's variance [output], by inclusion and exclusion on a product grid [x0, x1, x2, x3, output]."""

    def mean(array, axes):
        for axis in axes:
            array = np.average(array, axis, weights[axis], keepdims=True)
        return array

    found = {}
    for size in range(1, 5):
        for chosen in map(frozenset, combinations(range(4), size)):
            closed = mean((mean(values, {0, 1, 2, 3} - chosen) - mean(values, range(4))) ** 2, chosen).ravel()
            found[chosen] = closed - sum(part for inner, part in found.items() if inner < chosen)
    return found


def exact_rule(parts, chosen, low, high, degree):
    """Gauss–Legendre between every two knots, so that the grid has no error of its own."""
    knots = np.concatenate([part.terms.knot[0][part.terms.input[0] == chosen] for part in parts])
    edges = np.unique(np.clip([low, high, *knots], low, high))
    nodes, weights = np.polynomial.legendre.leggauss(degree + 1)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * (nodes + 1) / 2).ravel(), (widths * weights).ravel()


@pytest.mark.parametrize(("degree", "powers"), [(1, (1, 2)), (3, (1,))])
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 10**6), bounds=st.sampled_from([(0.0, 1.0), (0.3, 0.6), (-1.0, 1.0)]))
def test_variances_and_main_effects_are_exact(degree, powers, seed, bounds):
    rng, form = np.random.default_rng(seed), Form(degree, True, 2 in powers)
    parts, highest = [random_part(rng, 1, 7, powers), random_part(rng, 1, 5, powers)], degree * max(powers)
    rules = [exact_rule(parts, 0, *bounds, highest), exact_rule(parts, 1, 0, 1, highest)]
    rules += [(rng.random(3), np.array([0.2, 0.3, 0.5])), (np.arange(3.0), np.array([0.6, 0.1, 0.3]))]
    nodes, weights = zip(*rules, strict=True)
    discrete = (np.vstack([np.zeros((2, 3)), *part[2:]]) for part in (nodes, weights))
    measure = sobol.Measure(np.array([bounds[0], 0, 0, 0]), np.array([bounds[1], 1, 1, 1]), *discrete)
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    values = plain(parts, 0, grid.reshape(-1, 4), degree).reshape(*grid.shape[:-1], 3)
    expected, splines = anova(values, weights), Splines.of(parts)

    def each_set(sets):
        return [[place for place, each in enumerate(sets) if each == wanted] for wanted in expected]

    with runtime.using():
        apart, summed = (sobol.variances(splines, form, measure, LOADINGS, each_set, s)[0] for s in (0, 1))
        effect = sobol.given(splines, sobol.factor_means(splines, form, measure), np.arange(4) == 0)
        curve = predict.predict(effect, grid[:, 0, 0, 0], form, np.zeros(3), LOADINGS)[0]
    np.testing.assert_allclose(apart, list(expected.values()), atol=1e-9)
    np.testing.assert_allclose(summed[:, 0], apart.sum(1), atol=1e-9)
    given_first = np.einsum("abcdo,b,c,d->ao", values, *(w / w.sum() for w in weights[1:]))
    np.testing.assert_allclose(curve, given_first, atol=1e-9)
