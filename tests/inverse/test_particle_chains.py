"""Particle chains against quadrature, on a problem with two conditions and two unequal modes."""

import jax
import numpy as np
import pytest
from scipy import stats

from jaxbass.beliefs import Beliefs
from jaxbass.calibration.priors import make_space
from jaxbass.encoding import InputSpace
from jaxbass.inverse.metropolis import Keep, MergedSplines, Tile, run_tile
from jaxbass.spline.basis import Terms

INPUTS = InputSpace(["a", "b"], {}, np.zeros(2), np.ones(2))
OBSERVED = np.array([[7.0, 6.0], [5.0, 9.0]])
GRID = np.stack(np.meshgrid(*[(np.arange(1000) + 0.5) / 1000] * 2)).reshape(2, -1)
run = jax.jit(run_tile, static_argnums=0)


def truth(a, b):
    return np.array([20 * np.maximum(0.4 - a, 0) / 0.4 + 14 * np.maximum(a - 0.4, 0) / 0.6, 12 * b + 3 * a])


def tile(prior, observed=OBSERVED, each=100, sharpness=1):
    terms = Terms(
        np.int32([[0], [0], [1], [0]]),
        np.int32([[-1], [1], [1], [1]]),
        np.float32([[0.4], [0.4], [0], [0]]),
        None,
    )
    surfaces = MergedSplines(terms, sharpness * np.float32([[20, 14, 0, 0], [0, 0, 12, 3]]))
    space = make_space(INPUTS, np.eye(2), Beliefs.of(INPUTS, None, None, prior), follow_design=False)
    return Tile(
        surfaces, sharpness * np.float32(np.repeat(observed, each, axis=0).T), space, np.uint32([1, 2])
    )


@pytest.mark.parametrize("prior", [{}, {"a": stats.beta(1.5, 4)}])
def test_chains_and_modes_match_quadrature(prior):
    chains = jax.device_get(run(Keep(draws=100, detailed=True), tile(prior), 500, 40))
    for observed, draws, modes in zip(
        OBSERVED, np.split(chains.draws, 2), np.split(chains.modes, 2), strict=True
    ):
        density = np.exp(-0.5 * np.sum((observed[:, None] - truth(*GRID)) ** 2, 0))
        density *= prior["a"].pdf(GRID[0]) if prior else 1

        def statistics(a, b):
            return np.array([a < 0.4, a, b, a**2, b**2, a * b])

        expected = statistics(*GRID) @ density / density.sum()
        assert 0.15 < expected[0] < 0.92
        by_chain = statistics(*draws.T).mean(1)
        assert np.all(np.abs(by_chain.mean(1) - expected) < 4.5 * by_chain.std(1) / 10)
        heights = np.exp(-0.5 * np.sum((observed[:, None] - truth(*modes.T)) ** 2, 0))
        heights *= prior["a"].pdf(modes[:, 0]) if prior else 1
        assert np.quantile(heights, 0.1) > 0.98 * density.max()
    assert np.median(chains.rhat) < 1.1
    assert np.median(chains.ess) > 10


def test_jumps_keep_the_target_even_with_a_pool_of_two():
    """A large pool would hide a jump that gave a chain's own point the wrong weight."""
    small, keys = tile({}, each=1, sharpness=0.2), np.arange(400, dtype=np.uint32).reshape(-1, 2)
    draws = jax.vmap(lambda key: run(Keep(100, False), small._replace(key=key), 100, 1).draws)(keys)
    for observed, by_chain in zip(OBSERVED, np.swapaxes(draws, 0, 1), strict=True):
        density = np.exp(-0.5 * np.sum((0.2 * (observed[:, None] - truth(*GRID))) ** 2, 0))
        for power in (1, 2):
            means, expected = (by_chain**power).mean(1), GRID**power @ density / density.sum()
            assert np.all(np.abs(means.mean(0) - expected) < 4 * stats.sem(means))


def test_diagnostics_show_chains_that_are_too_short():
    narrow = tile({}, observed=[[17.0, 6.0], [17.0, 9.0]], sharpness=100)  # one mode, which jumps miss
    long, short = (run(Keep(draws=100, detailed=True), narrow, 500, thin) for thin in (40, 1))
    assert np.median(short.ess) < np.median(long.ess) / 2
    assert np.quantile(short.rhat, 0.95) > 1.2 > np.quantile(long.rhat, 0.95)
