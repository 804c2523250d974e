"""Choosing the type of each column. An ambiguity is resolved with evidence from the whole file."""

from collections import Counter

import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.io.tables import dates, numbers
from glassfit.io.tables.cells import (
    Column,
    Grid,
    are_unparsed,
    is_clearly_missing,
    is_missing,
    to_text,
)
from glassfit.io.tables.date_columns import as_dates, date_readings, parse_timestamps
from glassfit.io.tables.durations import as_durations, is_duration
from glassfit.io.tables.number_columns import as_numbers
from glassfit.io.tables.read_state import ReadState
from glassfit.io.tables.text_columns import BOOLEANS, as_booleans, as_text

_SAMPLE_CELLS = 400
_KINDS = {"i": "number", "f": "number", "b": "boolean", "M": "date", "m": "duration"}


def convert_columns(grid: Grid, state: ReadState) -> dict[str, pd.Series]:
    """Return the columns of a grid with their types, consistently with the earlier chunks."""
    options, is_chunked = state.options, state.rows > 0 or not grid.is_last
    table, columns = {}, {}
    for name, cells in zip(grid.names, grid.columns, strict=True):
        if options.kind_of(name) in (None, "date"):
            cells = parse_timestamps(cells)
        if are_unparsed(cells):
            columns[name] = Column(name, cells, grid)
        else:
            table[name] = pd.Series(cells, copy=False)

    # Gather the evidence first, because any column may resolve an ambiguity in another.
    kinds = {name: _choose_kind(column, grid, state) for name, column in columns.items()}
    parsed = {
        name: [numbers.parse(cell) for cell in columns[name].cells]
        for name in columns
        if kinds[name] == "number"
    }
    readings = {
        name: date_readings(columns[name], state) for name in kinds if kinds[name] == "date"
    }
    proofs = {name: mark for name, each in parsed.items() if (mark := numbers.proven_mark(each))}
    marks = grid.marks | state.add_evidence("decimal mark", proofs)
    proofs = {name: min(each) for name, each in readings.items() if len(each) == 1 and min(each)}
    orders = state.add_evidence("date order", proofs)

    for name in grid.names:
        if name not in columns:
            if is_chunked:
                _record_number_format(name, table[name], grid.parsed_mark, state)
            continue
        column, typed = columns[name], None
        try:
            if kinds[name] == "number":
                typed = as_numbers(column, parsed[name], marks, state)
            elif kinds[name] == "date":
                typed = as_dates(column, readings[name], orders, state)
            elif kinds[name] == "duration":
                typed = as_durations(column, state)
            elif kinds[name] == "boolean":
                typed = as_booleans(column, state)
        except GlassfitError as error:
            state.leave_as_text(name, error)
        table[name] = as_text(column, grid.missing_words, state) if typed is None else typed
    for name in grid.names:
        if is_chunked and not options.kind_of(name):
            _record_type(name, table[name], state)
    return {name: table[name] for name in grid.names}


def _choose_kind(column: Column, grid: Grid, state: ReadState) -> str:
    """Return the type that was asked for, or else that of most cells in an even sample."""
    if wanted := state.options.kind_of(column.name):
        return wanted
    if column.name in state.text_columns:
        return "text"
    step = len(column.distinct) // _SAMPLE_CELLS + 1
    votes: Counter[str] = Counter()
    for cell, count in zip(column.distinct[::step].tolist(), column.counts[::step], strict=True):
        if numbers.parse(cell):
            votes["number"] += count
        elif to_text(cell).lower() in BOOLEANS:
            votes["boolean"] += count
        elif grid.has_durations and is_duration(to_text(cell)):
            votes["duration"] += count
        elif not is_missing(cell):
            votes["date" if dates.is_date(to_text(cell)) else "text"] += count
    if not votes:
        return "number" if all(map(is_clearly_missing, column.cells)) else "text"
    kind, count = votes.most_common(1)[0]
    if kind == "boolean" and len(votes) > 1:
        return "text"
    return kind if 2 * count >= votes.total() else "text"


def _record_number_format(name: str, values: pd.Series, mark: str | None, state: ReadState) -> None:
    """Record the format of numbers that pandas parsed, which the other chunks must share."""
    if values.dtype.kind in "if" and values.notna().any():
        state.decide("unit", name, "none")
        if values.dtype.kind == "f" and mark:
            state.decide("decimal mark", name, mark)


def _record_type(name: str, values: pd.Series, state: ReadState) -> None:
    """Record the type that was inferred for a column, which the other chunks must share."""
    if values.isna().all():
        # If the column later turns out to be text, NA might have been one of its levels.
        state.decide("content", name, "missing values")
        return
    kind = _KINDS.get(values.dtype.kind, "text")
    state.decide("type", name, kind)
    if kind == "text":
        state.decide("content", name, "text")
        if not state.is_needed(name):
            state.text_columns.add(name)
