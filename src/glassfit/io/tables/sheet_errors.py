"""The cells of an xlsx sheet that hold an error, or a formula that was never calculated.

calamine returns both as empty cells, so they are looked up in the sheet's XML.
"""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

NO_RESULT = "a formula without a saved result"

_WORKBOOK, _RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
# These two only avoid parsing a large sheet that has no such cells.
_ERROR_TYPE = re.compile(rb"""t=["']e["']""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_REFERENCE = re.compile(r"([A-Z]+)(\d+)")


def cells_without_values(data: bytes, sheet: str) -> dict[tuple[int, int], str]:
    """Return what each such cell holds, by its row and column counted from 0."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            book = ElementTree.fromstring(archive.read(_WORKBOOK))
            xml = archive.read(_sheet_path(book, archive.read(_RELATIONS), sheet))
    except (zipfile.BadZipFile, KeyError):  # another kind of workbook
        return {}
    if not (_ERROR_TYPE.search(xml) or _FORMULA.search(xml)):
        return {}
    found, zeros, has_results = {}, [], False
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if not row.tag.endswith("}row"):
            continue
        space = row.tag.removesuffix("row")
        for cell in row:
            kind, value = cell.get("t"), cell.findtext(f"{space}v")
            if kind != "e" and cell.find(f"{space}f") is None:
                continue
            if not (place := _place(cell.get("r", ""))):
                continue
            if kind == "e":
                found[place] = f"the error {value!r}"
            elif not value and kind not in ("str", "inlineStr"):
                found[place] = NO_RESULT
            elif value == "0":
                zeros.append(place)
            else:
                has_results = True
        row.clear()
    # XlsxWriter, which pandas uses, saves 0 for every formula and asks Excel to calculate them.
    if not has_results and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None:
        found |= dict.fromkeys(zeros, NO_RESULT)
    return found


def _sheet_path(book: ElementTree.Element, relations: bytes, name: str) -> str:
    sheets = {each.get("name"): each.attrib for each in book.iterfind("{*}sheets/{*}sheet")}
    ids = {key.rpartition("}")[2]: value for key, value in sheets[name].items()}
    paths = {each.get("Id"): each.attrib["Target"] for each in ElementTree.fromstring(relations)}
    return posixpath.join("xl", paths[ids["id"]]).lstrip("/")


def _place(reference: str) -> tuple[int, int] | None:
    """Convert a reference such as B7 to (6, 1)."""
    if not (match := _REFERENCE.fullmatch(reference)):
        return None
    column = 0
    for letter in match[1]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(match[2]) - 1, column - 1
