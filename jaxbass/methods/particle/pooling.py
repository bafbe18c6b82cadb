"""Method "particle": dealing a sample's particles out to chains, and gathering their draws."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxbass import runtime
from jaxbass.basics.checks import check_count
from jaxbass.basics.progress import Report
from jaxbass.basics.ragged import thinned
from jaxbass.inverse.metropolis import Keep, ParticleDraws, Tile, run_tile
from jaxbass.inverse.student import StudentMixture
from jaxbass.methods.particle.model import Whitened
from jaxbass.methods.populations import sample_until_converged
from jaxbass.methods.protocol import Inference, Query

# Tried in turn. On the simulator, the first makes a chain's 100 draws worth over 90 independent ones.
STEPS = (400, 2000, 8000)
FEWEST_STEPS = 40
CHAINS_A_TILE, TILES_A_GROUP = 64, 4
DRAWS_A_PARTICLE = (100, 20, 8)  # the most of these that keeps a sample's draws within MOST_DRAWS
MOST_DRAWS, MOST_POOLED = 4_000_000, 20_000
# Converged: nearly all chains have a split R-hat this low for every condition.
LARGEST_RHAT, CONVERGED_SHARE = 1.2, 0.95
NORMAL_DOF = 1e9
# Multiplied, the likelihood has a spike for each draw of the surfaces, and more effort buys little.
MULTIPLIED_DRAWS, MULTIPLIED_TRIES = 4, 2


def calibrate(queries: Sequence[Query], report: Report, steps: int | None, detailed: bool) -> list[Inference]:
    """Left to choose its own number of steps, a sample that has not converged is run again for longer."""
    if steps is not None:
        return run_chains(queries, report, check_count("steps", steps, FEWEST_STEPS), detailed)
    results: dict[int, Inference] = {}
    waiting = list(range(len(queries)))
    for length in STEPS:
        if waiting:
            found = run_chains([queries[i] for i in waiting], report, length, detailed)
            results |= zip(waiting, found, strict=True)
            waiting = [i for i in waiting if not results[i].diagnostics["converged"]]
    return list(results.values())


def multiply(queries: Sequence[Query], report: Report) -> list[Inference]:
    """All particles' likelihoods multiplied, with no run term: overconfident, and for comparison only."""
    likelihoods = []
    for query, (surfaces, intercept, whitener) in zip(queries, _whitened(queries), strict=True):
        root, ones = np.sqrt(len(query.sample)), np.ones(len(intercept))
        observed = root * whitener @ (query.model.components(query.sample).mean(0) - intercept)[..., None]
        transform = root * np.broadcast_to(np.eye(intercept.shape[1]), whitener.shape)
        likelihood = StudentMixture(
            surfaces,
            transform,
            observed[..., 0],
            0 * intercept,
            ones,
            NORMAL_DOF * ones,
            intercept.shape[1] * ones,
            ones,
        )
        likelihoods.append(
            jax.tree.map(partial(thinned, most=MULTIPLIED_DRAWS), runtime.single_precision(likelihood))
        )
    return [
        inference for inference, _ in sample_until_converged(likelihoods, queries, report, MULTIPLIED_TRIES)
    ]


def run_chains(queries: Sequence[Query], report: Report, steps: int, detailed: bool) -> list[Inference]:
    groups = runtime.in_threads(
        lambda pair: _tiles(*pair), list(zip(queries, _whitened(queries), strict=True))
    )
    advance = report(sum(map(len, groups)))

    def run(keep: Keep, stack: Tile) -> ParticleDraws:
        thin = steps * 3 // 4 // keep.draws
        with jax.enable_x64(False):
            chains = runtime.compiled(_run_group, keep)(
                stack, np.int32(steps - thin * keep.draws), np.int32(thin)
            )
        advance(len(jax.block_until_ready(chains).rhat))
        return chains

    keeps = [Keep(_draws_a_particle(len(query.sample), steps), detailed) for query in queries]
    results: dict[int, Inference] = {}
    for keep in dict.fromkeys(keeps):
        members = [i for i, each in enumerate(keeps) if each == keep]
        items = [group for i in members for group in groups[i]]
        a_chain = 20 * items[0].surfaces.coefficients.shape[-1] + 60 * keep.draws * len(
            queries[0].space.known
        )
        done = iter(runtime.in_batches(partial(run, keep), items, CHAINS_A_TILE * TILES_A_GROUP * a_chain))
        for i in members:
            results[i] = _inference([next(done) for _ in groups[i]], len(queries[i].sample), steps)
    return [results[i] for i in range(len(queries))]


def _whitened(queries: Sequence[Query]) -> list[Whitened]:
    widths = runtime.padded_sizes([query.model.most_terms for query in queries], 64)
    return [query.model.whitened(width, query.shifted) for query, width in zip(queries, widths, strict=True)]


def _draws_a_particle(particles: int, steps: int) -> int:
    most = min(steps * 3 // 4, MOST_DRAWS // particles)
    return next((count for count in DRAWS_A_PARTICLE if count <= most), DRAWS_A_PARTICLE[-1])


def _run_group(keep: Keep, tiles: Tile, warmup: Any, thin: Any) -> ParticleDraws:
    return jax.vmap(lambda tile: run_tile(keep, tile, warmup, thin))(tiles)


def _tiles(query: Query, whitened: Whitened) -> list[Tile]:
    """Groups of tiles. Particles are dealt to the tiles in turn, so that even a few meet several draws."""
    surfaces, intercept, whitener = whitened
    count = runtime.round_up(-(-len(query.sample) // CHAINS_A_TILE), TILES_A_GROUP)
    rng = np.random.default_rng(runtime.key_data(query.seed))
    draw = np.resize(rng.permutation(len(intercept)), count)
    keys = rng.integers(2**32, size=(count, 2), dtype=np.uint32)
    components = query.model.components(query.sample)
    dealt = components[np.arange(count * CHAINS_A_TILE).reshape(-1, count).T % len(components)]
    observed = (whitener[draw] @ (dealt - intercept[draw, None]).mT).astype(np.float32)
    space = runtime.stack([query.space] * TILES_A_GROUP)
    return [
        Tile(
            jax.tree.map(partial(np.take, indices=draw[rows], axis=0), surfaces),
            observed[rows],
            space,
            keys[rows],
        )
        for rows in np.arange(count).reshape(-1, TILES_A_GROUP)
    ]


def _inference(groups: list[ParticleDraws], particles: int, steps: int) -> Inference:
    def undeal(*parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts).swapaxes(0, 1).reshape(-1, *parts[0].shape[2:])

    every = jax.tree.map(undeal, *groups)
    # A chain that never moved has no finite R-hat or ESS.
    every = every._replace(rhat=np.nan_to_num(every.rhat, nan=np.inf).max(1))
    draws, rhat, ess, modes = jax.tree.map(lambda field: field[:particles], every)
    # The tiles repeat a small sample's particles, with other draws of the surfaces. Those count too.
    counted = len(every.draws) // particles * particles
    chains, repeated = ParticleDraws(draws, rhat), every.draws[:counted]
    worst = float(np.quantile(every.rhat[:counted], CONVERGED_SHARE, method="lower"))
    diagnostics = {"converged": worst <= LARGEST_RHAT, "rhat": worst}
    if ess is not None:
        chains = chains._replace(ess=np.nan_to_num(ess).min(1), modes=modes)
        diagnostics["ess"] = float(np.median(chains.ess))
    pooled = thinned(repeated.swapaxes(0, 1), max(1, MOST_POOLED // len(repeated)))
    return Inference(pooled.reshape(-1, draws.shape[-1]), diagnostics | {"steps": steps}, [], chains)
