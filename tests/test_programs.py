"""What is compiled for one device that takes wide batches, as a GPU does."""

from collections import Counter
from unittest import mock

import jax
import numpy as np
import pytest

import jaxbass
from jaxbass import runtime


@pytest.fixture(scope="module")
def programs():
    """How many programs method joint compiles, and every program of either method with its arguments."""
    found, compiled = {}, runtime.compiled

    def recording(function, *static):
        def call(*arguments):
            shapes = str(jax.tree.map(lambda leaf: (np.shape(leaf)[1:], leaf.dtype), arguments))
            found[function.__name__, static, shapes] = function, static, arguments, jax.config.jax_enable_x64
            return compiled(function, *static)(*arguments)

        return call

    table = jaxbass.simulate(runs=24, particles=24, run_effect=0.3)
    study = jaxbass.Study(table, conditions=["feed", "x1", "x2"])
    with mock.patch.object(runtime, "compiled", recording):
        for runs in (study.design.index, study.design.index[2:]):
            jaxbass.evaluate(study.subset(runs), folds=4, components=2)
        by_joint = Counter(name for name, *_ in found)
        jaxbass.evaluate(study, "particle", folds=2, components=2, steps=120, iterations=640)
    return by_joint, list(found.values())


def test_studies_of_like_size_share_a_few_programs(programs):
    assert programs[0] == {"_sum_of_ramps": 1, "smooth_bases": 1, "weigh": 1, "advance": 1, "run_smc": 1}


def test_every_program_lowers_for_cuda_in_a_batch(programs, monkeypatch):
    monkeypatch.setattr(runtime, "devices", lambda: (mock.Mock(platform="gpu"),))
    assert {function.__name__ for function, *_ in programs[1]} == {*programs[0], "_run_group"}
    for function, static, (items, *shared), x64 in programs[1]:
        pair = jax.tree.map(lambda leaf: np.repeat(leaf[:1], 2, axis=0), items)
        with jax.enable_x64(x64):
            exported = jax.export.export(runtime.compiled(function, *static), platforms=["cuda"])(
                pair, *shared
            )
        assert "lapack" not in exported.mlir_module()
