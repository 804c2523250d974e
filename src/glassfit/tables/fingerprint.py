"""Recognise training rows when they come back as a test set, without keeping them."""

from hashlib import blake2b

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.schema import Table, batches

_MOST_ROWS, _MOST_CELLS = 512, 50_000


def fingerprint(table: Table, y: Floats) -> Ints:
    """Return hashes of rows spread over the table; none if a few kinds of row fill it."""
    return usable_hashes(sample_hashes(table, y, 0, len(y)))


def sample_hashes(table: Table, y: Floats, start: int, total: int) -> Ints:
    """Hash this part's share of those rows, if it follows `start` others among `total`."""
    rows = np.linspace(0, total - 1, min(total, _rows_hashed(table))).astype(np.int64) - start
    rows = rows[(rows >= 0) & (rows < len(y))]
    return _hashes(table.values(rows), y[rows])


def usable_hashes(sampled: Ints) -> Ints:
    """Turn the hashes from all the parts into a fingerprint."""
    hashes = np.unique(sampled)
    return hashes if len(hashes) > 0.3 * len(sampled) else hashes[:0]


def share_seen(hashes: Ints, training_rows: int, table: Table, y: Floats) -> float:
    """Estimate the share of these rows that the model was fitted on."""
    if not len(hashes):
        return 0.0
    given = np.concatenate(
        [_hashes(table.values(rows), y[rows]) for rows in batches(len(y), 20 * _rows_hashed(table))]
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
    # These are saved, so they come from a standard; pandas does not promise to keep its hashes.
    rows = np.ascontiguousarray(cells, dtype="<f8")
    digests = b"".join(blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<i8").astype(np.int64)
