"""Columns reduced to the ranks of their values, so that rows can be compared in any units."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.numerics.arrays import Ints
from glassfit.tables.columns import Categorical
from glassfit.tables.conversion import Name
from glassfit.tables.schema import Table

Hashes: TypeAlias = NDArray[np.uint64]

# A column is continuous if its values fill less than this share of the grid that they lie on.
_MAX_FILLED, _MIN_VALUES = 0.2, 10


@dataclass(frozen=True)
class RankedColumn:
    """One measure, which the columns `names` express together.

    `ranks` numbers its distinct values in order, and a missing value has the rank `missing`, after
    all the others. `continuous` means that its values are not those of a category or a full grid.
    """

    names: tuple[Name, ...]
    ranks: NDArray[np.int32]
    missing: int
    continuous: bool
    seed: int

    def hashes(self) -> Hashes:
        """Return a random number for each row's value. Their sums over columns identify rows."""
        return np.random.PCG64(self.seed).random_raw(self.missing + 1)[self.ranks]


def rank_columns(table: Table, rows: slice | Ints) -> list[RankedColumn]:
    """Rank some rows of the columns that vary, and merge columns that are one measure.

    Those are a measure and an increasing function of it, and neighbouring indicator (dummy) columns
    of which at most one is set in each row.
    """
    columns: list[RankedColumn] = []
    positions: dict[int, int] = {}
    after_indicator = False
    for seed, (column, cells) in enumerate(zip(table.schema.columns, table.cells, strict=True)):
        found, values = pd.factorize(cells[rows], sort=True)
        ranks = np.where(found < 0, len(values), found).astype(np.int32)
        if not np.ptp(ranks):
            continue
        is_indicator, key = ranks.max() == 1, hash(ranks.tobytes())
        if key in positions:
            same = columns[positions[key]]
            columns[positions[key]] = replace(same, names=(*same.names, column.name))
            continue
        if is_indicator and after_indicator and not columns[-1].ranks[ranks == 1].any():
            last = columns[-1]
            merged = np.where(ranks == 1, last.missing, last.ranks).astype(np.int32)
            columns[-1] = RankedColumn(
                (*last.names, column.name), merged, last.missing + 1, False, last.seed
            )
            continue
        continuous = len(values) >= _MIN_VALUES and not isinstance(column, Categorical)
        if continuous:
            steps = np.diff(np.asarray(values, dtype=float))
            continuous = bool(steps.min() < _MAX_FILLED * steps.mean())
        positions[key], after_indicator = len(columns), is_indicator
        size = 2 if is_indicator else len(values)
        columns.append(RankedColumn((column.name,), ranks, size, continuous, seed))
    return columns
