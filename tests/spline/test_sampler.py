"""The kernel against exact answers, worked out in plain NumPy from the model's definition."""

from itertools import combinations_with_replacement, product

import jax
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chi2, kstest, nbinom

from jaxbass import runtime
from jaxbass.spline import sampler
from jaxbass.spline.basis import Form, Terms, basis, is_edge
from jaxbass.spline.chain import NORMALS_A_CHI_SQUARE, chi_square
from jaxbass.spline.marginal import collapse
from jaxbass.spline.prior import make_prior
from jaxbass.spline.sampler import Schedule, join, new_chain, sample

FORM = Form(categorical=True)
LEVELS = [0, 3]


def tiny_inputs(rng, rows):
    return np.column_stack([rng.random(rows), np.arange(rows) % 3])


def draws_of(data, prior, temperatures=(1.0,), form=FORM, blocks=8000):
    chains = [new_chain(data, prior, runtime.key_data(1, i), temperatures) for i in range(2)]
    return join([run.draws for run in sample(chains, form, Schedule.of(blocks * 32, blocks // 2, 3200))])


def assert_mean_is(values, expected):
    """Within 4.5 standard errors, from batch means, and those small enough to tell."""
    batches = np.array([part.mean(0) for part in np.array_split(np.asarray(values, float), 40)])
    error = batches.std(0, ddof=1) / np.sqrt(len(batches))
    assert np.all(error < 0.04 * np.maximum(1, np.abs(expected)))
    assert np.all(np.abs(batches.mean(0) - expected) <= 4.5 * error + 1e-3), (
        batches.mean(0),
        expected,
        error,
    )


def every_term(x, edge, orders, powers, knots=40):
    """Columns, prior masses and orders of all terms on (numeric, three levels), knots on a fine grid."""
    grid = (np.arange(knots) + 0.5) / knots
    hinges = [(np.maximum(0, s * (x[:, 0] - t)), (1 - edge) / knots / 2) for s in (1, -1) for t in grid]
    hinges += [(x[:, 0], edge / 2), (1 - x[:, 0], edge / 2)]
    hinges = [(column**power, mass / len(powers)) for column, mass in hinges for power in powers]
    subsets = [(np.isin(x[:, 1], s) * 1.0, 1 / 6) for s in ([0], [1], [2], [0, 1], [0, 2], [1, 2])]
    terms = [(column, mass * orders[0] / 2, 1) for column, mass in hinges + subsets]
    terms += [(a * b, p * q * orders[1], 2) for (a, p), (b, q) in product(hinges, subsets)]
    return map(np.array, zip(*terms, strict=True))


def enumerated(x, y, weights, prior, orders, powers):
    """Posterior means of (terms = 0, 1, 2; interactions; log g; fit at row 0; noise), for at most 2 terms."""
    columns, mass, order = every_term(x, prior.edge, orders, powers, knots=24 // len(powers))
    keep = ((columns != 0).sum(1) >= prior.min_support) & (columns.std(1) > 0)
    columns, mass, order = columns[keep], mass[keep], order[keep]
    n, outputs = y.shape
    level = weights @ y / weights.sum()
    columns, y = columns - (columns @ weights / weights.sum())[:, None], y - level
    gram, cross = columns * weights @ columns.T, columns * weights @ y
    total = prior.noise_scale * np.eye(outputs) + y.T * weights @ y
    dof, log_g = n - 1 + prior.noise_dof, np.linspace(-2, 12, 29)
    shrink = 1 / (1 + np.exp(-log_g))
    logs, values = [], []
    for count in range(3):
        sets = np.array(list(combinations_with_replacement(range(len(mass)), count)), int)
        block = gram[sets[:, :, None], sets[:, None, :]]
        regular = np.linalg.det(block) > 1e-8 * np.prod(np.diagonal(block, 0, 1, 2), 1)
        sets, block = sets[regular], block[regular]
        beta = np.linalg.solve(block, cross[sets])
        scatter = total - shrink[:, None, None, None] * (cross[sets].mT @ beta)
        log = (
            nbinom.logpmf(count, prior.count_shape, prior.count_rate / (prior.count_rate + 1))
            + np.log(max(1, count) * mass[sets].prod(1))
            + (-prior.g_shape * log_g - prior.g_scale / np.exp(log_g))[:, None]
            - count * outputs / 2 * np.log1p(np.exp(log_g))[:, None]
            - dof / 2 * np.linalg.slogdet(scatter)[1]
        )
        fit = level[-1] + shrink[:, None] * np.sum(columns[sets, 0] * beta[..., -1], 1)
        noise = scatter[..., -1, 0] / (dof - outputs - 1)
        parts = [*(np.arange(3) == count), (order[sets] == 2).sum(1), log_g[:, None], fit, noise]
        logs.append(log.ravel())
        values.append([np.broadcast_to(part, log.shape).ravel() for part in parts])
    log = np.concatenate(logs)
    return np.concatenate(values, axis=1) @ np.exp(log - logsumexp(log))


@pytest.mark.parametrize(
    ("outputs", "temperatures", "powers"), [(1, [1.0], [1]), (2, [1.0], [1, 2]), (1, [1.0, 0.5, 0.1], [1])]
)
def test_matches_the_enumerated_posterior(outputs, temperatures, powers):
    form = FORM._replace(squares=2 in powers)
    rng = np.random.default_rng(outputs)
    x = np.repeat(tiny_inputs(rng, 15), 2, axis=0)
    signal = 2.2 * np.maximum(0, x[:, 0] - 0.3) + 0.5 * (x[:, 1] == 1)
    y = signal[:, None] * [1, -0.7][:outputs] + 0.6 * rng.normal(size=(30, outputs))
    weights, orders = rng.uniform(0.5, 2, 30), (0.6, 0.4)
    options = {"edge": 0.3, "max_terms": 2, "g_shape": 1.5, "noise_dof": 3, "noise_scale": 0.5}
    prior = make_prior(LEVELS, 30, orders=orders, min_support=1, **options)
    # Two outputs are padded to three, which must change nothing.
    draws = draws_of(collapse(x, runtime.pad(y, 2 * outputs - 1, 1), weights), prior, temperatures, form)
    last = outputs - 1

    with runtime.using():
        at_first_row = np.asarray(basis(draws.terms, jax.numpy.asarray(x[:1].T), form))[..., 0]
    fit = draws.intercept[:, last] + np.sum(at_first_row * draws.coefficients[..., last], 1)
    interactions = np.all(draws.terms.sign != 0, -1).sum(1)
    counts = draws.active.sum(1)[:, None] == np.arange(3)
    observed = np.column_stack([counts, interactions, draws.log_g, fit, draws.noise[:, last, 0]])
    assert_mean_is(observed, enumerated(x, y, weights, prior, orders, powers))


def test_without_the_likelihood_it_returns_the_prior():
    """Against whole draws from the prior, rejected if any term lacks support or the basis is singular."""
    rng = np.random.default_rng(0)
    levels, x = [0, 0, 0, 3], np.column_stack([rng.random((60, 2)), tiny_inputs(rng, 60)])
    orders = [0.5, 0.3, 0.2]
    prior = make_prior(
        levels, 60, orders=orders, edge=0.2, count_shape=4, count_rate=1, min_support=3, g_shape=2
    )
    draws = draws_of(collapse(x, rng.normal(size=(60, 1))), prior, [0.0])

    size, slots = 30_000, 20
    active = np.arange(slots) < rng.poisson(rng.gamma(4, 1, size))[:, None]
    used = np.arange(3) < rng.choice([1, 2, 3], (size, slots, 1), p=orders) * active[..., None]
    inputs = rng.random((size, slots, 4)).argsort(-1)[..., :3]
    sign = rng.choice([-1, 1], used.shape) * used
    knot = np.where(rng.random(used.shape) < 0.2, sign < 0, rng.random(used.shape))
    direct = Terms(inputs, sign, knot, rng.integers(1, 7, used.shape) * (inputs == 3) * used)
    with runtime.using():
        columns = np.asarray(jax.jit(basis, static_argnums=2)(direct, x.T, FORM))
    centred = columns - columns.mean(-1, keepdims=True)
    gram = centred @ centred.mT + np.eye(slots) * ~active[:, None]
    valid = ((columns != 0).sum(-1) >= 3).all(1) & (np.linalg.eigvalsh(gram)[:, 0] > 1e-9)

    def statistics(terms):
        used = terms.sign != 0
        numeric = used & (terms.input < 3)
        by_order = [(used.sum(-1) == order).sum(1) for order in (1, 2, 3)]
        parts = [
            numeric & is_edge(terms),
            numeric * terms.knot**2,
            used & (terms.input == 0),
            terms.subset == 3,
        ]
        return np.column_stack([*by_order, ~used.any((1, 2)), *(part.sum((1, 2)) for part in parts)])

    assert_mean_is(statistics(draws.terms), statistics(direct)[valid].mean(0))
    assert_mean_is(np.exp(-draws.log_g), prior.g_shape / prior.g_scale)


def test_draws_do_not_depend_on_slots_chunks_or_batching(monkeypatch):
    rng = np.random.default_rng(2)
    x = np.repeat(tiny_inputs(rng, 15), 2, axis=0)
    y = np.sin(9 * x[:, :1]) + x[:, 1:] + 0.02 * rng.normal(size=(30, 1))
    data, prior, schedule = collapse(x, y), make_prior(LEVELS, 30, max_terms=8), Schedule.of(3200, 10)

    def run():
        runs = sample([new_chain(data, prior, runtime.key_data(0, i)) for i in range(2)], FORM, schedule)
        return join([run.draws for run in runs])

    expected = run()
    assert expected.active.sum(1).max() > 4
    monkeypatch.setattr(sampler, "FIRST_SLOTS", 4)
    monkeypatch.setattr(sampler, "BLOCKS_A_CHUNK", 7)
    monkeypatch.setattr(runtime, "is_wide", lambda: True)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-8), run(), expected)


@pytest.mark.parametrize("dof", [0.5, 1, 2.7, 40, 1e6])
def test_chi_square_draws_have_their_law(dof):
    normal = np.random.default_rng(0).normal(size=(NORMALS_A_CHI_SQUARE, 50_000))
    with runtime.using():
        draws = jax.jit(chi_square)(normal, np.full(50_000, float(dof)))
    assert kstest(draws, chi2(dof).cdf).pvalue > 0.01
