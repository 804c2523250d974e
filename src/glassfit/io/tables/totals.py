"""Rows of totals, which a model would take for very large cases."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.io.tables import numbers
from glassfit.io.tables.cells import Cells, Grid, is_figure, is_gap, is_word, quote, spell

_TOTAL = r"(?:grand |sub-?)?total(?:s|e|es)?|sum|summe|gesamt|totaal"
_SUMMARY = re.compile(rf"(?:{_TOTAL})\b.*|(?:average|mean):?", re.IGNORECASE)
_MOST_ROWS = 3


class Tally(NamedTuple):
    """What a total or an average of some numbers is checked against."""

    total: float = 0.0
    finite: int = 0
    nonzero: int = 0
    low: float = math.inf
    high: float = -math.inf

    @np.errstate(over="ignore", invalid="ignore")
    def plus(self, values: NDArray[np.float64]) -> "Tally":
        """Return the tally with the finite ones of some more values."""
        values = values[np.isfinite(values)]
        return Tally(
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


def add_to_tallies(table: pd.DataFrame, tallies: dict[str, Tally]) -> None:
    """Count in the numbers of a piece, for a row of totals in a later one."""
    for name in table.select_dtypes("number"):
        tallies[str(name)] = tallies.get(str(name), Tally()).plus(table[name].to_numpy(float))


def drop_totals(grid: Grid, tallies: Mapping[str, Tally], remarks: list[str]) -> Grid:
    """Leave out the rows at the foot of a table that are labelled as totals, and are."""
    count = end = len(grid.lines)
    labels = {}
    earlier = [
        tallies.get(name or f"column_{at}", Tally()) for at, name in enumerate(grid.names, 1)
    ]
    for row in range(count - 1, max(count - 1 - _MOST_ROWS, 1), -1):
        cells = [_text(column[row]) for column in grid.columns]
        at = next((at for at, cell in enumerate(cells) if _SUMMARY.fullmatch(cell)), None)
        if at is None:
            break
        labels[row] = cells[at]
        above = [_text(cell) for cell in grid.columns[at][max(row - 50, 0) : row]]
        misplaced = any(map(is_figure, above)) and not any(map(is_word, above))
        alone = sum(map(is_word, cells)) == 1 and cells[at] not in above
        through = [column[: row + 1] for column in grid.columns]
        if alone and (misplaced or any(map(_sums_up, through, earlier))):
            end = row
    for row in range(end, count):
        remarks.append(f"Skipped {grid.place} {grid.lines[row]}, the {quote(labels[row])} row.")
    return replace(grid, columns=[column[:end] for column in grid.columns], lines=grid.lines[:end])


def remark_on_totals(
    table: pd.DataFrame, grid: Grid, before: int, tallies: Mapping[str, Tally], remarks: list[str]
) -> None:
    """Point out a row that was kept, although it may hold totals. `before` rows came earlier."""

    def ends_in_total(name: str) -> bool:
        values = figures[name].to_numpy(float)
        return tallies.get(name, Tally()).plus(values[:-1]).has_total(values[-1])

    first = table.iloc[:, 0]
    if pd.api.types.is_string_dtype(first.dtype):
        # Subtotals among the rows come with a total at the end, or soon after the start.
        ends = pd.concat([first.head(max(1000 - before, 0)), first.tail(1000 * grid.is_last)])
        labelled = ends.index[ends.str.fullmatch(_TOTAL, case=False, na=False)]
    else:
        labelled = table.index[:0]
    figures = table.select_dtypes("number")
    may_end = grid.is_last and len(table) > 3
    varied = [str(name) for name in figures if may_end and abs(figures[name].iloc[-1]) > 0]
    if len(labelled):
        row = labelled[0]
    elif len(varied) > 1 and all(map(ends_in_total, varied)):
        row = len(table) - 1
    else:
        return
    where = f"{grid.place.capitalize()} {grid.lines[row]}"
    remarks.append(f"{where} may hold totals, but was read as data. Remove it if it does.")


def _text(cell: object) -> str:
    return spell(cell).strip() if isinstance(cell, str) else spell(float(str(cell)))


def _sums_up(column: Cells, earlier: Tally) -> bool:
    """Tell whether the last cell is the sum or the mean of the rest, under either decimal mark."""
    last = _text(column[-1])
    if is_gap(last) or not numbers.parse(last):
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
