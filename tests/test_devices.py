import json
import os
import subprocess
import sys
from functools import partial
from unittest import mock

import jax
import numpy as np
import pytest

from benchmarks import agreement
from jaxbass import runtime

DEVICES = 4
SEEDS_SPREAD, SEEDS_ALONE = 4, 16  # one device then differs from itself by the limit about once in 100 times
# The linear forward model saves compiling the spline sampler a third time.
CASES = {
    "fit": partial(agreement.fitted, degree=1, noise="normal"),  # only the spline is spread over devices
    "joint": partial(agreement.evaluated, "joint", forward="linear"),
    "particle": partial(agreement.evaluated, "particle", steps=120, iterations=640),
}


def on_virtual_devices():
    """Runs in a process of its own, since JAX counts its devices once."""
    with runtime.using():
        scaled = runtime.compiled(lambda item, factor: item * factor)(np.arange(2.0 * DEVICES), 3.0)
    found = {"shards": {shard.device.id: shard.data.tolist() for shard in scaled.addressable_shards}}
    compile_for = runtime._compile
    for case, answer in CASES.items():
        with mock.patch.object(runtime, "_compile", side_effect=compile_for) as spy:
            spread = np.array([answer(seed) for seed in range(SEEDS_SPREAD)])
        with mock.patch.object(runtime, "devices", return_value=tuple(jax.local_devices()[:1])):
            alone = np.array([answer(seed) for seed in range(SEEDS_ALONE)])
        counts = sorted({len(call.args[-1]) for call in spy.call_args_list})
        found[case] = {"spread": spread.tolist(), "alone": alone.tolist(), "device_counts": counts}
    return found


@pytest.fixture(scope="module")
def virtual():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(DEVICES), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-W", "error", __file__]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_device_gets_its_own_part_of_a_stack(virtual):
    assert virtual["shards"] == {str(i): [6 * i, 6 * i + 3] for i in range(DEVICES)}


@pytest.mark.parametrize("case", CASES)
def test_several_devices_give_the_answers_of_one(virtual, case):
    alone, spread = np.array(virtual[case]["alone"]), np.array(virtual[case]["spread"])
    assert virtual[case]["device_counts"] == [DEVICES]
    assert agreement.gap(alone, spread) < agreement.LARGEST_GAP
    # Monte Carlo error is small enough here that answers handed back in the wrong order would show.
    half = spread.shape[1] // 2
    misplaced = np.hstack([np.roll(spread[:, :half], 2, axis=1), spread[:, half:]])
    assert agreement.gap(alone, misplaced) > agreement.LARGEST_GAP


def test_a_gpu_gives_the_answers_of_the_cpu():
    if jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    assert [str(row) for row in agreement.compare("gpu") if row.verdict != "yes"] == []


if __name__ == "__main__":
    print(json.dumps(on_virtual_devices()))
