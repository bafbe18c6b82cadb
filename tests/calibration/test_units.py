import pytest

import jaxbass
from jaxbass.report.findings import evaluation_answer


@pytest.fixture(scope="module")
def table():
    table = jaxbass.simulate(runs=20, particles=20).rename(columns={"run": "batch"})
    return table.assign(x1=table["x1"].map("{:.2f} °C".format))


@pytest.fixture(scope="module")
def study(table):
    return jaxbass.Study(table, "batch", ["x1", "x2"], ["area", "solidity"])


@pytest.fixture(scope="module")
def emulator(study):
    return jaxbass.train(study, forward="linear")


def test_a_sample_of_several_runs_is_refused_under_the_studys_own_column_name(emulator, table):
    with pytest.raises(jaxbass.InputError, match=r"mixes runs .* 'batch'"):
        emulator.calibrate(table[:40])


def test_units_reach_the_answers(emulator, study, table):
    assert emulator.units == {"x1": "°C"}
    assert "x1 (°C)" in repr(emulator.calibrate(table[:20]))
    assert "x1 (°C)" in evaluation_answer(jaxbass.evaluate(study, "ridge", folds=2)).text()
    with pytest.raises(jaxbass.InputError, match="°C"):
        emulator.calibrate(table[:20], known={"x1": "30 °F"})
