from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import InputError
from jaxbass.encoding import InputSpace
from jaxbass.regression.output_map import principal_components

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.sampled_from(["a", "B", "b10", "b2"])), min_size=1))
def test_decoding_undoes_encoding_and_the_ends_are_exact(rows):
    table = pd.DataFrame(rows, columns=["x", "feed"])
    space = InputSpace.of(table, ["feed"])
    back = space.decode(space.encode(table[["feed", "x"]]))
    assert list(back["feed"]) == list(table["feed"])
    np.testing.assert_allclose(back["x"], table["x"], atol=1e-6)
    assert (back["x"].min(), back["x"].max()) == (table["x"].min(), table["x"].max())


@seeded
@given(st.integers(2, 12), st.integers(1, 8), st.booleans(), st.integers(0, 99))
def test_kept_and_dropped_components_make_up_the_covariance(rows, columns, scale, seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.normal(size=(rows, columns)) * rng.uniform(1, 9, columns), rng.uniform(1, 3, rows)
    outputs, scores, _ = principal_components(y, weights, list("abcdefgh"[:columns]), scale)
    np.testing.assert_allclose(outputs.centre + scores @ outputs.loadings, y, atol=1e-9)
    # A fit that explains nothing leaves all of the covariance, whichever way the components are split.
    first = replace(outputs, loadings=outputs.loadings[:2])
    first = first.with_errors(y, scores[:, :2], scores[:, :2], weights, shared=False)
    root = first.correlation @ first.loadings + first.dropped
    covariance = np.cov(y.T, aweights=weights, ddof=0) * rows / (rows - 1)
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-9)


def test_levels_are_read_as_a_study_reads_them():
    table = pd.DataFrame({"feed": ["solid", "Solid ", "solid", "gel"]})
    space = InputSpace.of(table, ["feed"])
    assert space.levels == {"feed": ["gel", "solid"]}
    assert space.encode(table)[:, 0].tolist() == [1, 1, 1, 0]
    with pytest.raises(InputError, match="differ only in letter case: 'Co', 'CO'"):
        InputSpace.of(pd.DataFrame({"gas": ["Co", "CO", "Ar"]}), ["gas"])


def test_a_saved_space_whose_levels_differ_in_case_keeps_them_apart():
    space = InputSpace(["feed"], {"feed": ["Solid", "solid"]}, np.zeros(1), np.ones(1))
    assert space.encode({"feed": ["solid", "Solid"]})[:, 0].tolist() == [1, 0]


def test_values_are_read_in_each_inputs_unit():
    frame = pd.DataFrame({"cast": [0, 20], "heat": [-10, 30], "cure": [1, 3]})
    space = InputSpace.of(frame, units={"cast": "days since 2024-03-01", "heat": "°C", "cure": "hours"})
    point = {"cast": "2024-03-06", "heat": "(5) °C", "cure": "1:30"}
    assert space.encode(point).tolist() == [[0.25, 0.125, 0.25]]
    assert [space.number(name, value, name) for name, value in point.items()] == [5, -5, 1.5]
    for value, message in (
        ("300 K", "is in K, where °C"),
        ("<5", "finite"),
        ("2024-03-06", "a date"),
        ([1], "finite"),
    ):
        with pytest.raises(InputError, match=f"known heat .*{message}"):
            space.number("heat", value, "known heat")
