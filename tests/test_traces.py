import os
import subprocess
import sys
from typing import NamedTuple

import jax
import numpy as np
import pytest

import jaxbass
from jaxbass import traces
from jaxbass.spline.basis import Terms

FIT = """
import sys
import numpy as np
import jaxbass
from jaxbass.spline import kernel

jaxbass.enable_compilation_cache()
if sys.argv[1] == "second":
    kernel.step = None
x = np.linspace(0, 1, 100)
np.save(sys.argv[1], jaxbass.fit(x, np.sin(6 * x), chains=1, iterations=640).parts[0].coefficients)
"""


class Foreign(NamedTuple):
    value: np.ndarray


@pytest.fixture
def traced(tmp_path):
    """Whether a call had to trace. Nothing is compiled, so JAX's own cache is never started."""

    def call(argument, name="double"):
        calls = []

        def double(tree):
            calls.append(tree)
            return jax.tree.map(lambda leaf: 2 * leaf, tree)

        found = jax.eval_shape(lambda tree: traces.recalled(name, double, tree), argument)
        assert jax.tree.structure(found) == jax.tree.structure(argument)
        return bool(calls)

    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield call
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_second_process_draws_the_same_without_tracing(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    x = np.linspace(0, 1, 100)
    expected = jaxbass.fit(x, np.sin(6 * x), chains=1, iterations=640, device="cpu").parts[0].coefficients
    for name in ("first", "second"):
        subprocess.run([sys.executable, "-c", FIT, name], cwd=tmp_path, env=environment, check=True)
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), expected)


def test_a_trace_serves_only_the_same_code_types_and_settings(traced, monkeypatch):
    terms = Terms(*[np.ones(3, np.float32)] * 3, None)
    assert traced(terms)
    assert not traced(terms)
    assert traced(terms, "another")
    assert traced(tuple(terms))
    assert traced(terms._replace(knot=np.ones(4, np.float32)))
    assert traced(terms._replace(knot=np.ones(3, np.int32)))
    with jax.enable_x64(True):
        assert traced(terms)
    monkeypatch.setattr(traces, "LOADED_SOURCE", "as loaded before an edit")
    assert traced(terms)
    assert traced(terms)


@pytest.mark.parametrize("module", ["__main__", "builtins"])  # the last is what `exec` gives
def test_a_users_own_type_is_always_traced(traced, monkeypatch, module):
    monkeypatch.setattr(Foreign, "__module__", module)
    assert all(traced([Foreign(np.ones(3))]) for _ in range(2))


def test_a_trace_is_for_the_cpu_even_where_the_default_is_a_gpu(traced, monkeypatch):
    monkeypatch.setattr("jax._src.export._export.default_export_platform", lambda: "cuda")
    assert traced(np.ones(3))
    function = jax.jit(lambda x: traces.recalled("double", None, x))
    assert "multiply" in function.trace(np.ones(3)).lower(lowering_platforms=("cpu",)).as_text()


def test_a_cache_that_is_damaged_or_cannot_be_written_only_costs_time(traced, tmp_path):
    assert traced(np.ones(3))
    (path,) = (tmp_path / "traces").iterdir()
    path.write_bytes(path.read_bytes()[:100] + bytes(50) + path.read_bytes()[150:])
    assert traced(np.ones(3))
    assert not traced(np.ones(3))
    path.unlink()
    path.parent.rmdir()
    path.parent.touch()
    assert traced(np.ones(3))
