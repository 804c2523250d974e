"""Columns of numbers that pandas cannot parse: their unit, their decimal mark and their values."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.io.tables.cells import Column, is_missing, to_text
from glassfit.io.tables.invalid_cells import keeps_type
from glassfit.io.tables.numbers import Number, is_currency, proven_mark
from glassfit.io.tables.read_state import ReadState

_CODE = re.compile(r"0[0-9]+")
_TWO_CHOICES = re.compile(r"([1-9][0-9]?),([1-9][0-9]?)")


def as_numbers(
    column: Column, parsed: list[Number | None], marks: set[str], state: ReadState
) -> pd.Series | None:
    """Return a column as numbers, or None if it turns out to be text.

    `parsed` has an entry for each distinct cell. `marks` are the decimal marks that the file uses.
    """
    name, remarks, is_wanted = column.name, state.remarks, bool(state.options.kind_of(column.name))
    texts = [to_text(cell) for cell, number in zip(column.cells, parsed, strict=True) if number]
    if not is_wanted and any(map(_CODE.fullmatch, texts)) and all(map(str.isdigit, texts)):
        return None

    unit, parsed = _in_one_unit(column, parsed)
    valid = np.array([number is not None for number in parsed], dtype=bool)
    present = ~column.where(is_missing)
    if not is_wanted and 2 * column.counts[valid].sum() < column.counts[present].sum():
        return None
    if is_currency(unit):
        state.decide("currency", name, unit)
    if valid.any():
        state.decide("unit", name, unit if unit and not is_currency(unit) else "none")
    mark = _choose_decimal_mark(column, parsed, marks, state)
    literals = [number.literal(mark) if number else None for number in parsed]
    valid = np.array([literal is not None for literal in literals], dtype=bool)
    if not keeps_type(column, valid, "number", state):
        return None

    values = np.array([float(literal or "nan") for literal in literals])
    if all(literal.lstrip("+-").isdigit() for literal in literals if literal):
        if valid.all() and (np.abs(values) < 2**63).all():
            values = np.array([int(literal or 0) for literal in literals], dtype=np.int64)
        elif not is_wanted and (np.abs(values) >= 2**53).any():
            remarks.append(f"Column {name!r} is read as text, to keep every digit of its numbers.")
            return None
    if mark == "," and not (is_wanted or state.options.decimal) and _may_be_choices(texts, marks):
        example = column.describe_first(column.where(lambda cell: "," in to_text(cell)))
        remarks.append(
            f"In column {name!r}, read {example} as having a decimal comma; pass "
            f"types={{{name!r}: 'text'}} if it is a list of choices."
        )
    if unit == "%":
        remarks.append(f"In column {name!r}, read percentages as fractions: 50% is 0.5.")
    elif unit:
        remarks.append(f"In column {name!r}, left out the unit {unit!r}.")
    if any(number and number.bracketed for number in parsed):
        remarks.append(f"In column {name!r}, read numbers in brackets as negative.")
    return pd.Series(values[column.codes])


def _may_be_choices(texts: list[str], marks: set[str]) -> bool:
    """Return whether cells such as 1,3 could be the answers to a multiple-choice question."""
    matches = (_TWO_CHOICES.fullmatch(text) for text in texts if "," in text)
    pairs = [(int(match[1]), int(match[2])) if match else (0, 0) for match in matches]
    if not pairs or any(first == second for first, second in pairs):
        return False
    # Without a decimal point elsewhere in the file, it takes several lists in ascending order.
    is_varied = len(pairs) > 2 and len({second for _, second in pairs}) > 1
    return "." in marks or (is_varied and all(first < second for first, second in pairs))


def _in_one_unit(column: Column, parsed: list[Number | None]) -> tuple[str, list[Number | None]]:
    """Return the column's most common unit, and its numbers with None for those in another unit."""
    units: Counter[str] = Counter()
    for number, count in zip(parsed, column.counts.tolist(), strict=True):
        if number:
            units[number.unit] += count
    if not any(units):
        return "", parsed
    unit = units.most_common(1)[0][0]
    allowed = {unit}
    # People often type a currency sign in only some cells, but 5 next to 5% is ambiguous.
    named = [each for each, _ in units.most_common() if each]
    if is_currency(named[0]):
        unit, allowed = named[0], {named[0], ""}
    return unit, [number if number and number.unit in allowed else None for number in parsed]


def _choose_decimal_mark(
    column: Column, parsed: list[Number | None], marks: set[str], state: ReadState
) -> str:
    """Take the decimal mark from the option, then from the column, then from the other columns."""
    name, proven = column.name, proven_mark(parsed)
    ambiguous = np.array([bool(number and number.is_ambiguous) for number in parsed], dtype=bool)
    if not ambiguous.any():
        if proven:
            state.decide("decimal mark", name, proven)
        return proven or "."
    if mark := state.options.decimal or proven or state.proven["decimal mark"].get(name):
        state.decide("decimal mark", name, mark)
        return mark
    example = column.describe_first(ambiguous)
    if len(marks) != 1:
        raise GlassfitError(
            f"In column {name!r}, {example} could have a decimal mark or a thousands "
            "separator. Pass decimal='.' or decimal=',' to say which is the decimal mark.",
            option="decimal",
        )
    (mark,) = marks
    state.decide("decimal mark", name, mark, is_guess=True)
    if mark not in to_text(column.cells[int(np.argmax(ambiguous))]):
        other = "," if mark == "." else "."
        state.remarks.append(
            f"In column {name!r}, read {example} as having a thousands separator; "
            f"pass decimal={other!r} if that is its decimal mark."
        )
    return mark
