import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbass
from jaxbass import InputError
from jaxbass.basics.intervals import highest_density
from jaxbass.calibration.posterior import Posterior
from jaxbass.storage import archive as storage


@pytest.fixture
def saved(tmp_path):
    draws = pd.DataFrame({"a": np.arange(500.0), "kind": pd.Categorical(["p"] * 500, ["p", "q"])})
    Posterior("joint", draws, draws).save(tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"a,b\n1,2\n",
        lambda data: data[:2000] + b"?" + data[2001:],
    ],
)
def test_a_truncated_foreign_or_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(InputError, match="not a file that jaxbass saved"):
        jaxbass.load(saved)


@pytest.mark.parametrize("released", [False, True])
def test_no_flipped_bit_loads_as_other_numbers(tmp_path, released):
    """Format 1 has no checksum over the zip's own dates and the like, which hold none of the data."""
    path, draws = tmp_path / "saved", pd.DataFrame({"a": np.arange(600.0)})
    Posterior("joint", draws, draws[:2]).save(path)
    whole = (Path(__file__).parent / "format_1" / "posterior.jaxbass" if released else path).read_bytes()
    path.write_bytes(whole)
    expected, loaded = jaxbass.load(path), []
    for place in [*range(0, 900, 2), *range(len(whole) - 400, len(whole))]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 7]) + whole[place + 1 :])
        with suppress(InputError):
            loaded.append(jaxbass.load(path))
    assert released or not loaded
    assert all(each.draws.equals(expected.draws) for each in loaded)


def test_names_that_the_format_uses_are_free_for_conditions(tmp_path):
    draws = pd.DataFrame({"a/b": [1.0, 2.0], "values": pd.Categorical(["p", "q"])})
    known = {"kind": "joint", "array": {"kind": "surface"}}
    Posterior("joint", draws, draws, known).save(tmp_path / "saved")
    loaded = jaxbass.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.draws, draws)
    assert loaded.known == known


@pytest.mark.parametrize(
    ("manifest", "message"),
    [({"version": 99}, "newer jaxbass"), ({"version": 1, "object": {"Popen": {"args": "ls"}}}, "not a file")],
)
def test_a_newer_format_or_an_unlisted_class_is_refused(saved, manifest, message):
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr(storage.MANIFEST, json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        jaxbass.load(saved)


def test_an_interrupted_save_leaves_the_earlier_file(saved, monkeypatch):
    before, posterior = saved.read_bytes(), jaxbass.load(saved)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        posterior.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(-50, 50), min_size=1, max_size=20), st.floats(0.05, 0.99))
def test_highest_density_is_the_shortest_interval_that_holds_the_level(values, level):
    draws = np.array(values, float)
    lower, upper = highest_density(draws, level)

    def holds(low, high):
        return np.sum((draws >= low) & (draws <= high)) >= level * len(draws)

    assert holds(lower, upper)
    assert upper - lower == min(high - low for low in draws for high in draws if holds(low, high))
