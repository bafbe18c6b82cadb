import numpy as np
import pandas as pd
import pytest

from jaxbass import InputError
from jaxbass.study.batch import split_samples
from jaxbass.study.sample import FeatureGuide, read_sample

GUIDE = FeatureGuide.of([np.arange(1.0, 9)[:, None]], ["area"])


def areas(samples, column="sample"):
    found = {}
    for name, opener in split_samples(samples, column, GUIDE, []).items():
        try:
            found[name] = read_sample(opener(), GUIDE)[0].particles.ravel().tolist()
        except InputError as error:
            found[name] = str(error)
    return found


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_a_table_is_split_by_its_column_or_its_runs_and_blanks_are_named():
    table = pd.DataFrame({"Sample": ["b", "A", "A ", None], "area": [1.0, 2, 3, 4]})
    assert areas(table) == {"(no name)": "Column 'Sample' is blank for 1 particle.", "A": [2, 3], "b": [1]}
    assert areas(table[:2].rename(columns={"Sample": "run"})) == {"A": [2], "b": [1]}
    with pytest.raises(InputError, match="no column 'lot'"):
        areas(table, "lot")


def test_each_file_and_subfolder_is_a_sample_and_a_bad_one_spoils_no_other(tmp_path):
    files = {"S10.csv": "area\n1\n", "S2/a.csv": "area\n2\n", "S2/b.csv": "area\n3\n", "S3.csv": "size\n4\n"}
    (write(tmp_path, files) / "S4.csv.gz").write_bytes(b"\x1f\x8bbroken")
    found = areas(tmp_path)
    assert list(found) == ["S2", "S3", "S4", "S10"]
    assert (found["S2"], found["S10"]) == ([2, 3], [1])
    assert "lacks 1 feature" in found["S3"]
    assert "Cannot read" in found["S4"]


def test_a_column_names_samples_across_files_as_typed(tmp_path):
    write(tmp_path, {"a.csv": "jar,area\n007,1\n7.10,2\n", "b.csv": "JAR;area\n007;3,5\n"})
    assert areas(tmp_path, "jar") == {"007": [1, 3.5], "7.10": [2]}
    with pytest.raises(InputError, match="no column 'lot'"):
        areas(tmp_path, "lot")


@pytest.mark.parametrize(
    ("column", "values", "divides"),
    [
        ("Sample_ID", [1, 2, 3, 4], True),
        ("Label", list("aabb"), True),
        ("Label", [1, 2, 1, 2], False),
        ("Name", list("abcd"), False),
        ("class", list("aabb"), False),
    ],
)
def test_only_labels_of_samples_divide_a_sample(column, values, divides):
    sample, _ = read_sample(pd.DataFrame({column: values, "area": [1.0, 2, 3, 4]}), GUIDE)
    assert bool(sample.divisions) == divides
