import numpy as np
import pandas as pd
import pytest

import jaxbass


def _table(runs=12, particles=20, seed=0):
    """x1 moves the mean of f1, x2 the spread of f2 and feed the mean of f3; x3 moves nothing."""
    rng = np.random.default_rng(seed)
    design = pd.DataFrame(rng.uniform(size=(runs, 3)), columns=["x1", "x2", "x3"])
    design["run"] = [f"r{number:02}" for number in range(runs)]
    design["feed"] = np.resize(["solid", "solution"], runs)
    table = design.loc[design.index.repeat(particles)].reset_index(drop=True)
    noise = rng.normal(size=(3, len(table)))
    return table.assign(
        f1=4 * table["x1"] + noise[0],
        f2=np.exp(3 * table["x2"]) * noise[1],
        f3=3 * (table["feed"] == "solid") + noise[2],
    )


@pytest.fixture(scope="session")
def make_table():
    return _table


@pytest.fixture(scope="session")
def make_study():
    def make(table=None, conditions=("feed", "x1"), **size):
        table = _table(**size) if table is None else table
        return jaxbass.Study(table, conditions=conditions, features=["f1", "f2", "f3"])

    return make


@pytest.fixture(scope="session")
def study(make_study):
    return make_study()


@pytest.fixture(scope="session")
def assert_same():
    def check(first, second):
        for name in ("predictions", "metrics", "probabilities", "details", "diagnostics"):
            pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)

    return check
