"""Notes on individual rows: unseen levels, missing values and values outside the training range."""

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

# A value gets a note if it is outside the training range by more than this share of the range.
RANGE_MARGIN = 0.05
_MOST_NOTES_PER_ROW = 8
# A column of new identifiers would otherwise take hours to match with the known levels.
_MOST_SPELLINGS_COMPARED = 100_000


def row_notes(table: Table, extra: Iterable[RowNote]) -> "pd.Series[str]":
    """Return each row's notes as one string, usually empty. `extra` has the model's own notes."""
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
        rest = len(texts) - _MOST_NOTES_PER_ROW
        notes[row] = "; ".join(texts[:_MOST_NOTES_PER_ROW] + [f"and {rest} more"] * (rest > 0))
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
            yield row, f"{column.name} is missing, but was never missing in the training data"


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


def warn_of_unseen(table: Table) -> None:
    """Warn about unseen levels, and about missing values in columns that had none in training."""
    newly_missing = []
    for column, cells in zip(table.schema.columns, table.cells, strict=True):
        if isinstance(column, Numeric):
            if not column.gaps and np.isnan(cells).any():
                newly_missing.append(column.name)
        elif unseen := _unseen(column, cells, table):
            values = list(dict.fromkeys(format_value(value) for _, value in unseen))
            nearest = column.nearest_level(values[0])
            warn(
                f"Column {column.name!r} has a value not seen in fitting in "
                f"{counted(len(unseen), 'row')}. These are treated as average: "
                f"{listing(values, 3)} (nearest known level to the first: {nearest!r})."
            )
    if newly_missing:
        warn(
            f"There are missing values in {listing(newly_missing)}, which had none in the training "
            "data. The model treats them as typical values, and its intervals do not include the "
            "uncertainty of that guess."
        )
