"""The table on a sheet of an xlsx, xls or ods workbook."""

from itertools import compress

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.io.tables.cells import Grid, Row, tidy, to_text
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, find_layout, remark_on_blanks
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.sheet_process import open_sheet

_tidied = np.frompyfunc(lambda cell: tidy(cell) if isinstance(cell, str) else cell, 1, 1)


def read_workbook(data: bytes, options: Options, remarks: list[str]) -> Grid:
    """Return the names and cells of the table on one sheet."""
    name, (row_offset, column_offset), values, merged, sheet_remarks = open_sheet(
        data, options.sheet
    )
    remarks += sheet_remarks
    cells = np.array(values, dtype=object, ndmin=2)
    _tidied(cells, out=cells, where=cells != "")
    used = cells != ""
    if not used.any():
        raise GlassfitError(f"Sheet {name!r} is empty.", option="sheet")
    filled, in_use = used.any(axis=1), used.any(axis=0)
    lines = np.arange(len(cells)) + row_offset + 1

    def row(at: int) -> Row:
        texts = [to_text(cell) for cell in compress(cells[at], in_use)]
        return Row(int(lines[at]), texts, not filled[at - 1] if at else row_offset > 0)

    rows = np.flatnonzero(filled)
    head, tail = list(map(row, rows[:HEAD_ROWS])), list(map(row, rows[-TAIL_ROWS:]))
    layout = find_layout(head, tail, options, "row", remarks)
    inside = (lines >= layout.first_line) & (lines <= layout.last_line)
    remark_on_blanks(int((inside & ~filled).sum()), "row", remarks)
    body = np.flatnonzero(inside & filled)
    for (top, left), (bottom, _) in merged:
        top, bottom, left = top - row_offset, bottom - row_offset, left - column_offset
        # A label that is merged down several rows is stored only in the first.
        is_inside = body[0] <= top <= body[-1] and 0 <= left < len(in_use)
        if is_inside and isinstance(cells[top, left], str):
            cells[top : bottom + 1, left] = cells[top, left]
    columns = list(cells[np.ix_(body, in_use)].T)
    return Grid(layout.names, columns, lines[body], "row", missing_words=layout.missing_words)
