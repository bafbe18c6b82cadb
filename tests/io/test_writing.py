import gzip

import pandas as pd
import pytest

from jaxbass import read_table
from jaxbass.io.writing import write_table

NAMES = ["=1+1", "@sum", "-x", "+a", "'=2", "<b>a</b>", "$x_1$", "a/b", "007", "-1.5"]
TABLE = pd.DataFrame({"run": NAMES, "=x": -0.1, "feed": pd.Categorical(["=a", "b"] * 5)})


def test_text_cannot_run_and_nothing_else_changes(tmp_path):
    write_table(TABLE, tmp_path / "table.csv")
    header, *rows = (line.split(",") for line in (tmp_path / "table.csv").read_text().splitlines())
    assert header == ["run", "'=x", "feed"]
    assert [row[0] for row in rows] == [f"'{name}" for name in NAMES[:5]] + NAMES[5:]
    assert rows[0][1:] == ["-0.1", "'=a"]


def test_gzip_is_reproducible_and_reads_back(tmp_path):
    for name in ("a.csv.gz", "b.csv.gz"):
        write_table(TABLE, tmp_path / name)
    assert (tmp_path / "a.csv.gz").read_bytes() == (tmp_path / "b.csv.gz").read_bytes()
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()).startswith(b"run,")
    assert read_table(tmp_path / "a.csv.gz").to_dict("list") == TABLE.to_dict("list")


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "table.csv").write_text("earlier")
    with pytest.raises(UnicodeError):
        write_table(pd.DataFrame({"run": pd.Series(["fine", object(), "\ud800"], dtype=object)}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
