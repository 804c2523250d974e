"""Notes on single rows: an unseen category, a filled gap, a value outside the training range."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glassfit.errors import counted, listing, warn
from glassfit.tables.columns import UNSEEN, Categorical, Cells, Numeric, describe_cell
from glassfit.tables.formatting import format_value
from glassfit.tables.schema import Table

RowNote: TypeAlias = tuple[int, str]

# A value gets a note once it is past the training range by this part of the range's length.
RANGE_MARGIN = 0.05
_MOST_NOTES_A_ROW = 8
# A column of new identifiers would otherwise take hours to match with the known levels.
_MOST_SPELLINGS_COMPARED = 100_000


def row_notes(table: Table, extra: Iterable[RowNote]) -> "pd.Series[str]":
    """Return each row's notes as one string, empty for most; `extra` are the model's own."""
    found = [
        _category_notes(column, cells, table)
        if isinstance(column, Categorical)
        else _number_notes(column, cells)
        for column, cells in zip(table.schema.columns, table.cells, strict=True)
    ]
    by_row = defaultdict(list)
    for row, text in chain(*found, extra):
        by_row[row].append(text)
    notes = np.full(len(table), "", dtype=object)
    for row, texts in by_row.items():
        rest = len(texts) - _MOST_NOTES_A_ROW
        notes[row] = "; ".join(texts[:_MOST_NOTES_A_ROW] + [f"and {rest} more"] * (rest > 0))
    return pd.Series(notes, index=table.frame.index, name="notes", dtype=object)


def _number_notes(column: Numeric, cells: Cells) -> Iterator[RowNote]:
    cells = np.asarray(cells, dtype=float)
    size = max(abs(column.low), abs(column.high))
    margin = max(RANGE_MARGIN * (column.high - column.low), 4 * column.precision * size)
    inside = (cells >= column.low - margin) & (cells <= column.high + margin)
    if inside.all():
        return
    span = f"{describe_cell(column, column.low)} to {describe_cell(column, column.high)}"
    for row in np.flatnonzero(~inside).tolist():
        if not np.isnan(cells[row]):
            value = describe_cell(column, cells[row])
            yield row, f"{column.name} = {value} is outside the training range ({span})"
        elif column.gaps:
            yield row, f"{column.name} is missing"
        else:
            yield row, f"{column.name} is missing, which it never was in fitting"


def _category_notes(column: Categorical, cells: Cells, table: Table) -> Iterator[RowNote]:
    if column.gaps:
        for row in np.flatnonzero(cells == len(column.levels) - 1).tolist():
            yield row, f"{column.name} is missing"
    texts: dict[str, str] = {}
    for row, value in _unseen(column, cells, table):
        if pd.isna(value) is True:
            yield row, f"{column.name} is missing, treated as average"
            continue
        shown = format_value(value)
        if shown not in texts:
            text = f"{column.name} = {shown!r} was not seen in fitting and is treated as average"
            if len(texts) * len(column.levels) < _MOST_SPELLINGS_COMPARED:
                text += f" (nearest known level: {column.nearest_level(shown)!r})"
            texts[shown] = text
        yield row, texts[shown]


def _unseen(column: Categorical, cells: Cells, table: Table) -> list[tuple[int, Any]]:
    rows = np.flatnonzero(cells == UNSEEN)
    if not len(rows):
        return []
    return list(zip(rows.tolist(), table.frame[column.name].iloc[rows], strict=True))


def warn_of_guesses(table: Table) -> None:
    """Warn of cells about which the model learned nothing, and for which it must guess."""
    new_gaps = []
    for column, cells in zip(table.schema.columns, table.cells, strict=True):
        if isinstance(column, Numeric):
            if not column.gaps and np.isnan(cells).any():
                new_gaps.append(column.name)
        elif unseen := _unseen(column, cells, table):
            values = list(dict.fromkeys(format_value(value) for _, value in unseen))
            warn(
                f"Column {column.name!r} has a value not seen in fitting in "
                f"{counted(len(unseen), 'row')}, treated as average: {listing(values, 3)} "
                f"(nearest known level to the first: {column.nearest_level(values[0])!r})."
            )
    if new_gaps:
        warn(
            f"There are gaps in {listing(new_gaps)}, which had none in fitting. The model takes "
            "them as ordinary values, and its intervals do not allow for that guess."
        )
