import os
import re
import subprocess
import sys
import threading
import zlib
from functools import partial

import jax
import numpy as np
import pytest

from jaxbass import InputError, program_cache, runtime

# A platform that fails as JAX's CUDA plugin does when another process holds the card.
BUSY_GPU = """
import sys
import jax.extend

def start():
    print("GPU touched")
    raise RuntimeError("CUDA_ERROR_OUT_OF_MEMORY")

jax.extend.backend.register_backend_factory("busy", start, priority=400, fail_quietly=False)
"""


def python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-W", "error", "-c", code]
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("device", [None, "gpu"])
def test_a_busy_gpu_is_reported_in_jaxs_own_words(device, monkeypatch):
    def busy(backend):
        raise RuntimeError("Unable to initialize backend 'cuda': CUDA_ERROR_OUT_OF_MEMORY")

    monkeypatch.setattr(jax, "local_devices", busy)
    with pytest.raises(InputError, match=r"(?s)no GPU.*OUT_OF_MEMORY.*--device cpu"), runtime.using(device):
        pass


def test_a_device_that_runs_out_of_memory_halves_its_batch_and_goes_on(monkeypatch):
    monkeypatch.setattr(runtime, "is_wide", lambda: True)
    tried = []

    def work(room, stack):
        tried.append(len(stack))
        if len(stack) > room:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return 2 * stack

    assert runtime.in_batches(partial(work, 3), list(np.arange(11)), 1) == list(range(0, 22, 2))
    assert tried == [11, 5, *[2] * 6]
    with pytest.raises(jax.errors.JaxRuntimeError, match="Out of memory"):
        runtime.in_batches(partial(work, 0), list(np.arange(11)), 1)


@pytest.mark.parametrize("wide", [False, True])
def test_a_rehearsal_runs_meanwhile_and_its_failure_stops_nothing(wide, monkeypatch):
    monkeypatch.setattr(runtime, "is_wide", lambda: wide)
    seen, both = [], threading.Barrier(2, timeout=30)

    def work(items):
        both.wait()
        seen.extend(items)
        raise RuntimeError

    with runtime.rehearsing(work, [1, 2]):
        both.wait()
    assert seen == [1, 2][: 1 + wide]


def test_the_cpu_works_beside_a_busy_gpu():
    code = "from jaxbass import runtime\nwith runtime.using('cpu'): print(jax.numpy.arange(4).sum())"
    assert python(BUSY_GPU + code + "\nassert not jax.config.jax_platforms") == "GPU touched\n6\n"


@pytest.mark.parametrize(
    ("device", "said"),
    [
        ([], r"(?s)GPU touched\nJAX finds no GPU.*OUT_OF_MEMORY.*--device cpu.*"),
        (["--device=cpu"], r"Device: CPU.*\n.*absent.*\n"),
    ],
)
def test_a_command_names_a_busy_gpus_fault_or_leaves_it_alone(tmp_path, device, said):
    code = f"""
import click
from jaxbass.cli import main

try:
    main(["calibrate", "absent", "absent", "--out", "out", *{device}], standalone_mode=False)
except click.ClickException as error:
    print(error.message)
jax.jit(abs)(1)
"""
    assert re.fullmatch(said, python(BUSY_GPU + code, XDG_CACHE_HOME=str(tmp_path)))
    assert any(tmp_path.glob("jaxbass/*-cache"))  # a command keeps what it compiles


def test_a_truncated_cache_entry_is_compiled_and_written_again(tmp_path):
    code = """
import os, pathlib, jax, jaxbass

def run():
    jax.clear_caches()
    jaxbass.enable_compilation_cache()
    assert jax.jit(lambda x: 2 * x)(4) == 8

run()
(entry,) = pathlib.Path(os.environ["XDG_CACHE_HOME"], "jaxbass").glob("*lambda*-cache")
run()
entry.write_bytes(entry.read_bytes()[:100])
run()
run()
print(entry.stat().st_size)
"""
    assert int(python(code, XDG_CACHE_HOME=str(tmp_path))) > 100


def test_the_cache_keeps_what_was_used_last_and_touches_only_its_own_files(tmp_path, monkeypatch):
    names = [f"jit_f-{str(age) * 64}-cache" for age in range(4)]
    for age, name in enumerate([*names, "my-cache"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (1000 - age, 0))
    monkeypatch.setattr(program_cache, "LARGEST_BYTES", 25)
    program_cache.shrink(tmp_path)
    assert sorted(os.listdir(tmp_path)) == [*names[:2], "my-cache"]
    (tmp_path / names[0]).write_bytes(jax._src.compilation_cache.compress_executable(bytes(99)))
    (tmp_path / names[1]).write_bytes(zlib.compress(bytes(99))[:-2])
    program_cache.remove_damaged(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*-cache")) == [names[0], "my-cache"]


def test_a_cache_folder_that_cannot_be_made_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    program_cache.remove_damaged(tmp_path / "file/cache")
    program_cache.shrink(tmp_path / "file/cache")
    assert os.listdir(tmp_path) == ["file"]
