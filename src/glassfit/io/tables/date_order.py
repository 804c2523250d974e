"""The order of day, month and year in a column of dates."""

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.io.tables import dates
from glassfit.io.tables.cells import Column, spell
from glassfit.io.tables.read_options import Options

_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def spell_dates(
    column: Column, options: Options, proven: str | None
) -> dict[str, list[str | None]]:
    """Return the dates in ISO form under each order that fits best; under "" if it is moot."""
    texts = [spell(cell) for cell in column.cells]
    odd = [at for at, text in enumerate(texts) if not dates.ISO.fullmatch(text)]
    is_wanted = bool(options.kind_of(column.name))
    readings: dict[str, list[str | None]] = {}
    for order in [options.date_order] if options.date_order else dates.ORDERS:
        reading = readings[order] = list(texts)
        for at in odd:
            reading[at] = dates.to_iso(texts[at], order)
            if is_wanted and not reading[at]:
                reading[at] = dates.number_to_iso(texts[at])
    if proven:
        # An earlier piece's order stands, unless a cell here is a date only in another.
        unread = [at for at in odd if not readings[proven][at]]
        order = next(
            (each for each in readings if any(readings[each][at] for at in unread)), proven
        )
        return {order: readings[order]}
    failures = {order: reading.count(None) for order, reading in readings.items()}
    fits = {
        order: readings[order] for order in readings if failures[order] == min(failures.values())
    }
    first = next(iter(fits.values()))
    if len(fits) > 1 and all(reading == first for reading in fits.values()):
        return {"": first}
    if len(fits) > 1 and not any("-" in texts[at] for at in odd if first[at]):
        fits.pop("ymd", None)  # 31/01/24 is not in 2031, although 31-01-24 might be
    return fits


def choose_order(
    column: Column, readings: dict[str, list[str | None]], orders: set[str], remarks: list[str]
) -> str:
    """Choose among a column's readings, given the `orders` that other columns prove."""
    if len(readings) == 1:
        return next(iter(readings))
    if len(orders) == 1 and orders <= readings.keys():
        return next(iter(orders))
    differ = np.array(
        [len(set(isos) - {None}) > 1 for isos in zip(*readings.values(), strict=True)]
    )
    if not differ.any():
        return next(iter(readings))
    example = column.first(differ)
    if "dmy" in readings and "." in spell(column.cells[int(np.argmax(differ))])[:3]:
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
