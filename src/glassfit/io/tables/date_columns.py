"""Columns of dates: the order of day, month and year, and time zones."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError
from glassfit.io.tables import dates
from glassfit.io.tables.cells import Cells, Column, is_missing, to_text
from glassfit.io.tables.invalid_cells import keeps_type
from glassfit.io.tables.read_state import ReadState

# For each order such as "dmy": a column's distinct cells in ISO 8601, with None for an invalid one.
Readings = dict[str, list[str | None]]

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d(\.\d+)?)?")


def parse_timestamps(cells: Cells) -> Cells:
    """Parse a column of ISO times that all have the format of the first; else return it as it is.

    Such cells are often all distinct, so parsing them one by one would be slow.
    """
    first = _TIMESTAMP.fullmatch(str(cells[0])) if len(cells) else None
    if not first:
        return cells
    texts = pd.Series(cells)
    # Arrow is several times faster than pandas, but it also accepts shorter forms such as an hour.
    if isinstance(cells, pd.arrays.ArrowStringArray) and (texts.str.len() == first.end()).all():
        import pyarrow

        with suppress(ValueError):
            return np.asarray(pyarrow.array(cells).cast(pyarrow.timestamp("us"))).copy()
    # pandas would read these two words as the present time, whatever the format.
    if texts.isin(["now", "today"]).any():
        return cells
    layout = f"%Y-%m-%d{first[1]}%H:%M{':%S' if first[2] else ''}{'.%f' if first[3] else ''}"
    try:
        times = pd.to_datetime(np.asarray(cells), format=layout, cache=False)
    except ValueError:
        return cells
    return times.as_unit("us").to_numpy(copy=True)


def date_readings(column: Column, state: ReadState) -> Readings:
    """Return the readings that fit the most cells. The key is "" if the order does not matter."""
    options, texts = state.options, [to_text(cell) for cell in column.cells]
    not_iso = [at for at, text in enumerate(texts) if not dates.ISO.fullmatch(text)]
    is_wanted = bool(options.kind_of(column.name))
    readings: Readings = {}
    for order in [options.date_order] if options.date_order else dates.ORDERS:
        reading = readings[order] = list(texts)
        for at in not_iso:
            reading[at] = dates.to_iso(texts[at], order)
            if is_wanted and not reading[at]:
                reading[at] = dates.number_to_iso(texts[at])
    if proven := state.proven["date order"].get(column.name):
        # The order of an earlier chunk is kept, unless a cell here is a date only in another.
        invalid = [at for at in not_iso if not readings[proven][at]]
        others = (each for each in readings if any(readings[each][at] for at in invalid))
        order = next(others, proven)
        return {order: readings[order]}
    fewest = min(reading.count(None) for reading in readings.values())
    best = {order: reading for order, reading in readings.items() if reading.count(None) == fewest}
    first = next(iter(best.values()))
    if len(best) > 1 and all(reading == first for reading in best.values()):
        return {"": first}
    if len(best) > 1 and not any("-" in texts[at] for at in not_iso if first[at]):
        best.pop("ymd", None)  # 31/01/24 is not in 2031, although 31-01-24 might be
    return best


def as_dates(
    column: Column, readings: Readings, orders: set[str], state: ReadState
) -> pd.Series | None:
    """Return a column as dates, or None if it turns out to be text.

    `orders` are those that the file's columns prove.
    """
    name = column.name
    if order := _choose_order(column, readings, orders, state.remarks):
        state.decide("date order", name, order, is_guess=len(readings) > 1)
    times, has_zones = _parse_iso(readings[order])
    valid = ~np.isnat(times)
    pairs = zip(column.cells, readings[order], strict=True)
    not_iso = [to_text(cell) for cell, iso in pairs if iso and iso != cell]
    # 2011-12 next to 2012-13 is a season, and not a month.
    are_seasons = any(map(dates.is_month, not_iso)) and (~valid & ~column.where(is_missing)).any()
    if are_seasons and not state.options.kind_of(name):
        return None
    if len(not_iso) > 1 and all(map(dates.is_season, not_iso)) and not state.options.kind_of(name):
        state.remarks.append(
            f"In column {name!r}, read {column.describe_first(valid)} as a season, which is text; "
            f"pass types={{{name!r}: 'date'}} if it is a month."
        )
        return None
    if not keeps_type(column, valid, "date", state):
        return None
    if has_zones:
        state.remarks.append(f"In column {name!r}, changed the times that have a time zone to UTC.")
    if any(map(dates.has_short_year, not_iso)):
        state.remarks.append(f"In column {name!r}, read two-digit years as 1969 to 2068.")
    return pd.Series(times[column.codes])


def _choose_order(column: Column, readings: Readings, orders: set[str], remarks: list[str]) -> str:
    if len(readings) == 1:
        return next(iter(readings))
    if len(orders) == 1 and orders <= readings.keys():
        return next(iter(orders))
    by_cell = zip(*readings.values(), strict=True)
    ambiguous = np.array([len(set(isos) - {None}) > 1 for isos in by_cell])
    if not ambiguous.any():
        return next(iter(readings))
    example = column.describe_first(ambiguous)
    if "dmy" in readings and "." in to_text(column.cells[int(np.argmax(ambiguous))])[:3]:
        remarks.append(
            f"In column {column.name!r}, read dates such as {example} day first; "
            "pass date_order='mdy' if the month comes first."
        )
        return "dmy"
    choices = " or ".join(f"date_order={order!r} for {_ORDER_NAMES[order]}" for order in readings)
    raise GlassfitError(
        f"In column {column.name!r}, {example} could be more than one date. Pass {choices}.",
        option="date_order",
    )


def _parse_iso(texts: list[str | None]) -> tuple[NDArray[np.datetime64], bool]:
    """Return ISO dates and times in UTC, with NaT for invalid ones, and whether any has a zone."""
    has_zones = any(dates.ZONE.search(iso, 13) for iso in texts if iso and len(iso) > 16)
    if has_zones:  # pandas 2 would give a time without a zone the zone of the cell before it
        texts = [iso and _with_zone(iso) for iso in texts]
    cells = np.array(texts, dtype=object)
    times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return times.tz_localize(None).as_unit("us").to_numpy(), has_zones


def _with_zone(iso: str) -> str:
    return iso if dates.ZONE.search(iso, 13) else iso + ("Z" if ":" in iso else "T00:00Z")
