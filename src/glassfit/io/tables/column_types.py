"""From cells to typed columns, settling each doubt on the evidence of the whole file."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables import dates, levels, numbers
from glassfit.io.tables.cells import (
    Cell,
    Cells,
    Column,
    Grid,
    are_unread,
    is_gap,
    is_plain_gap,
    spell,
)
from glassfit.io.tables.date_order import choose_order, spell_dates
from glassfit.io.tables.file_conventions import Settled
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.threads import ROWS_FOR_THREADS, in_threads
from glassfit.io.tables.timestamps import parse_iso, parse_timestamps

_PROBE = 400
_CODE = re.compile(r"0[0-9]+")
_KINDS = {"i": "number", "f": "number", "b": "boolean", "M": "date"}


def convert(
    grid: Grid, options: Options, settled: Settled, remarks: list[str]
) -> dict[str, pd.Series]:
    """Give each column of a grid its type, in keeping with the earlier pieces of its file."""

    def prepare(at: int) -> Cells | Column:
        name, cells = grid.names[at], grid.columns[at]
        if options.kind_of(name) in (None, "date"):
            cells = parse_timestamps(cells)
        return Column(name, cells, grid) if are_unread(cells) else cells

    prepared = in_threads(prepare, range(len(grid.names)), len(grid.lines) > ROWS_FOR_THREADS)
    stored = dict(zip(grid.names, prepared, strict=True))
    columns = {name: each for name, each in stored.items() if isinstance(each, Column)}
    kinds = {
        name: options.kind_of(name) or ("text" if name in settled.texts else _guess_kind(column))
        for name, column in columns.items()
    }
    parsed = {
        name: [numbers.parse(cell) for cell in columns[name].cells]
        for name in columns
        if kinds[name] == "number"
    }
    spelled = {
        name: spell_dates(columns[name], options, settled.proven["date order"].get(name))
        for name in columns
        if kinds[name] == "date"
    }
    proofs = {name: mark for name, each in parsed.items() if (mark := numbers.proven_mark(each))}
    marks = grid.marks | settled.weigh("decimal mark", proofs)
    only = {name: next(iter(each)) for name, each in spelled.items() if len(each) == 1}
    orders = settled.weigh("date order", {name: order for name, order in only.items() if order})

    table, is_cut = {}, settled.rows > 0 or not grid.is_last
    for name, cells in stored.items():
        if not isinstance(cells, Column):
            table[name] = pd.Series(cells, copy=False)
            if is_cut and cells.dtype.kind in "if" and table[name].notna().any():
                settled.take("unit", name, "none")
                if cells.dtype.kind == "f" and grid.parsed_mark:
                    settled.take("decimal mark", name, grid.parsed_mark)
            continue
        column, typed = columns[name], None
        if kinds[name] == "number":
            typed = _as_numbers(column, parsed[name], marks, options, settled, remarks)
        elif kinds[name] == "date":
            typed = _as_dates(column, spelled[name], orders, options, settled, remarks)
        elif kinds[name] == "boolean":
            typed = levels.as_booleans(column)
            read = _flags(column, lambda cell: spell(cell).lower() in levels.LOOSE_TRUTHS)
            _accept(column, read, "boolean", options, remarks)
        if typed is None:
            if name in options.types:
                gaps = frozenset({""})
            elif name in options.levels:
                gaps = levels.gaps_beside(options.levels[name])
            else:
                gaps = levels.gaps_in_text(column, grid.gap_words, settled)
            typed = levels.as_text(column, gaps, not options.kind_of(name), settled, remarks)
        table[name] = typed
    for name in table:
        if is_cut and not options.kind_of(name):
            _keep_type(name, table[name], settled)
    return table


def _keep_type(name: str, values: pd.Series, settled: Settled) -> None:
    """Hold a column to the type that was guessed for it in the other pieces."""
    if values.isna().all():
        settled.take("content", name, "gaps")  # among text, NA might have been a level
        return
    kind = _KINDS.get(values.dtype.kind, "text")
    settled.take("type", name, kind)
    if kind == "text":
        settled.take("content", name, "text")
        if not settled.is_needed(name):
            settled.texts.add(name)


def _flags(column: Column, test: Callable[[Cell], object]) -> NDArray[np.bool_]:
    return np.array([bool(test(cell)) for cell in column.cells], dtype=bool)


def _guess_kind(column: Column) -> str:
    """Return the type of most of a column's values, judging by a spread of them."""
    step = len(column.distinct) // _PROBE + 1
    votes: Counter[str] = Counter()
    for cell, count in zip(column.distinct[::step].tolist(), column.counts[::step], strict=True):
        if numbers.parse(cell):
            votes["number"] += count
        elif spell(cell).lower() in levels.TRUTHS:
            votes["boolean"] += count
        elif not is_gap(cell):
            votes["date" if dates.is_date(spell(cell)) else "text"] += count
    if not votes:
        return "number" if all(map(is_plain_gap, column.cells)) else "text"
    kind, count = votes.most_common(1)[0]
    if kind == "boolean" and len(votes) > 1:
        return "text"
    return kind if 2 * count >= votes.total() else "text"


def _accept(
    column: Column, read: NDArray[np.bool_], kind: str, options: Options, remarks: list[str]
) -> bool:
    """Deal with the cells that could not be read. Return False if the column is text after all."""
    name, counts = column.name, column.counts
    words, doubtful = np.zeros((2, len(read)), dtype=bool)
    for at in np.flatnonzero(~read):
        words[at] = not is_gap(column.cells[at])
        doubtful[at] = not is_plain_gap(column.cells[at])
    count = int(counts[words].sum())
    if count and name not in options.types:
        are_few = words.sum() <= 3 or 9 * count <= counts[read].sum()
        if name not in options.hints and (count > counts[read].sum() or not are_few):
            if count < counts[read].sum():
                remarks.append(
                    f"Column {name!r} is read as text, because it mixes {kind}s with values "
                    f"such as {column.first(words)}."
                )
            return False
        others = f", like {counted(count - 1, 'other cell')}" if count > 1 else ""
        as_text = "" if name in options.hints else f", or types={{{name!r}: 'text'}} to keep them"
        raise GlassfitError(
            f"Column {name!r} holds {kind}s, but {column.first(words)} is not one{others}. "
            f"Pass types={{{name!r}: {kind!r}}} to read such cells as gaps{as_text}.",
            option="types",
        )
    if doubtful.any():
        remarks.append(
            f"In column {name!r}, read {counted(int(counts[doubtful].sum()), 'cell')} without a "
            f"{kind} as missing, starting with {column.first(doubtful)}."
        )
    return True


def _as_numbers(
    column: Column,
    parsed: list[numbers.Number | None],
    marks: set[str],
    options: Options,
    settled: Settled,
    remarks: list[str],
) -> pd.Series | None:
    name, is_wanted = column.name, bool(options.kind_of(column.name))
    texts = [spell(cell) for cell, number in zip(column.cells, parsed, strict=True) if number]
    if not is_wanted and any(map(_CODE.fullmatch, texts)) and all(map(str.isdigit, texts)):
        return None

    unit, parsed = _one_unit(column, parsed)
    read = np.array([number is not None for number in parsed], dtype=bool)
    if not is_wanted and 2 * column.counts[read].sum() < column.counts[_are_values(column)].sum():
        return None
    if numbers.is_currency(unit):
        settled.take("currency", name, unit)
    if read.any():
        settled.take("unit", name, unit if unit and not numbers.is_currency(unit) else "none")
    mark = _choose_mark(column, parsed, marks, options, settled, remarks)
    literals = [number.literal(mark) if number else None for number in parsed]
    read = np.array([literal is not None for literal in literals], dtype=bool)
    if not _accept(column, read, "number", options, remarks):
        return None

    values = np.array([float(literal or "nan") for literal in literals])
    if all(literal.lstrip("+-").isdigit() for literal in literals if literal):
        if read.all() and (np.abs(values) < 2**63).all():
            values = np.array([int(literal or 0) for literal in literals], dtype=np.int64)
        elif not is_wanted and (np.abs(values) >= 2**53).any():
            remarks.append(f"Column {name!r} is read as text, to keep every digit of its numbers.")
            return None
    if unit == "%":
        remarks.append(f"In column {name!r}, read percentages as fractions: 50% is 0.5.")
    elif unit:
        remarks.append(f"In column {name!r}, left out the unit {unit!r}.")
    if any(number and number.bracketed for number in parsed):
        remarks.append(f"In column {name!r}, read numbers in brackets as negative.")
    return pd.Series(values[column.codes])


def _are_values(column: Column) -> NDArray[np.bool_]:
    return ~_flags(column, is_gap)


def _one_unit(
    column: Column, parsed: list[numbers.Number | None]
) -> tuple[str, list[numbers.Number | None]]:
    """Return the column's commonest unit, and its numbers less those that are in another."""
    units: Counter[str] = Counter()
    for number, count in zip(parsed, column.counts.tolist(), strict=True):
        if number:
            units[number.unit] += count
    if not any(units):
        return "", parsed
    unit = units.most_common(1)[0][0]
    allowed = {unit}
    # A currency sign is often typed only now and then, but 5 next to 5% is anyone's guess.
    named = [each for each, _ in units.most_common() if each]
    if numbers.is_currency(named[0]):
        unit, allowed = named[0], {named[0], ""}
    return unit, [number if number and number.unit in allowed else None for number in parsed]


def _choose_mark(
    column: Column,
    parsed: list[numbers.Number | None],
    marks: set[str],
    options: Options,
    settled: Settled,
    remarks: list[str],
) -> str:
    proven = numbers.proven_mark(parsed)
    ambiguous = np.array([bool(number and number.is_ambiguous) for number in parsed], dtype=bool)
    if not ambiguous.any():
        if proven:
            settled.take("decimal mark", column.name, proven)
        return proven or "."
    if mark := options.decimal or proven or settled.proven["decimal mark"].get(column.name):
        settled.take("decimal mark", column.name, mark)
        return mark
    example = column.first(ambiguous)
    if len(marks) != 1:
        raise GlassfitError(
            f"In column {column.name!r}, {example} could have a decimal mark or a thousands "
            "separator. Pass decimal='.' or decimal=',' to say which is the decimal mark.",
            option="decimal",
        )
    (mark,) = marks
    settled.take("decimal mark", column.name, mark, is_guess=True)
    if mark not in spell(column.cells[int(np.argmax(ambiguous))]):
        other = "," if mark == "." else "."
        remarks.append(
            f"In column {column.name!r}, read {example} as having a thousands separator; "
            f"pass decimal={other!r} if that is its decimal mark."
        )
    return mark


def _as_dates(
    column: Column,
    readings: dict[str, list[str | None]],
    orders: set[str],
    options: Options,
    settled: Settled,
    remarks: list[str],
) -> pd.Series | None:
    name = column.name
    if order := choose_order(column, readings, orders, remarks):
        settled.take("date order", name, order, is_guess=len(readings) > 1)
    reading = readings[order]
    stamps, has_zones = parse_iso(reading)
    read = ~np.isnat(stamps)
    respelled = [
        spell(cell) for cell, iso in zip(column.cells, reading, strict=True) if iso and iso != cell
    ]
    are_seasons = any(map(dates.is_month, respelled)) and (~read & _are_values(column)).any()
    if are_seasons and not options.kind_of(name):
        return None
    if not read.all() and not _accept(column, read, "date", options, remarks):
        return None
    if has_zones:
        remarks.append(f"In column {name!r}, changed the times that have a time zone to UTC.")
    if any(map(dates.has_short_year, respelled)):
        remarks.append(f"In column {name!r}, read two-digit years as 1969 to 2068.")
    return pd.Series(stamps[column.codes])
