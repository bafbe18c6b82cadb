"""The hot loops, each beside its floor."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxbass
from benchmarks import floors
from benchmarks.floors import measured_rates
from benchmarks.particles import chain_step_cost, trained
from benchmarks.regression import friedman
from benchmarks.setting import Setting
from benchmarks.table import Row
from benchmarks.timing import fastest, first_and_warm, marginal_cost, seconds
from jaxbass import runtime
from jaxbass.methods.joint.likelihood import likelihood_of
from jaxbass.methods.joint.summaries.observing import observe
from jaxbass.spline.kernel import BLOCK

TERMS, GPU_STEPS_A_SECOND = 200, 5e8
CACHE_BYTES = 2**20


def _size(parts: list[Any]) -> tuple[float, float]:
    """A draw's mean numbers of terms and of factors, over all parts."""
    terms = sum(part.active.sum() for part in parts)
    factors = sum(np.count_nonzero(part.terms.sign) for part in parts)
    return terms / len(parts[0].active), factors / len(parts[0].active)


def kernel(setting: Setting) -> Iterator[Row]:
    """At small n the block's own algebra dominates, and at large n its pass over the data."""
    for n in setting.size([76, 500, 50_000], [76]):
        x, y, *_ = friedman(n)
        surface = jaxbass.fit(x, y, model="bass", chains=1, draws=8, iterations=setting.iterations)
        cost = marginal_cost(
            lambda blocks, start=surface: seconds(partial(start.resume, blocks * BLOCK)), 32, least=0.2
        )
        terms, factors = _size(surface.parts)
        accepted = surface.fitted.accepted / surface.fitted.blocks
        work = floors.kernel_block(n, x.shape[1], terms, factors / terms, BLOCK, accepted)
        work = work if work.bytes > CACHE_BYTES else work._replace(bytes=0)
        name = f"the kernel's block of {BLOCK} proposals, one chain, n = {n:,}, {terms:.0f} terms"
        yield Row(name, warm=cost, note=work.beside(cost, measured_rates("float64")))


def chain_step(setting: Setting) -> Iterator[Row]:
    gpu = setting.device == "gpu"
    emulator, particles = with_terms(trained(setting), TERMS), setting.size(2**18 if gpu else 4096, 256)
    cost, parts = chain_step_cost(setting, emulator, particles), emulator.model.parts
    terms, factors = _size(parts)
    work = floors.chain_step(terms, factors, len(parts), len(emulator.conditions) - len(setting.known))
    yield Row(
        f"a chain-step, {len(parts)} components, {terms:.0f} terms, {particles:,} particles",
        warm=cost,
        limit=1 / GPU_STEPS_A_SECOND if gpu else None,
        note=f"{1 / cost:.3g} a second; {work.beside(cost, measured_rates('float32'))}",
    )


def with_terms(emulator: "jaxbass.Emulator", terms: int) -> "jaxbass.Emulator":
    """For timing only: each component's terms are cut or repeated, to give `terms` in all."""
    parts, each = [], -(-terms // len(emulator.model.parts))
    for part in emulator.model.parts:
        # A draw with no terms borrows those of the fullest.
        counts = part.active.sum(1)
        draw = np.where(counts > 0, np.arange(len(counts)), counts.argmax())[:, None]
        order = np.argsort(~part.active, axis=1, kind="stable")
        taken = draw, order[draw, np.arange(each) % np.maximum(counts[draw], 1)]
        fields = jax.tree.map(lambda field, taken=taken: field[taken], (part.terms, part.coefficients))
        parts.append(
            part._replace(terms=fields[0], coefficients=fields[1], active=np.ones(taken[1].shape, bool))
        )
    return replace(emulator, model=replace(emulator.model, parts=parts))


def likelihood(setting: Setting) -> Iterator[Row]:
    model, conditions = jaxbass.train(setting.study, "joint").model, len(setting.conditions)
    points = 2**17 if setting.device == "gpu" else 512
    found = likelihood_of(model.forward, observe(model.summariser, setting.sample(1000)[0], []))
    x = np.random.default_rng(0).random((conditions, points), np.float32)
    with runtime.using(), jax.enable_x64(False):
        compiled, arguments = (
            runtime.jitted(lambda likelihood, x: likelihood.at(x)[0]),
            jax.device_put((found, x)),
        )
        compiled(*arguments)
        cost = fastest(lambda: [compiled(*arguments).block_until_ready() for _ in range(20)]) / 20 / points
    (draws, summaries), (terms, factors) = found.observed.shape, _size(model.parts)
    work = floors.joint_likelihood(draws, terms, factors, summaries, conditions)
    name = f"the joint likelihood at one of {points:,} points, {draws} draws of {terms:.0f} terms"
    yield Row(f"{name}, {summaries} summaries", warm=cost, note=work.beside(cost, measured_rates("float32")))


def predict(setting: Setting) -> Iterator[Row]:
    surface = jaxbass.fit(*friedman(500)[:2], model="bass", iterations=setting.iterations)
    points, (terms, factors) = (
        np.random.default_rng(0).random((setting.size(20_000, 2000), 10)),
        _size(surface.parts),
    )
    cost = first_and_warm(partial(surface.predict, points))[1] / len(points) / len(surface.term_counts)
    note = floors.prediction(terms, factors).beside(cost, measured_rates("float64"))
    yield Row(f"`predict`, one draw of {terms:.0f} terms at one point", warm=cost, note=note)
