"""Numbers as people write them read the same from a file and from a DataFrame."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbass import InputError, Study, read_study, read_table
from jaxbass.io import bulk


@pytest.fixture(params=["file", "frame"])
def study_of(request, tmp_path):
    """A study of a run for each cell of a condition `c`, or of three runs with the cells as a feature `f`."""

    def build(c=None, f=None, **options):
        c, f = c or [1, 2, 3], f or [0.5, 2.25]
        rows = [(f"R{run}", cell, value) for run, cell in enumerate(c) for value in f]
        table = pd.DataFrame(rows, columns=["run", "c", "f"])
        if request.param == "frame":
            return Study(table, conditions=["c"], **options)
        table.to_csv(tmp_path / "study.csv", index=False)
        return read_study(tmp_path / "study.csv", conditions=["c"], **options)

    return build


@pytest.mark.parametrize(
    "cell", ["−1.2", "–1.2", "‐1.2", "- 1.2", "(1.2)", "1.2-", "1.2−", "−12e−1", "-0.12×10^1"]
)
def test_every_spelling_of_a_negative_number_is_read(study_of, cell):
    assert study_of(f=[cell, "0.7", cell]).particles[0][:, 0].tolist() == [-1.2, 0.7, -1.2]
    assert study_of(c=[cell, "0.7", "3"]).design["c"].tolist() == [-1.2, 0.7, 3]


@pytest.mark.parametrize("cells", [["<700", "810.5", ">900"], ["≤ 700", "810.5", ">=900"]])
def test_a_cell_beyond_a_limit_is_kept_there_with_a_note(study_of, cells):
    study = study_of(f=cells)
    assert study.particles[0][:, 0].tolist() == [700, 810.5, 900]
    assert "6 cells of column 'f' marked < or > kept at the limit" in study.describe(brief=True)


@pytest.mark.parametrize("cell", ["<LOD", "< LOQ", "BDL", "below detection", "over range"])
def test_a_cell_beyond_an_unstated_limit_is_refused(study_of, cell):
    with pytest.raises(InputError, match=f"'f' has cells such as '{cell}'"):
        study_of(f=[cell, *map(str, np.arange(9) * 1.5)])


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["40 °C", "60°C", "−5 ºC"], [40, 60, -5], "°C"),
        (["1 day", "2 days", "7 days"], [1, 2, 7], "day"),
        (["0", "0,5 µM", "10uM"], [0, 0.5, 10], "µM"),
        (["5 mg/L", "1 200 mg/L", "1e-2 mg/L"], [5, 1200, 0.01], "mg/L"),
        (["2 passes", "3 passes", "5 passes"], [2, 3, 5], "passes"),
        (["$5", "$7.50", "$10"], [5, 7.5, 10], "$"),
        (["0", "5%", "20 %"], [0, 0.05, 0.2], "fraction"),
        (["2024-03-02", "2024-03-01 12:00", "2024-04-01"], [1, 0.5, 31], "days since 2024-03-01"),
        (["01/03/2024", "02/03/2024", "13/03/2024"], [0, 1, 12], "days since 2024-03-01"),
        (["3/1/24", "3/2/24", "3/13/24"], [0, 1, 12], "days since 2024-03-01"),
        (["01.03.2024", "02.03.2024", "01.04.2024"], [0, 1, 31], "days since 2024-03-01"),
        (["1 Mar 2024", "02-Mar-24", "April 1, 2024"], [0, 1, 31], "days since 2024-03-01"),
        (["0:30", "1:45:00", "26:00"], [0.5, 1.75, 26], "hours"),
        (["9:30 AM", "12:15 PM", "1:00 pm"], [9.5, 12.25, 13], "hours"),
        ([datetime.date(2024, 3, day) for day in (1, 2, 9)], [0, 1, 8], "days since 2024-03-01"),
        (
            list(pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-09"])),
            [0, 1, 8],
            "days since 2024-03-01",
        ),
        ([datetime.timedelta(hours=hours) for hours in (1.5, 3, 30)], [1.5, 3, 30], "hours"),
    ],
)
def test_a_condition_with_a_unit_is_a_number(study_of, cells, values, unit):
    study = study_of(c=cells)
    np.testing.assert_allclose(study.design["c"], values)
    assert study.units == {"c": unit}
    assert f"to {max(values):g} {unit}, 3 values" in study.describe()


@pytest.mark.parametrize(
    "cells",
    [
        ["793b", "983b", "12b"],
        ["304L", "316L", "904L"],
        ["1a", "1d", "1h"],
        ["2D", "3D", "4D"],
        ["1 red", "2 blue", "3 red"],
        ["1:10", "1:20", "1:50"],
        ["50:50", "60:40", "70:30"],
        ["1.2.10", "1.3.11", "2.1.12"],
        ["<5", ">5", ">50"],
        ["10-20", "20-30", "30-40"],
    ],
)
def test_labels_that_start_with_a_digit_stay_labels(study_of, cells):
    assert study_of(c=cells).design["c"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["40 °C", "60 °C", "350 K"], "'350 K' in run R2. It mixes units"),
        (["30 min", "45 min", "1 h"], "mixes units: it has '1 h' beside '30 min'"),
        (["1 mM", "2 mM", "3 mm"], "mixes units"),
        (["5%", "20", "30"], "mixes units: it has '5%' beside '20'"),
        (["01/02/2024", "03/02/2024", "05/02/2024"], "could start with the day or with the month"),
        (["2024-01-02", "2024-01-03", "later"], "'later' in run R2"),
        (["Co", "CO", "Ni"], "differ only in letter case: 'Co', 'CO'"),
        (["solid", "Solid", "SOLID"], "differ only in letter case"),
    ],
)
def test_a_doubtful_condition_is_refused_with_the_cause(study_of, cells, message):
    with pytest.raises(InputError, match=message):
        study_of(c=cells)


def test_a_number_that_could_be_two_is_refused_and_not_dropped(study_of):
    with pytest.raises(InputError, match=r"'1,250'.* could be 1\.250 or 1250"):
        study_of(f=["980", "1,250", "870", "640", "515", "420"])


def test_a_name_tells_minutes_and_seconds_from_hours_and_minutes():
    table = pd.DataFrame({"run": list("ABC"), "mix (min)": ["0:30", "1:15", "12:00"], "f": [1.5, 0.2, 4]})
    study = Study(table, conditions=["mix (min)"])
    assert (study.design["mix (min)"].tolist(), study.units) == ([0.5, 1.25, 12], {"mix (min)": "minutes"})


def test_remarks_in_a_sparse_column_stop_nothing():
    table = pd.DataFrame({"run": np.arange(30) // 10, "c": np.arange(30) // 10, "f": np.sqrt(np.arange(30))})
    remarks = pd.Series({1: "3", 2: "5 mm", 11: "<LOD", 12: "7", 13: "9", 21: "1", 22: "2"})
    assert Study(table.assign(remark=remarks), conditions=["c"]).features == ["f"]


def test_mixed_units_may_be_labels_but_never_a_feature(study_of):
    cells = ["30 min", "45 min", "1 h"]
    assert study_of(c=cells, categorical=["c"]).design["c"].tolist() == cells
    for options in ({}, {"features": ["f"]}):
        with pytest.raises(InputError, match=r"'f' mixes units: it has '1\.2 mm' beside '800 µm'"):
            study_of(f=["800 µm", "950 µm", "1.2 mm"], **options)


def test_a_feature_keeps_its_unit(study_of):
    study = study_of(f=["<2 µm²", "3.5 µm²", "4 um^2"])
    assert study.particles[0][:, 0].tolist() == [2, 3.5, 4]
    assert "Features: f (µm²)" in study.describe(brief=True)


@pytest.mark.parametrize("name", ["Area (μm²)", "H₂O", "Δρ", "d (Å)"])
@pytest.mark.parametrize("rows", [1, 12])
def test_a_short_utf8_file_is_read_as_utf8(tmp_path, name, rows):
    (path := tmp_path / "a.csv").write_text(f"{name},b\n" + "10.5,−0.9\n" * rows, encoding="utf-8")
    assert read_table(path).to_dict("list") == {name: [10.5] * rows, "b": [-0.9] * rows}


def test_a_decimal_comma_before_a_unit_is_not_taken_for_thousands(tmp_path):
    (path := tmp_path / "a.csv").write_text("a;b\nx;1,250 mm\ny;2,500 mm\n")
    assert read_table(path)["b"].tolist() == [1.25, 2.5]


@pytest.mark.parametrize(
    ("usual", "last", "value"), [("2.5", "<0.5", 0.5), ("2.5", "(1.5)", -1.5), ("5%", "20", "20")]
)
def test_a_late_spelling_in_a_long_file_is_seen(tmp_path, monkeypatch, usual, last, value):
    monkeypatch.setattr(bulk, "START_BYTES", 256)
    rows = [f"a,b,{usual}\n"] * (256 // len(f"a,b,{usual}\n")) + [f"a,b,{last}\n"] * 200
    (path := tmp_path / "long.csv").write_text("p,q,r\n" + "".join(rows))
    assert read_table(path)["r"].iloc[-1] == value


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.lists(st.integers(-99_999, 99_999), min_size=1, max_size=6),
    st.sampled_from(["-{}", "−{}", "({})", "{}-"]),
    st.sampled_from(["", " °C", "mm", " kg/m³"]),
    st.sampled_from(".,"),
)
def test_any_signed_numbers_with_a_unit_come_back(tmp_path_factory, hundredths, negative, unit, mark):
    values = [number / 100 for number in hundredths]
    cells = [(negative if value < 0 else "{}").format(f"{abs(value):.2f}") + unit for value in values]
    path = tmp_path_factory.getbasetemp() / "signed.csv"
    path.write_text("n;v\n" + "".join(f"7;{cell.replace('.', mark)}\n" for cell in cells), encoding="utf-8")
    table = read_table(path)
    assert (table["v"].tolist(), table.attrs["units"].get("v", "")) == (values, unit.strip())
