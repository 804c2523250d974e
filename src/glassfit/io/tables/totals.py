"""Rows of totals, which a model would take for very large cases."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.io.tables import numbers
from glassfit.io.tables.cells import Cells, Grid, is_figure, is_gap, is_word, quote, spell

_TOTAL = r"(?:grand |sub-?)?total(?:s|e|es)?|sum|summe|gesamt|totaal"
_SUMMARY = re.compile(rf"(?:{_TOTAL})\b.*|(?:average|mean):?", re.IGNORECASE)
_MOST_ROWS = 3


def drop_totals(grid: Grid, remarks: list[str]) -> Grid:
    """Leave out the rows at the foot of a table that are labelled as totals, and are."""
    count = end = len(grid.lines)
    labels = {}
    for row in range(count - 1, max(count - 1 - _MOST_ROWS, 1), -1):
        cells = [_text(column[row]) for column in grid.columns]
        at = next((at for at, cell in enumerate(cells) if _SUMMARY.fullmatch(cell)), None)
        if at is None:
            break
        labels[row] = cells[at]
        above = [_text(cell) for cell in grid.columns[at][max(row - 50, 0) : row]]
        misplaced = any(map(is_figure, above)) and not any(map(is_word, above))
        alone = sum(map(is_word, cells)) == 1 and cells[at] not in above
        if alone and (misplaced or any(_sums_up(column[: row + 1]) for column in grid.columns)):
            end = row
    for row in range(end, count):
        remarks.append(f"Skipped {grid.place} {grid.lines[row]}, the {quote(labels[row])} row.")
    return replace(grid, columns=[column[:end] for column in grid.columns], lines=grid.lines[:end])


def remark_on_totals(table: pd.DataFrame, grid: Grid, remarks: list[str]) -> None:
    """Point out a row that was kept, although it may hold totals."""
    first = table.iloc[:, 0]
    if pd.api.types.is_string_dtype(first.dtype):
        # Subtotals among the rows come with a total at the end, or soon after the start.
        ends = pd.concat([first.head(1000), first.tail(1000)])
        labelled = ends.index[ends.str.fullmatch(_TOTAL, case=False, na=False)]
    else:
        labelled = table.index[:0]
    figures = table.select_dtypes("number")
    varied = [name for name in figures if len(table) > 3 and abs(figures[name].iloc[-1]) > 0]
    if len(labelled):
        row = labelled[0]
    elif len(varied) > 1 and all(_is_total(figures[name].to_numpy(float)) for name in varied):
        row = len(table) - 1
    else:
        return
    where = f"{grid.place.capitalize()} {grid.lines[row]}"
    remarks.append(f"{where} may hold totals, but was read as data. Remove it if it does.")


def _text(cell: object) -> str:
    return spell(cell).strip() if isinstance(cell, str) else spell(float(str(cell)))


def _sums_up(column: Cells) -> bool:
    """Tell whether the last cell is the sum or the mean of the rest, under either decimal mark."""
    last = _text(column[-1])
    if is_gap(last) or not numbers.parse(last):
        return False
    parsed = [
        numbers.parse(cell.strip() if isinstance(cell, str) else cell) for cell in column.tolist()
    ]
    for mark in ".,":
        values = np.array([float((each and each.literal(mark)) or "nan") for each in parsed])
        above = values[:-1][np.isfinite(values[:-1])]
        varies = len(above) > 1 and above.min() < above.max()
        if _is_total(values) or (varies and _is_near(values[-1], above.mean())):
            return True
    return False


@np.errstate(over="ignore", invalid="ignore")
def _is_total(values: NDArray[np.float64]) -> bool:
    above = values[:-1][np.isfinite(values[:-1])]
    return int(np.count_nonzero(above)) > 1 and _is_near(values[-1], above.sum())


def _is_near(written: float, computed: float) -> bool:
    # The cells may have been rounded for display after they were added up.
    return math.isclose(written, computed, rel_tol=1e-3)
