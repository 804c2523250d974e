"""Hashes of training rows, to detect them in a test set without storing the rows."""

from collections.abc import Callable
from functools import partial
from hashlib import blake2b

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.schema import Table, batches

_MOST_ROWS, _MOST_CELLS = 512, 50_000
_NEGLIGIBLE_SHARE = 0.04


def defer_fingerprint(training: TrainingParts) -> Callable[[], Ints]:
    """Schedule the hashing of evenly spaced training rows. Call the result to get the hashes.

    There are none if most of the rows are duplicates, because new rows would then match too.
    """
    sampled = training.parts.defer(partial(_sample_hashes, training.rows), np.append)

    def fingerprint() -> Ints:
        hashes = np.unique(sampled())
        return hashes if len(hashes) > 0.3 * len(sampled()) else hashes[:0]

    return fingerprint


def _sample_hashes(total: int, part: Part) -> Ints:
    """Hash those of the sampled rows that lie in this part of a table of `total` rows."""
    rows = np.linspace(0, total - 1, min(total, _rows_hashed(part.table))).astype(np.int64)
    rows = rows[(rows >= part.start) & (rows < part.start + len(part.y))] - part.start
    return _hashes(part.table.values(rows), part.y[rows])


def share_seen(hashes: Ints, training_rows: int, table: Table, y: Floats) -> float:
    """Estimate the share of these rows that the model was fitted on."""
    # In a much longer table the estimate cannot reach a share that matters, and hashing is slow.
    if not len(hashes) or _rows_hashed(table) < training_rows < _NEGLIGIBLE_SHARE * len(y):
        return 0.0
    given = np.concatenate(
        [_hashes(table.values(rows), y[rows]) for rows in batches(len(y), 20 * _rows_hashed(table))]
    )
    if training_rows <= _rows_hashed(table):
        return float(np.isin(given, hashes).mean())
    found = int(np.isin(hashes, given).sum())
    # One or two matches could be chance duplicates, and scaling them up would overstate the share.
    if found < 3:
        return 0.0
    return min(1.0, found / len(hashes) * training_rows / len(y))


def _rows_hashed(table: Table) -> int:
    return min(_MOST_ROWS, max(32, _MOST_CELLS // max(1, len(table.cells))))


def _hashes(values: Floats, y: Floats) -> Ints:
    cells = np.nan_to_num(np.column_stack([values, y]), nan=np.pi) + 0.0
    # The hashes are saved, so the algorithm must be a standard one. pandas may change its own.
    rows = np.ascontiguousarray(cells, dtype="<f8")
    digests = b"".join(blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<i8").astype(np.int64)
