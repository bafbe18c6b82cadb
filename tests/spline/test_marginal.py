import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jaxbass import runtime
from jaxbass.spline import gram, kernel
from jaxbass.spline.basis import Form, Terms, basis
from jaxbass.spline.marginal import Data, collapse, padded
from jaxbass.spline.prior import make_prior
from jaxbass.spline.sampler import new_chain

quick = settings(max_examples=15, deadline=None, derandomize=True)
init = jax.jit(kernel.init, static_argnums=2)
step = jax.jit(kernel.step, static_argnums=4)
columns_of = jax.jit(gram.candidate_columns, static_argnums=(2, 5))


def plain_basis(terms, x, degree=1):
    columns = np.ones((len(terms.input), len(x)))
    for m, k in zip(*np.nonzero(terms.sign), strict=True):
        column, sign, knot, subset = (field[m, k] for field in terms)
        if subset:
            columns[m] *= [subset >> int(level) & 1 for level in x[:, column]]
        else:
            columns[m] *= (
                np.maximum(0, sign * (x[:, column] - knot)) / (1 - knot if sign > 0 else knot)
            ) ** degree
    return columns.T


def plain_log_marginal(columns, y, weights, g, prior):
    columns, y = ((part - np.average(part, 0, weights)) * np.sqrt(weights)[:, None] for part in (columns, y))
    explained = y.T @ columns @ np.linalg.lstsq(columns, y)[0]
    scatter = prior.noise_scale * np.eye(y.shape[1]) + y.T @ y - g / (1 + g) * explained
    penalty = columns.shape[1] * y.shape[1] / 2 * np.log1p(g)
    return -penalty - (len(y) - 1 + prior.noise_dof) / 2 * np.linalg.slogdet(scatter)[1]


def random_points_and_terms(rng, points, count):
    x = np.column_stack([rng.random((points, 2)), rng.integers(0, 4, points)])
    inputs, sign = rng.integers(0, 3, (count, 3)), rng.integers(-1, 2, (count, 3))
    knot = np.where(rng.random((count, 3)) < 0.3, sign < 0, rng.random((count, 3)))
    return x, Terms(inputs, sign, knot, rng.integers(1, 15, (count, 3)) * (inputs == 2) * (sign != 0))


@quick
@given(st.integers(0, 2**31), st.integers(1, 3))
def test_the_evaluator_matches_the_definition(seed, degree):
    x, terms = random_points_and_terms(np.random.default_rng(seed), 20, 8)
    with runtime.using():
        found = basis(terms, jax.numpy.asarray(x.T), Form(degree, categorical=True))
        np.testing.assert_allclose(found.T, plain_basis(terms, x, degree), atol=1e-12)


@pytest.mark.parametrize("rows", [300, 2 * gram.FEWEST_ROWS_TO_PACK])
@settings(quick, max_examples=40)
@given(st.integers(0, 2**31), st.integers(0, 40), st.integers(0, 32), st.sampled_from([0, 20, 200]))
@example(seed=0, active=40, live=32, least=20)
@example(seed=0, active=0, live=32, least=20)
def test_candidates_meet_every_needed_term_however_they_are_packed(rows, seed, active, live, least):
    rng = np.random.default_rng(seed)
    x, terms = random_points_and_terms(rng, rows, 72)
    y, count = rng.normal(size=(rows, 2)), rng.integers(1, 4, rows).astype(float)
    weight = count * rng.uniform(0.5, 2, rows)
    needed = np.append(rng.permutation(40) < active, rng.permutation(32) < live)
    with runtime.using():
        data = padded(Data(x.T, y.T, weight, count, np.zeros((2, 2))))
        found, supported = jax.device_get(columns_of(terms, needed, 32, least, data, Form(2, True)))
    values = plain_basis(terms, x, 2)
    expected = np.column_stack([values, y, np.ones(rows)]).T * weight @ values[:, 40:]
    wanted = np.ix_(np.append(needed, [True] * 3), needed[40:])
    np.testing.assert_allclose(found[wanted], expected[wanted], rtol=1e-9, atol=1e-9)
    assert np.isfinite(found).all()
    support = count @ (values[:, 40:] != 0)
    # A column of zeros is singular whatever its support.
    judged = needed[40:] & ((support > 0) | (least > 0))
    np.testing.assert_array_equal(supported[judged], support[judged] >= least)


@quick
@given(st.integers(0, 2**31), st.booleans())
def test_updated_likelihood_is_that_of_the_whole_table_collapsed_or_not(seed, collapsed):
    rng = np.random.default_rng(seed)
    x = rng.random((14, 3))[np.append(np.arange(14), rng.integers(0, 14, 46))]
    y = np.column_stack([np.sin(5 * x[:, 0]), x[:, 1] * x[:, 2]]) + 0.1 * rng.normal(size=(60, 2))
    weights = rng.uniform(0.2, 3, 60)
    data = collapse(x, y, weights) if collapsed else Data(x.T, y.T, weights, np.ones(60), np.zeros((2, 2)))
    data = padded(data, 64)  # one compilation for both
    assert np.count_nonzero(data.count) == (14 if collapsed else 60)
    prior = make_prior([0, 0, 0], 60, noise_dof=4, noise_scale=0.3)
    with runtime.using():
        position = jax.tree.map(lambda leaf: leaf[0], new_chain(data, prior, None).position)
        state = init(position, data, Form())
        for block in range(6):
            state, info = step(jax.random.key(seed + block), state, data, prior, Form(), 1.0)
        (terms, active, log_g, _), info = jax.device_get((state.position, info))
    assert active.any()
    expected = plain_log_marginal(plain_basis(terms, x)[:, active], y, weights, np.exp(log_g), prior)
    np.testing.assert_allclose(info.log_likelihood, expected, rtol=1e-7)
