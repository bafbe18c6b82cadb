import datetime
import re
import struct
import zipfile

import openpyxl
import pandas as pd
import pytest

from jaxbass import InputError, read_study, read_table
from jaxbass.study.sample import FeatureGuide, read_sample

DESIGN = [["run", "heat", "time"], ["A", 15, 2], ["B", 15, 4.5], ["C", 35, 2], ["D", 35, 4.5]]
EXPECTED = pd.DataFrame(DESIGN[1:], columns=DESIGN[0]).to_dict("list")
PARTICLES = [["run", "size", "shade"], *([run, size, size / 8] for run in "ABCD" for size in (1.5, 4, 7.5))]


def save(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def rewrite(path, *changes):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(re.search(old, text) for text in parts.values())
        parts = {name: re.sub(old, new, text) for name, text in parts.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


def test_merged_cells_hold_for_every_row_and_a_merged_title_is_skipped(tmp_path):
    rows = [["Trial of May"], DESIGN[0], [None, "°C"], *DESIGN[1:]]
    table = read_table(save(tmp_path / "a.xlsx", ["A1:C1", "A2:A3", "C2:C3", "B4:B5", "B6:B7"], Plan=rows))
    assert (table.to_dict("list"), table.attrs["units"]) == (EXPECTED, {"heat": "°C"})


@pytest.mark.parametrize(
    "changes",
    [
        [("<fill>.*?</fill>", "<fill/>")],
        [
            (
                "http://schemas.openxmlformats.org/spreadsheetml/2006/",
                "http://purl.oclc.org/ooxml/spreadsheetml/",
            ),
            (
                "http://schemas.openxmlformats.org/officeDocument/2006/",
                "http://purl.oclc.org/ooxml/officeDocument/",
            ),
        ],
        [(r'(<row|<c) r="\w+"', r"\1")],
    ],
    ids=["empty fill", "strict", "no cell references"],
)
def test_workbooks_from_other_writers_are_read(tmp_path, changes):
    assert read_table(rewrite(save(tmp_path / "a.xlsx", Plan=DESIGN), *changes)).to_dict("list") == EXPECTED


def test_an_ods_workbook_is_read_with_its_merged_cells(tmp_path):
    def cell(value, row, column):
        if column == 1 and row in (2, 4):
            return "<table:covered-table-cell/>"
        span = ' table:number-rows-spanned="2"' if column == 1 and row else ""
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}{span}><text:p>{value}</text:p></table:table-cell>"

    rows = "".join(
        f"<table:table-row>{''.join(cell(value, i, j) for j, value in enumerate(row))}</table:table-row>"
        for i, row in enumerate(DESIGN)
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "plan.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Plan">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table(tmp_path / "plan.ods").to_dict("list") == EXPECTED


def test_a_binary_xls_workbook_is_read(tmp_path):
    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def start(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def cell(value, row, column):
        if isinstance(value, str):
            return record(0x204, struct.pack("<4HB", row, column, 0, len(value), 0) + value.encode())
        return record(0x203, struct.pack("<3Hd", row, column, 0, value))

    def entry(name, kind, child, sector, size):
        title = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", title, len(title), kind, 1, -1, -1, child, sector, size)

    # BIFF8 records, in sectors 2 to 9 of a compound file whose sectors 0 and 1 are its table and directory.
    book = start(5) + record(0x85, struct.pack("<I4B", 40, 0, 0, 4, 0) + b"Plan") + record(0xA) + start(0x10)
    book += b"".join(cell(value, i, j) for i, row in enumerate(DESIGN) for j, value in enumerate(row))
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x9i109i", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0, *[-1] * 108
    )
    sectors = struct.pack("<128i", -3, -2, *range(3, 10), -2, *[-1] * 118)
    directory = (entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)).ljust(512, b"\0")
    (path := tmp_path / "plan.xls").write_bytes(
        header + sectors + directory + (book + record(0xA)).ljust(4096, b"\0")
    )
    assert read_table(path).to_dict("list") == EXPECTED


@pytest.mark.parametrize("saved", ["", "0"], ids=["nothing", "a placeholder of zero"])
def test_formulas_with_no_saved_values_are_named_where_they_are_needed(tmp_path, saved):
    rows = [[*DESIGN[0], "kelvin"], *([*row, "=B2+273"] for row in DESIGN[1:])]
    design = rewrite(save(tmp_path / "plan.xlsx", Plan=rows), ("<v ?/>|<v></v>", f"<v>{saved}</v>"))
    particles = save(tmp_path / "particles.xlsx", Data=PARTICLES)
    with pytest.raises(InputError, match="'kelvin' holds formulas with no saved values, first on line 2"):
        read_study(particles, design=design, conditions=["kelvin"])
    assert (
        read_study(particles, design=design, conditions=["heat"]).design["heat"].tolist() == EXPECTED["heat"]
    )
    assert read_table(rewrite(design, ("</f><v>0?</v>", "</f><v>288</v>")))["kelvin"].tolist() == [288] * 4


def test_dates_and_durations_in_a_workbook_are_numbers(tmp_path):
    rows = [
        [run, datetime.date(2025, 2, 3 + 2 * i), datetime.timedelta(hours=10.5 * i)]
        for i, run in enumerate("ABCD")
    ]
    design = save(tmp_path / "plan.xlsx", Plan=[["run", "cast", "cure"], *rows])
    study = read_study(save(tmp_path / "p.xlsx", Data=PARTICLES), design=design, conditions=["cast", "cure"])
    assert study.design.to_dict("list") == {"cast": [0, 2, 4, 6], "cure": [0, 10.5, 21, 31.5]}
    assert study.units == {"cast": "days since 2025-02-03", "cure": "hours"}


def test_a_sheet_is_chosen_in_each_workbook_that_has_it(tmp_path):
    design = save(tmp_path / "plan.xlsx", Old=DESIGN[:3], Plan=DESIGN)
    one = save(tmp_path / "one.xlsx", Data=PARTICLES)
    two = save(tmp_path / "two.xlsx", Raw=PARTICLES[:4], Data=PARTICLES)
    for source, sheet in ((one, "plan"), (two, ["Plan", "Data"])):
        study = read_study(source, design=design, conditions=["heat"], sheet=sheet)
        assert len(study.table) == 12
    with pytest.raises(InputError, match=r"two\.xlsx: .* none is called 'Plan'\. Choose one with --sheet"):
        read_study(two, design=design, conditions=["heat"], sheet="Plan")
    with pytest.raises(InputError, match=r"no sheet 'Dta'\. Did you mean 'Data'"):
        read_study(one, design=design, conditions=["heat"], sheet=["Plan", "Dta"])
    assert (
        len(read_sample(two, FeatureGuide.of(study.particles, study.features), sheet="Raw")[0].particles) == 3
    )


def test_one_workbook_may_hold_both_the_design_and_the_particles(tmp_path):
    book = save(tmp_path / "all.xlsx", Data=PARTICLES, Plan=DESIGN)
    study = read_study(book, design=book, conditions=["heat"], sheet=["Plan", "Data"])
    assert (study.design["heat"].tolist(), study.features) == (EXPECTED["heat"], ["size", "shade"])


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_built(tmp_path):
    path = rewrite(
        save(tmp_path / "a.xlsx", Plan=DESIGN), ('r="5"', 'r="1000000"'), ('r="C5"', 'r="XFD1000000"')
    )
    with pytest.raises(InputError, match="cells; the limit is"):
        read_table(path)
