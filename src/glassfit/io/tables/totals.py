"""Rows of totals, which a model would mistake for very large observations."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.io.tables import numbers
from glassfit.io.tables.cells import (
    Cells,
    Grid,
    is_missing,
    is_number_or_date,
    is_word,
    quote,
    to_text,
)

_TOTAL = r"(?:grand |sub-?)?total(?:s|e|es)?|sum|summe|gesamt|totaal"
_SUMMARY = re.compile(rf"(?:{_TOTAL})\b.*|(?:average|mean):?", re.IGNORECASE)
_MAX_SUMMARY_ROWS = 3


class RunningTotal(NamedTuple):
    """The statistics of a column against which a written total or average is checked."""

    total: float = 0.0
    finite: int = 0
    nonzero: int = 0
    low: float = math.inf
    high: float = -math.inf

    @np.errstate(over="ignore", invalid="ignore")
    def plus(self, values: NDArray[np.float64]) -> "RunningTotal":
        """Return the statistics with more values added. Only the finite values count."""
        values = values[np.isfinite(values)]
        return RunningTotal(
            self.total + float(values.sum()),
            self.finite + len(values),
            self.nonzero + int(np.count_nonzero(values)),
            float(values.min(initial=self.low)),
            float(values.max(initial=self.high)),
        )

    def has_total(self, written: float) -> bool:
        return self.nonzero > 1 and _is_near(written, self.total)

    def has_mean(self, written: float) -> bool:
        return self.low < self.high and _is_near(written, self.total / self.finite)


Totals = defaultdict[str, RunningTotal]
"""The running total of each column in the earlier chunks."""


def add_to_totals(table: pd.DataFrame, totals: Totals) -> None:
    """Add the numbers of a chunk, so that a row of totals in a later chunk can be checked."""
    for name in table.select_dtypes("number", exclude="timedelta"):
        totals[str(name)] = totals[str(name)].plus(table[name].to_numpy(float))


def drop_totals(grid: Grid, totals: Totals, remarks: list[str]) -> Grid:
    """Leave out the last rows if they are labelled as totals or averages, and really are.

    A row is one if its arithmetic agrees, or if its label is in a column of numbers.
    """
    count = end = len(grid.lines)
    labels = {}
    earlier = [totals[name or f"column_{at}"] for at, name in enumerate(grid.names, 1)]
    for row in range(count - 1, max(count - 1 - _MAX_SUMMARY_ROWS, 1), -1):
        cells = [_text(column[row]) for column in grid.columns]
        at = next((at for at, cell in enumerate(cells) if _SUMMARY.fullmatch(cell)), None)
        if at is None:
            break
        labels[row] = cells[at]
        above = [_text(cell) for cell in grid.columns[at][max(row - 50, 0) : row]]
        misplaced = any(map(is_number_or_date, above)) and not any(map(is_word, above))
        alone = sum(map(is_word, cells)) == 1 and cells[at] not in above
        through = [column[: row + 1] for column in grid.columns]
        if alone and (misplaced or any(map(_ends_in_sum_or_mean, through, earlier))):
            end = row
    for row in range(end, count):
        remarks.append(f"Skipped {grid.place} {grid.lines[row]}, the {quote(labels[row])} row.")
    return replace(grid, columns=[column[:end] for column in grid.columns], lines=grid.lines[:end])


def remarks_on_totals(table: pd.DataFrame, grid: Grid, before: int, totals: Totals) -> list[str]:
    """Remark on a kept row that may hold totals. `before` counts the rows of earlier chunks."""

    def ends_in_total(name: str) -> bool:
        values = numeric[name].to_numpy(float)
        return totals[name].plus(values[:-1]).has_total(values[-1])

    first = table.iloc[:, 0]
    if pd.api.types.is_string_dtype(first.dtype):
        # A table with subtotals has one near its start or its end, so only those are searched.
        ends = pd.concat([first.head(max(1000 - before, 0)), first.tail(1000 * grid.is_last)])
        labelled = ends.index[ends.str.fullmatch(_TOTAL, case=False, na=False)]
    else:
        labelled = table.index[:0]
    numeric = table.select_dtypes("number", exclude="timedelta")
    may_end = grid.is_last and len(table) > 3
    nonzero = [str(name) for name in numeric if may_end and abs(numeric[name].iloc[-1]) > 0]
    if len(labelled):
        row = labelled[0]
    elif len(nonzero) > 1 and all(map(ends_in_total, nonzero)):
        row = len(table) - 1
    else:
        return []
    where = f"{grid.place.capitalize()} {grid.lines[row]}"
    return [f"{where} may hold totals, but was read as data. Remove it if it does."]


def _text(cell: object) -> str:
    return to_text(cell).strip() if isinstance(cell, str) else to_text(float(str(cell)))


def _ends_in_sum_or_mean(column: Cells, earlier: RunningTotal) -> bool:
    """Return whether the last cell is the sum or the mean of the rest, with either decimal mark."""
    last = _text(column[-1])
    if is_missing(last) or not numbers.parse(last):
        return False
    parsed = [
        numbers.parse(cell.strip() if isinstance(cell, str) else cell) for cell in column.tolist()
    ]
    for mark in ".,":
        values = np.array([float((each and each.literal(mark)) or "nan") for each in parsed])
        above = earlier.plus(values[:-1])
        if above.has_total(values[-1]) or above.has_mean(values[-1]):
            return True
    return False


def _is_near(written: float, computed: float) -> bool:
    # The cells may have been rounded for display after they were added up.
    return math.isclose(written, computed, rel_tol=1e-3)
