"""Recognise training rows when they come back as a test set, without keeping them."""

import numpy as np
import pandas as pd

from glassfit.core.schema import Table, batches
from glassfit.numerics.arrays import Floats, Ints

_MOST_ROWS, _MOST_CELLS = 512, 50_000


def fingerprint(table: Table, y: Floats) -> Ints:
    """Return hashes of rows spread over the table; none if a few kinds of row fill it."""
    count = min(len(y), _rows_hashed(table))
    rows = np.linspace(0, len(y) - 1, count).astype(np.int64)
    hashes = np.unique(_hashes(table.values(rows), y[rows]))
    return hashes if len(hashes) > 0.3 * count else hashes[:0]


def share_seen(hashes: Ints, training_rows: int, table: Table, y: Floats) -> float:
    """Estimate the share of these rows that the model was fitted on."""
    if not len(hashes):
        return 0.0
    given = np.concatenate(
        [_hashes(table.values(rows), y[rows]) for rows in batches(len(y), 10_000)]
    )
    if training_rows <= _rows_hashed(table):
        return float(np.isin(given, hashes).mean())
    found = int(np.isin(hashes, given).sum())
    # Of a sample, one or two matches could be copies, and would stand for too many rows.
    if found < 3:
        return 0.0
    return min(1.0, found / len(hashes) * training_rows / len(y))


def _rows_hashed(table: Table) -> int:
    return min(_MOST_ROWS, max(32, _MOST_CELLS // len(table.cells)))


def _hashes(values: Floats, y: Floats) -> Ints:
    cells = np.nan_to_num(np.column_stack([values, y]), nan=np.pi) + 0.0
    each = pd.util.hash_array(cells.ravel()).reshape(cells.shape)
    by_position = 2 * np.arange(cells.shape[1], dtype=np.uint64) + 1
    return ((each * by_position).sum(axis=1) >> 16).astype(np.int64)
