"""The table on a sheet of an xlsx, xls or ods workbook."""

from collections import defaultdict
from itertools import compress

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables.cells import Grid, Row, tidy, to_text
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, Layout, find_layout, remark_on_blanks
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.sheet_errors import NO_RESULT
from glassfit.io.tables.sheet_process import Sheet, open_sheet

_tidied = np.frompyfunc(lambda cell: tidy(cell) if isinstance(cell, str) else cell, 1, 1)


def read_workbook(data: bytes, options: Options, remarks: list[str]) -> Grid:
    """Return the names and cells of the table on one sheet."""
    sheet = open_sheet(data, options.sheet)
    row_offset, column_offset = sheet.start
    remarks += sheet.remarks
    cells = np.array(sheet.rows, dtype=object, ndmin=2)
    _tidied(cells, out=cells, where=cells != "")
    for at, column in sheet.without_values:
        if 0 <= at - row_offset < len(cells) and 0 <= column - column_offset < cells.shape[1]:
            cells[at - row_offset, column - column_offset] = ""
    lines = np.arange(len(cells)) + row_offset + 1
    skipped = np.isin(lines, list(options.skip_rows)) | (lines < (options.header_row or 1))
    used = (cells != "") & ~skipped[:, None]
    if not (used.any() or options.header_row):
        raise GlassfitError(f"Sheet {sheet.name!r} is empty.", option="sheet")
    filled, in_use = used.any(axis=1), used.any(axis=0)

    def row(at: int) -> Row:
        texts = [to_text(cell) for cell in compress(cells[at], in_use)]
        return Row(int(lines[at]), texts, not filled[at - 1] if at else row_offset > 0)

    rows = np.flatnonzero(filled)
    head, tail = list(map(row, rows[:HEAD_ROWS])), list(map(row, rows[-TAIL_ROWS:]))
    layout = find_layout(head, tail, options, "row", remarks)
    inside = (lines >= layout.first_line) & (lines <= layout.last_line) & ~skipped
    remark_on_blanks(int((inside & ~filled).sum()), "row", remarks)
    body = np.flatnonzero(inside & filled)
    for (top, left), (bottom, _) in sheet.merged:
        top, bottom, left = top - row_offset, bottom - row_offset, left - column_offset
        # A label that is merged down several rows is stored only in the first.
        is_inside = body[0] <= top <= body[-1] and 0 <= left < len(in_use)
        if is_inside and isinstance(cells[top, left], str):
            cells[top : bottom + 1, left] = cells[top, left]
    columns = list(cells[np.ix_(body, in_use)].T)
    names = dict(zip((np.flatnonzero(in_use) + column_offset).tolist(), layout.names, strict=True))
    remarks += _remarks_on_lost_values(sheet, names, layout, options)
    words = layout.missing_words
    return Grid(layout.names, columns, lines[body], "row", missing_words=words, has_durations=True)


def _remarks_on_lost_values(
    sheet: Sheet, names: dict[int, str], layout: Layout, options: Options
) -> list[str]:
    """Name the columns in which an error or an uncalculated formula became a missing value."""
    found: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for (at, column), what in sorted(sheet.without_values.items()):
        if layout.first_line <= at + 1 <= layout.last_line and at + 1 not in options.skip_rows:
            found[column].append((at + 1, what))
    remarks = []
    for column, cells in sorted(found.items()):
        row, what = cells[0]
        name = repr(names[column]) if names.get(column) else column + 1
        remedy = " Open the workbook in a spreadsheet and save it again." * (what == NO_RESULT)
        remarks.append(
            f"In column {name}, read {counted(len(cells), 'cell')} as missing, starting with "
            f"{what} on row {row}.{remedy}"
        )
    return remarks
