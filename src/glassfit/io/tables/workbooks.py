"""Sheets of xlsx, xls and ods workbooks."""

import io
from itertools import compress

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from python_calamine import SheetTypeEnum as SheetType
from python_calamine import SheetVisibleEnum as Visibility

from glassfit.core.errors import GlassfitError, did_you_mean, listing
from glassfit.io.tables.cells import Cell, Grid, Row, spell, tidy
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, find_layout, remark_on_blanks
from glassfit.io.tables.options import Options


def read_workbook(data: bytes, options: Options, remarks: list[str]) -> Grid:
    """Return the names and cells of the table on one sheet."""
    try:
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), options, remarks)
        values = sheet.to_python(skip_empty_area=False) if sheet.height else []
    except CalamineError as error:
        message = f"The file is damaged, protected by a password, or not a workbook ({error})."
        raise GlassfitError(message) from None
    cells = np.array([[_cell(value) for value in row] for row in values], dtype=object, ndmin=2)
    used = cells != ""
    if not used.any():
        raise GlassfitError(f"Sheet {sheet.name!r} is empty.", option="sheet")
    filled, in_use = used.any(axis=1), used.any(axis=0)

    def row(at: int) -> Row:
        texts = [spell(cell) for cell in compress(cells[at], in_use)]
        return Row(int(at) + 1, texts, bool(at) and not filled[at - 1])

    rows = np.flatnonzero(filled)
    head, tail = list(map(row, rows[:HEAD_ROWS])), list(map(row, rows[-TAIL_ROWS:]))
    layout = find_layout(head, tail, options, "row", remarks)
    body = rows[(rows + 1 >= layout.first_line) & (rows + 1 <= layout.last_line)]
    remark_on_blanks(int(body[-1] - body[0] + 1 - len(body)), "row", remarks)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        # A label that is merged down several rows is stored only in the first.
        if body[0] <= top <= body[-1] and left < len(in_use) and isinstance(cells[top, left], str):
            cells[top : bottom + 1, left] = cells[top, left]
    columns = list(cells[np.ix_(body, in_use)].T)
    return Grid(layout.names, columns, body + 1, "row", gap_words=layout.gap_words)


def _choose_sheet(book: CalamineWorkbook, options: Options, remarks: list[str]) -> CalamineSheet:
    names, wanted = book.sheet_names, options.sheet
    if wanted in names:
        return book.get_sheet_by_name(str(wanted))
    if wanted is not None:
        if str(wanted).isdecimal() and int(wanted) < len(names):
            return book.get_sheet_by_index(int(wanted))
        message = f"The workbook has no sheet={wanted!r}. {did_you_mean(wanted, names)}"
        raise GlassfitError(message, option="sheet")
    sheets = [
        book.get_sheet_by_name(about.name)
        for about in book.sheets_metadata
        if about.typ == SheetType.WorkSheet and about.visible == Visibility.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise GlassfitError("The workbook is empty.")
    # A cover or a page of notes often comes first.
    chosen = max(sheets, key=lambda sheet: min(sheet.height, sheet.width, 2))
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        remarks.append(
            f"Read sheet {chosen.name!r}, and not {listing(others)}; "
            f"pass sheet={others[0]!r} to read that instead."
        )
    return chosen


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return tidy(str(value))
