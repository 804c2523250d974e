"""Columns of durations, and of times of day, which are durations since midnight."""

import re

import numpy as np
import pandas as pd

from glassfit.io.tables.cells import Column, to_text
from glassfit.io.tables.invalid_cells import keeps_type
from glassfit.io.tables.read_state import ReadState

# As a spreadsheet writes them (26:30:00), or Python (1 day, 2:30:00), or pandas (1 days 02:30:00).
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?(?P<hours>\d{1,7}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])m)?",
    re.IGNORECASE | re.ASCII,
)


def is_duration(text: str) -> bool:
    """Return whether text has hours, minutes and seconds. 1:10 could also be a ratio."""
    return bool((match := _DURATION.fullmatch(text)) and match["seconds"])


def as_durations(column: Column, state: ReadState) -> pd.Series | None:
    """Return a column as durations, or None if it turns out to be text."""
    values = np.array([_microseconds(to_text(cell)) for cell in column.cells], "timedelta64[us]")
    if not keeps_type(column, ~np.isnat(values), "duration", state):
        return None
    return pd.Series(values[column.codes])


def _microseconds(text: str) -> int | None:
    if not (match := _DURATION.fullmatch(text)):
        return None
    hours = int(match["hours"])
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "p")
    minutes = (int(match["days"] or 0) * 24 + hours) * 60 + int(match["minutes"])
    total = minutes * 60_000_000 + round(float((match["seconds"] or "0").replace(",", ".")) * 1e6)
    return -total if match["minus"] else total
