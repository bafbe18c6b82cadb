"""What calamine does not report of a zipped workbook: unsaved formulas, padded numbers, merged ods cells."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from jaxbass.basics.limits import enforce

Place = tuple[int, int]  # row and column, from 0


@dataclass
class SheetDetails:
    """Cells of one sheet that need more than their stored value."""

    unsaved: list[Place] = field(default_factory=list)  # formulas with no saved result
    digits: dict[Place, int] = field(default_factory=dict)  # numbers shown with leading zeros, as 007
    merged: list[tuple[Place, Place]] = field(default_factory=list)  # first and last cell of each range


def xlsx_details(archive: ZipFile, sheet: str) -> SheetDetails:
    """The details of a sheet of an xlsx workbook, which is refused if it is past the limit on cells."""
    book = fromstring(archive.read("xl/workbook.xml"))
    padded, details = _padded_styles(archive), SheetDetails()
    results: dict[Place, str] = {}
    row = height = width = 0
    with archive.open(_sheet_part(archive, book, sheet)) as part:
        for line in (element for _, element in iterparse(part) if element.tag.rpartition("}")[2] == "row"):
            row = int(line.get("r", row + 1))
            for column, cell in _filled_cells(line):
                height, width = row, max(width, column + 1)
                if cell.get("s") in padded:
                    details.digits[row - 1, column] = padded[cell.attrib["s"]]
                if cell[0].tag.rpartition("}")[2] == "f":
                    # In a cell of the type "str", no value means that the result is the empty text.
                    results[row - 1, column] = cell.findtext("{*}v") or (
                        "''" if cell.get("t") == "str" else ""
                    )
            line.clear()
            enforce("cells", height * width, "it")
    # XlsxWriter saves 0 as the result of every formula, and asks for them to be calculated on opening.
    stale = book.find("{*}calcPr[@fullCalcOnLoad]") is not None and set(results.values()) == {"0"}
    details.unsaved = [place for place, result in results.items() if stale or not result]
    return details


def _sheet_part(archive: ZipFile, book: Element, sheet: str) -> str:
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    ids = {entry.get("name"): _attributes(entry)["id"] for entry in book.iterfind("{*}sheets/{*}sheet")}
    return posixpath.normpath(posixpath.join("/xl", targets[ids[sheet]])).lstrip("/")


def _padded_styles(archive: ZipFile) -> dict[str, int]:
    """The number of digits for each style whose number format is all zeros, such as 000."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = fromstring(archive.read("xl/styles.xml"))
    codes = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind("*/{*}numFmt")}
    formats = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): len(code) for index, code in enumerate(formats) if re.fullmatch("00+", code)}


def _filled_cells(line: Element) -> Iterator[tuple[int, Element]]:
    column = 0
    for cell in line:
        letters = cell.get("r", "").rstrip("0123456789")
        column = 0 if letters else column + 1
        for letter in letters:
            column = 26 * column + ord(letter) - ord("A") + 1
        if len(cell):
            yield column - 1, cell


def ods_details(archive: ZipFile, sheet: str) -> SheetDetails:
    """The details of a sheet of an ods workbook."""
    tables = fromstring(archive.read("content.xml")).iterfind(".//{*}table")
    table = {_attributes(table).get("name"): table for table in tables}[sheet]
    details, row = SheetDetails(), 0
    for line in table.iterfind(".//{*}table-row"):
        column = 0
        for element in line:
            cell = _attributes(element)
            rows, columns = (int(cell.get(f"number-{kind}-spanned", 1)) for kind in ("rows", "columns"))
            if rows * columns > 1:
                details.merged.append(((row, column), (row + rows - 1, column + columns - 1)))
            if "formula" in cell and "value-type" not in cell and not len(element):
                details.unsaved.append((row, column))
            column += int(cell.get("number-columns-repeated", 1))
        row += int(_attributes(line).get("number-rows-repeated", 1))
    return details


def _attributes(element: Element) -> dict[str, str]:
    """Attributes by name alone, since Strict OOXML has other namespaces than the usual kind."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}
