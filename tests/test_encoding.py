from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass.encoding import InputSpace
from jaxbass.regression.output_map import principal_components

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.sampled_from(["a", "A", "b10", "b2"])), min_size=1))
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
    first = first.with_errors(y, scores[:, :2], 0 * scores[:, :2], weights, shared=False)
    root = first.correlation @ first.loadings + first.dropped
    covariance = np.cov(y.T, aweights=weights, ddof=0) * rows / (rows - 1)
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-9)
