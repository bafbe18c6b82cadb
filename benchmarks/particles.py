"""Method "particle" beside pyBASS and impala."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from blackjax.diagnostics import effective_sample_size

import jaxbass
from benchmarks import rivals
from benchmarks.setting import Setting
from benchmarks.table import Row, duration
from benchmarks.timing import clocked, fastest, first_call, marginal_cost, seconds

COMPONENTS, AT_ONCE = 10, 1000
IMPALA_PARTICLES, IMPALA_STEPS = 2, 6000
FEW_STEPS = 200


def trained(setting: Setting) -> "jaxbass.Emulator":
    return jaxbass.train(setting.study, "particle", components=COMPONENTS, iterations=setting.iterations)


def chain_step_cost(setting: Setting, emulator: "jaxbass.Emulator", particles: int) -> float:
    """The seconds that one more step of one particle's chain adds to `calibrate`."""
    calibrate = partial(emulator.calibrate, *setting.sample(particles))
    cost = marginal_cost(
        lambda steps: seconds(partial(calibrate, steps=steps)), FEW_STEPS, setting.size(1, 0.1)
    )
    return cost / particles


def effective_draws(draws: np.ndarray) -> float:
    """Summed over the chains of [chain, draw, condition]; each counts for its worst condition's split ESS."""
    chains, count, _ = draws.shape
    halves = draws[:, : count // 2 * 2].swapaxes(0, 1).reshape(2, count // 2, -1)
    ess = np.asarray(effective_sample_size(halves - halves.mean((0, 1)))).reshape(chains, -1)
    moved = np.ptp(draws, axis=1) > 0
    return float(np.where(moved, np.clip(ess, 1, count), 1).min(1).sum())


def particle(setting: Setting) -> Iterator[Row]:
    """One section, since every rival here needs the emulator that pyBASS is slow to train."""
    work = f"`train` by particle, {setting.described}, {setting.iterations:,} iterations"
    first, emulator = first_call(partial(trained, setting))
    row = Row(work, first, fastest(partial(trained, setting)), speedup=100)
    components, theirs = len(emulator.model.parts), None
    row.note = f"{components} components"
    if setting.has("pyBASS"):
        x = np.repeat(_on_unit_cube(emulator.x), [len(run) for run in setting.study.particles], axis=0)
        y = _standardised(setting, np.concatenate(setting.study.particles))
        threads = rivals.best_threads(partial(rivals.bass, x, y[:, 0], setting.iterations // 5))
        row.rival, theirs = rivals.timed(
            partial(rivals.bass_pca, x, y, components, setting.iterations), threads
        )
        row.note += f"; pyBASS `bassPCA` in one process; BLAS threads: {threads}"
    yield row
    yield _chain_step(setting, emulator, theirs)
    yield _effective_draw(setting, emulator, theirs)


def _chain_step(setting: Setting, emulator: "jaxbass.Emulator", theirs: Any) -> Row:
    particles = setting.size(4096, 256)
    row = Row(f"a chain-step of `calibrate`, {particles:,} particles", speedup=20)
    row.warm = chain_step_cost(setting, emulator, particles)
    row.note = f"{emulator.surface.term_counts.mean():.0f} terms"
    if theirs:
        points = np.random.default_rng(0).random((AT_ONCE, theirs.xx.shape[1]))
        predict = partial(theirs.predict, points, mcmc_use=np.array([0]))
        row.rival = min(rivals.median_time(predict, each, 30) for each in rivals.thread_counts()) / AT_ONCE
        terms = sum(model.samples.nbasis[0] for model in theirs.bm_list)
        row.note += f"; a particle's share of pyBASS `predict` on {AT_ONCE:,}, with {terms} terms"
    return row


def _effective_draw(setting: Setting, emulator: "jaxbass.Emulator", theirs: Any) -> Row:
    """All of `calibrate` counts, modes included. Each side discards the first quarter of its steps."""
    sample, known = setting.sample(setting.size(4096, 256))
    calibrate = partial(emulator.calibrate, sample, known)
    first, _ = first_call(calibrate)
    warm, posterior = clocked(calibrate)
    total = effective_draws(posterior.particle_draws)
    row = Row("an effective draw of `calibrate`, warm-up counted", first / total, warm / total, speedup=1e4)
    row.note = (
        f"{total / warm:,.0f} a second; ESS {total / len(sample):.0f} in the "
        f"{posterior.particle_draws.shape[1]} draws kept of {posterior.diagnostics['steps']:,} steps"
    )
    if theirs and setting.has("impala"):
        steps, run = setting.size(IMPALA_STEPS, 400), np.argmax([len(r) for r in setting.study.particles])
        given = {i: _on_unit_cube(emulator.x)[run, i] for i in map(emulator.conditions.index, known)}
        particles = _standardised(setting, sample[:IMPALA_PARTICLES])
        threads = rivals.best_threads(partial(rivals.calib_pool, theirs, particles[0], given, 50))
        time, chains = rivals.timed(
            lambda: np.array([rivals.calib_pool(theirs, each, given, steps) for each in particles]), threads
        )
        their_total = effective_draws(chains[:, steps // 4 :])
        row.rival = time / their_total
        row.note += (
            f"; impala `calibPool` on {len(chains)} particles: ESS {their_total / len(chains):.1f} "
            f"of {steps:,} steps, {duration(time / len(chains) / steps)} a step"
        )
    return row


def _on_unit_cube(x: np.ndarray) -> np.ndarray:
    """pyBASS has no categorical inputs, so it gets each level's position as a number."""
    return x / np.maximum(x.max(0), 1)


def _standardised(setting: Setting, particles: np.ndarray) -> np.ndarray:
    every = np.concatenate(setting.study.particles)
    return (particles - every.mean(0)) / np.where(every.std(0) > 0, every.std(0), 1)
