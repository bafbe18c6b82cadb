import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from jaxbass import InputError, read_table
from jaxbass.basics.limits import LIMITS

CLEAN = "run,feed,Area (µm²),AR\n007,solid,1250.5,1.125\n008,solution,80.25,-0.5\n1.10,solid,3,2.5\n"
EXPECTED = {
    "run": ["007", "008", "1.10"],
    "feed": ["solid", "solution", "solid"],
    "Area (µm²)": [1250.5, 80.25, 3.0],
    "AR": [1.125, -0.5, 2.5],
}
HEAD, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",").replace("1,10", "1.10")
MESSY = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "latin-1, CR": CLEAN.replace("\n", "\r").encode("latin-1"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "no last newline": CLEAN.strip(),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250", "1.250"),
    "thousands spaces": GERMAN.replace("1250", "1\u202f250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "sep line": "sep=;\n" + GERMAN,
    "exponents": CLEAN.replace("80.25", "8.025e+001").replace("-0.5", "−5E-1"),
    "stray spaces": CLEAN.replace(",", " , "),
    "empty rows": f"\n,,,\n{HEAD}\n{ROWS[0]} \n,,,\n{ROWS[1]}{ROWS[2]}\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on data": HEAD + BODY.replace("\n", ",\n"),
    "title and metadata": "Results of 3 May,,,\nMagnification,500\nOperator,AB\n\n" + CLEAN,
    "units": f"{HEAD},,µm²,-\n{BODY}",
    "unit of a ratio": f"{HEAD}-,-,µm²,1\n{BODY}",
    "group names": "Design,,Shape,\n" + CLEAN,
    "comment": f"# exported\n{HEAD}{ROWS[0]}# paused\n{ROWS[1]}{ROWS[2]}",
    "repeated header": HEAD + ROWS[0] + HEAD.upper() + ROWS[1] + ROWS[2],
    "summary rows": CLEAN + "Mean value,,444.6,1.04\nSkew,,1,2\nMinimum,,3,-0.5\n",
    "note at the foot": CLEAN + "\nEnd of report\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("content", MESSY.values(), ids=MESSY)
def test_a_messy_file_reads_as_the_clean_one(read, content):
    assert read(content).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        " \tArea\tMean\n1\t80\t3.5\n2\t90\t4.5\nMean\t85\t4\nSD\t7.1\t0.7\nMin\t80\t3.5\nMax\t90\t4.5\n",
        " ,Label,Area\n1,,80\n2,,90\n3,Mean,85\n4,SD,7.1\n5,Min,80\n6,Max,90\n",
        " ,Label,Area\n1,a.tif,80\n2,a.tif,90\n3,Mean,85\n4,SD,7.1\n5,Min,80\n6,Max,90\n",
    ],
)
def test_imagej_summary_rows_are_skipped_and_counted(read, content):
    table = read(content)
    assert table["Area"].tolist() == [80, 90]
    assert "4 summary rows" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("run,x\nlow,1\nmin,2\nmax,3\n", {"run": ["low", "min", "max"], "x": [1, 2, 3]}),
        ("x,filter\n1,box\n2,mean\n3,box\n", {"x": [1, 2, 3], "filter": ["box", "mean", "box"]}),
        ("run,agent\nNA,None\nB,salt\n", {"run": ["NA", "B"], "agent": ["None", "salt"]}),
        ("jar,x\n007,1\n010,2\n", {"jar": ["007", "010"], "x": [1, 2]}),
        ("a,m,s\n1,2,3\n", {"a": [1], "m": [2], "s": [3]}),
        ("Mean Area\n1.5\n2.5\n", {"Mean Area": [1.5, 2.5]}),
        ("a    b\n1.5  2\n4    5.25\n", {"a": [1.5, 4], "b": [2, 5.25]}),
        ("fat,1100,1102\n2,0.5,4\n3,1,2\n", {"fat": [2, 3], "1100": [0.5, 1], "1102": [4, 2]}),
        ("Cells,,Nuclei\nArea,AR,Area\n5,2,1\n", {"Cells_Area": [5], "Cells_AR": [2], "Nuclei_Area": [1]}),
        ("D, max;D, min\n1,5;2,5\n3,5;4,5\n", {"D, max": [1.5, 3.5], "D, min": [2.5, 4.5]}),
        ("a;b\n1,125;2,250\n", {"a": [1.125], "b": [2.25]}),
        ("a\tb\n1.125\t2.250\n", {"a": [1.125], "b": [2.25]}),
        ("a,b\n45%,1\n2.5%,2\n", {"a": [0.45, 0.025], "b": [1, 2]}),
        ('a,note\n1,"two\nlines"\n2,5" sieve\n', {"a": [1, 2], "note": ["two\nlines", '5" sieve']}),
        ("a,dose\n1,0.5\n2,2\n3,off\n4,off\n", {"a": [1, 2, 3, 4], "dose": [0.5, 2, "off", "off"]}),
        ("run,x\nA,off\nB,1\nC,off\n", {"run": ["A", "B", "C"], "x": ["off", "1", "off"]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_data_that_looks_like_mess_is_kept(read, content, expected):
    assert read(content).to_dict("list") == expected


def test_text_among_numbers_is_missing_and_counted(read):
    table = read("a,b\n1,2.5\n2,saturated\n3,n/a\n4,1.5\n5,\n6,3\n")
    np.testing.assert_array_equal(table["b"], [2.5, np.nan, np.nan, 1.5, np.nan, 3])
    assert "1 text cell among the numbers of column 'b'" in table.attrs["notes"][0]
    assert "line 3: 'saturated'" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\n1\t80\n2\t1,250\n", "'1,250' on line 3, column 'b', could be 1.250 or 1250"),
        ("a;b\n1;80\n2;1.250\n", "'1.250' on line 3, column 'b'"),
        ("a,b\n1.5,2\n2,5,3\n4,1\n", "line 3 has 3 cells, but the header on line 1 has 2"),
        ("a\n1,5\n2,5\n", "line 2 has 2 cells"),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 of line 1 are both named 'a'"),
        ("1.5,2.5\n3.5,4.5\n", "line 1 holds data, but no line above names"),
        ("a,b\n1,2\n\nb,a\n3,4\n", "line 4 starts a second table"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 opens a quotation mark"),
        (" \n\n", "it is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text table"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"PAR1 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "protected by a password"),
    ],
)
def test_a_doubtful_file_gets_its_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read(content)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_table(path)


@pytest.mark.parametrize("kind", ["rows", "columns", "cells", "bytes"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_limits(read, monkeypatch, kind, pack):
    monkeypatch.setitem(LIMITS, kind, 3)
    with pytest.raises(InputError, match=f"{kind}; the limit is 3"):
        read(pack(CLEAN.encode()))


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Cover sheet"
    sheet = book.create_sheet("Data")
    rows = [[7, "solid", 1250.5, 1.125], ["008", "solution", "80,25", -0.5], ["1.10", "solid", 3, "2,5"]]
    for row in [["Results"], [], list(EXPECTED), *rows]:
        sheet.append([None, *row])
    sheet["B4"].number_format = "000"
    book.save(path := tmp_path / "book.xlsx")
    assert read_table(path).to_dict("list") == EXPECTED

    book.copy_worksheet(sheet).title = "Again"
    book.save(path)
    with pytest.raises(InputError, match="sheets 'Data', 'Again' all hold tables"):
        read_table(path)
    assert read_table(path, sheet="again").to_dict("list") == EXPECTED


def test_parquet_keeps_a_named_index(tmp_path):
    pd.DataFrame(EXPECTED).set_index("run").to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet").to_dict("list") == EXPECTED


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), max_size=6),
    name=st.text("aZéüµ²°Å_/()", max_size=5),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", ",,", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, rows, name, dialect, encoding, ending):
    # A few Windows-1252 names, such as Å°, have the very bytes of another name in UTF-8.
    assume(
        encoding != "cp1252" or name.isascii() or "\ufffd" in name.encode(encoding).decode(errors="replace")
    )
    table = pd.DataFrame([(0.5, 0.25), *rows], columns=["first", f"Area{name}"])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    table.to_csv(
        path, index=False, sep=dialect[0], decimal=dialect[1], encoding=encoding, lineterminator=ending
    )
    assert read_table(path).to_dict("list") == table.to_dict("list")


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.lists(st.sampled_from([*',,;\t\n\n\r" #.-10', "a", "Mean", "µm", "NA", "2.5", "1,250"]), max_size=25)
)
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "junk.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        outcome = read_table(path).columns.is_unique
    except InputError as error:
        outcome = "junk.csv" in str(error)
    assert outcome


def test_a_parquet_table_has_notes_as_any_other(tmp_path):
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet").attrs["notes"] == []
