import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import runtime
from jaxbass.spline import kernel
from jaxbass.spline.basis import Form, Terms, basis
from jaxbass.spline.marginal import Data, collapse
from jaxbass.spline.prior import make_prior
from jaxbass.spline.sampler import new_chain

quick = settings(max_examples=15, deadline=None, derandomize=True)
step = jax.jit(kernel.step, static_argnums=4)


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


@quick
@given(st.integers(0, 2**31), st.integers(1, 3))
def test_the_evaluator_matches_the_definition(seed, degree):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.random((20, 2)), rng.integers(0, 4, 20)])
    inputs, sign = rng.integers(0, 3, (8, 3)), rng.integers(-1, 2, (8, 3))
    knot = np.where(rng.random((8, 3)) < 0.3, sign < 0, rng.random((8, 3)))
    terms = Terms(inputs, sign, knot, rng.integers(1, 15, (8, 3)) * (inputs == 2) * (sign != 0))
    with runtime.using():
        found = basis(terms, jax.numpy.asarray(x.T), Form(degree, categorical=True))
        np.testing.assert_allclose(found.T, plain_basis(terms, x, degree), atol=1e-12)


@quick
@given(st.integers(0, 2**31), st.booleans())
def test_updated_likelihood_is_that_of_the_whole_table_collapsed_or_not(seed, collapsed):
    rng = np.random.default_rng(seed)
    x = rng.random((14, 3))[np.append(np.arange(14), rng.integers(0, 14, 46))]
    y = np.column_stack([np.sin(5 * x[:, 0]), x[:, 1] * x[:, 2]]) + 0.1 * rng.normal(size=(60, 2))
    weights = rng.uniform(0.2, 3, 60)
    data = collapse(x, y, weights) if collapsed else Data(x.T, y.T, weights, np.ones(60), np.zeros((2, 2)))
    assert np.count_nonzero(data.count) == (14 if collapsed else 60)
    prior = make_prior([0, 0, 0], 60, noise_dof=4, noise_scale=0.3)
    with runtime.using():
        position = jax.tree.map(lambda leaf: leaf[0], new_chain(data, prior, None).position)
        state = kernel.init(position, jax.device_put(data), Form())
        for block in range(6):
            state, info = step(jax.random.key(seed + block), state, data, prior, Form(), 1.0)
        (terms, active, log_g, _), info = jax.device_get((state.position, info))
    assert active.any()
    expected = plain_log_marginal(plain_basis(terms, x)[:, active], y, weights, np.exp(log_g), prior)
    np.testing.assert_allclose(info.log_likelihood, expected, rtol=1e-7)
