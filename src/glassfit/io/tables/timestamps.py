"""Columns of ISO times, parsed in one go because their cells often all differ."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.arrays import ArrowStringArray

from glassfit.io.tables.cells import Cells
from glassfit.io.tables.dates import ZONE

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(:\d\d(\.\d+)?)?")


def parse_timestamps(cells: Cells) -> Cells:
    """Parse a column of times that are all written like its first, or leave it be."""
    shape = _TIMESTAMP.fullmatch(str(cells[0])) if len(cells) else None
    if not shape:
        return cells
    if isinstance(cells, ArrowStringArray):
        with suppress(ValueError):
            return _cast(cells, len(shape[0]))
    texts = np.asarray(cells)
    # pandas would read these two words as the present time, whatever the format.
    if (texts == "now").any() or (texts == "today").any():
        return cells
    layout = f"%Y-%m-%d{shape[1]}%H:%M{':%S' if shape[2] else ''}{'.%f' if shape[3] else ''}"
    try:
        return pd.to_datetime(texts, format=layout, cache=False).as_unit("us").to_numpy(copy=True)
    except ValueError:
        return cells


def parse_iso(texts: list[str | None]) -> tuple[NDArray[np.datetime64], bool]:
    """Return ISO dates and times in UTC, with NaT for the false; and whether any has a zone."""
    has_zones = any(ZONE.search(iso, 13) for iso in texts if iso and len(iso) > 16)
    if has_zones:  # pandas 2 would give a time without a zone that of the cell before it
        texts = [iso and _with_zone(iso) for iso in texts]
    cells = np.array(texts, dtype=object)
    stamps = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return stamps.tz_localize(None).as_unit("us").to_numpy(), has_zones


def _with_zone(iso: str) -> str:
    return iso if ZONE.search(iso, 13) else iso + ("Z" if ":" in iso else "T00:00Z")


def _cast(cells: ArrowStringArray, length: int) -> NDArray[np.datetime64]:
    """Parse times without making Python strings. Arrow refuses words, zones and false dates."""
    import pyarrow

    # Arrow also takes shorter forms, such as an hour alone, that are no dates to this reader.
    if (pd.Series(cells, copy=False).str.len() != length).any():
        raise ValueError("The times differ in length.")
    # Not pandas' astype, which turns to a lenient parser when Arrow refuses.
    return np.asarray(pyarrow.array(cells).cast(pyarrow.timestamp("us"))).copy()  # to be writable
