"""What is compiled for one device that takes wide batches, as a GPU does."""

import re
import sys
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import jax
import numpy as np
import pytest

import jaxbass
import jaxbass.evaluation.cross_validation
import jaxbass.regression.fitting
from jaxbass import runtime

JITTED = type(jax.jit(abs))


def decorated():
    """Each function that a module of the package compiles with `jax.jit` itself, and where it is kept."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jaxbass.")]
    return [
        (module, name, each)
        for module in modules
        for name, each in vars(module).items()
        if type(each) is JITTED
    ]


@pytest.fixture(scope="module")
def programs():
    """How many programs method joint compiles, and every program of the package with its arguments."""
    found = {}

    def recording(make, stacked=False):
        def maker(function, *static):
            def call(*arguments, **options):
                leaves = jax.tree.leaves(arguments)
                if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                    shapes = str([(np.shape(leaf), getattr(leaf, "dtype", None)) for leaf in leaves])
                    given = (lambda: make(function, *static)), stacked, arguments, options
                    found[function.__name__, static, shapes] = *given, jax.config.jax_enable_x64
                return make(function, *static)(*arguments, **options)

            return call

        return maker

    table = jaxbass.simulate(runs=24, particles=24, run_effect=0.3)
    study, x = jaxbass.Study(table, conditions=["feed", "x1", "x2"]), np.random.default_rng(0).random((40, 2))
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(runtime, "compiled", recording(runtime.compiled, True)))
        patches.enter_context(mock.patch.object(runtime, "jitted", recording(runtime.jitted)))
        for module, name, each in decorated():
            patches.enter_context(mock.patch.object(module, name, recording(lambda same: same)(each)))
        for runs in (study.design.index, study.design.index[2:]):
            jaxbass.evaluate(study.subset(runs), folds=4, components=2)
        by_joint = Counter(name for name, *_ in found)
        jaxbass.evaluate(study, ["particle", "ridge"], folds=2, components=2, steps=120, iterations=640)
        emulator = jaxbass.train(study, components=2)
        emulator.measure_record = None
        emulator.predict(study.design)
        emulator.calibrate(study.particles[0], error="infer")
        emulator.weigh(study.particles[0], {"own": study.design.iloc[0].to_dict()})
        for model in ("gp", "bass"):
            surface = jaxbass.fit(
                x, np.sin(6 * x[:, 0]) * x[:, 1], model=model, iterations=640, noise="normal"
            )
            surface.predict(x), surface.sobol(), dict(surface.diagnostics)
    return by_joint, found


def test_studies_of_like_size_share_a_few_programs(programs):
    once = ["place", "_sums", "smooth_bases", "weigh", "advance", "run_smc"]
    assert programs[0] == dict.fromkeys(once, 1) | {"rhat": 2}


def lowered(programs, platform, monkeypatch):
    """Each program's text for that platform. Those that take a stack are given two items."""
    monkeypatch.setattr(runtime, "devices", lambda: (mock.Mock(platform="gpu"),))
    for (name, *_), (make, stacked, (first, *rest), options, x64) in programs.items():
        first = jax.tree.map(lambda leaf: np.repeat(leaf[:1], 2, axis=0), first) if stacked else first
        with jax.enable_x64(x64):
            yield name, jax.export.export(make(), platforms=[platform])(first, *rest, **options).mlir_module()


def test_every_program_lowers_for_cuda(programs, monkeypatch):
    texts = dict(lowered(programs[1], "cuda", monkeypatch))
    others = {"_run_group", "on_device", "_chances", "_score_tile", "local"}
    inner = {"_means"}  # only ever called within another
    assert set(texts) == {*programs[0], *others, *(each.__name__ for *_, each in decorated())} - inner
    assert not any("lapack" in text for text in texts.values())


def test_a_batch_of_folds_makes_no_batched_lapack_call_on_a_cpu(programs, monkeypatch):
    """On several CPU devices those would wait on their own, busy thread pool."""
    joint = {key: each for key, each in programs[1].items() if key[0] in ("smooth_bases", "weigh")}
    lines = [line for _, text in lowered(joint, "cpu", monkeypatch) for line in text.splitlines()]
    calls = [line for line in lines if "@lapack_" in line]
    assert calls
    assert not any(re.search(r"tensor<\d+x\d+x\d+x", call) for call in calls)
