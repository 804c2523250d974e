"""Statistics of each column, in a form that can be merged across partitions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Cells, Level, Unit, distinct_levels, level_order, read_numeric
from glassfit.tables.conversion import Name
from glassfit.tables.schema import batches, gather, refuse_infinity
from glassfit.tables.size_limits import LARGEST_CELL

MAX_LEVELS = 1_000
# The limit for GPX, which shrinks the levels' effects and needs no indicators for them.
MAX_SHRUNKEN_LEVELS = 100_000
_CELLS_IN_CACHE = 100_000


@dataclass(frozen=True)
class NumericStatistics:
    """Statistics of a numeric or date column. The weighted mean is `total / mass`."""

    unit: Unit
    low: float
    high: float
    total: float
    mass: float
    gaps: int
    precision: float
    whole: bool

    def merge(self, other: "NumericStatistics") -> "NumericStatistics":
        return NumericStatistics(
            self.unit,
            float(np.fmin(self.low, other.low)),
            float(np.fmax(self.high, other.high)),
            self.total + other.total,
            self.mass + other.mass,
            self.gaps + other.gaps,
            max(self.precision, other.precision),
            self.whole and other.whole,
        )


@dataclass(frozen=True)
class LevelCounts:
    """The number of `rows` and the total weight (`mass`) of each level, then of the missing values.

    `declared` holds a pandas categorical's levels in their order, and is None for other columns.
    `cut` means that the column is over the limit on levels and some were dropped, so the counts are
    too low.
    """

    levels: list[Level]
    rows: Ints
    mass: Floats
    declared: list[Level] | None
    in_sorted_order: bool
    cut: bool = False

    @property
    def gaps(self) -> int:
        return int(self.rows[-1])

    def bounded(self) -> "LevelCounts":
        """Drop the levels past the limit, so that the counts stay small for an identifier."""
        if len(self.levels) <= MAX_LEVELS + 1:
            return self
        kept = np.r_[: MAX_LEVELS + 1, -1]
        levels, declared = self.levels[: MAX_LEVELS + 1], self.declared and []
        return LevelCounts(levels, self.rows[kept], self.mass[kept], declared, True, cut=True)

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        """Add the counts. Levels are sorted, unless a part declares an order; the earlier wins."""
        levels, declared = [*self.levels, *other.levels], None
        if self.declared is not None or other.declared is not None:
            declared = list(dict.fromkeys([*(self.declared or ()), *(other.declared or ())]))
        if {type(level) for level in levels} == {int, float}:
            levels = [float(level) for level in levels]
        in_sorted_order = self.in_sorted_order and other.in_sorted_order
        rank = {} if in_sorted_order else {level: k for k, level in enumerate(declared or ())}
        merged = sorted(set(levels), key=lambda v: (rank.get(v, len(rank)), level_order(v)))
        place = {level: k for k, level in enumerate([*merged, None])}
        places = [place[level] for level in [*self.levels, None, *other.levels, None]]
        rows = np.bincount(places, np.append(self.rows, other.rows)).astype(np.int64)
        mass = np.bincount(places, np.append(self.mass, other.mass)).astype(float)
        cut = self.cut or other.cut
        return LevelCounts(merged, rows, mass, declared, in_sorted_order, cut).bounded()


Statistics: TypeAlias = NumericStatistics | LevelCounts


def count_levels(series: "pd.Series[Any]", weights: Floats | None) -> tuple[LevelCounts, Cells]:
    """Count a column's levels, and code it. Missing values get the code after the last level."""
    positions, levels = distinct_levels(series)
    codes = np.where(positions < 0, len(levels), positions).astype(np.int32)
    rows = np.bincount(codes, minlength=len(levels) + 1)
    mass = (rows if weights is None else np.bincount(codes, weights, len(rows))).astype(float)
    found = LevelCounts(levels, rows, mass, None, True)
    if isinstance(series.dtype, pd.CategoricalDtype):
        # Levels without rows here may have some in another part, and need their place.
        every = series.dtype.categories
        declared = levels
        if len(levels) < len(every) <= 10 * MAX_LEVELS:
            declared = distinct_levels(pd.Series(every, dtype=series.dtype))[1]
        ascending = every.dtype.kind in "iuf" and every.is_monotonic_increasing
        in_sorted_order = ascending or declared == sorted(declared, key=level_order)
        found = replace(found, declared=declared, in_sorted_order=in_sorted_order)
    return found, codes


def column_statistics(
    frame: pd.DataFrame,
    wanted: Sequence[Name],
    weights: Floats | None,
    as_levels: Collection[Name] = (),
) -> tuple[dict[Name, Statistics], dict[Name, Cells]]:
    """Summarise and code the `wanted` columns. Those in `as_levels` are treated as categorical."""
    statistics: dict[Name, Statistics] = {}
    cells: dict[Name, Cells] = {}
    units: dict[Name, Unit] = {}
    for name in wanted:
        if name not in as_levels and (measure := read_numeric(frame[name])):
            units[name], cells[name] = measure
        else:
            statistics[name], cells[name] = count_levels(frame[name], weights)
    if units:
        statistics |= _numeric_statistics(
            {name: cells[name] for name in units}, units, weights, frame.index
        )
    return {name: statistics[name] for name in wanted}, cells


def merge_statistics(a: Statistics | None, b: Statistics | None) -> Statistics | None:
    """Merge two parts' statistics of a column. Return None if they disagree about its kind."""
    if isinstance(a, LevelCounts) and isinstance(b, LevelCounts):
        return a.merge(b)
    if isinstance(a, NumericStatistics) and isinstance(b, NumericStatistics) and a.unit == b.unit:
        return a.merge(b)
    # A part whose values are all missing is compatible with any kind of column.
    counts, numbers = (a, b) if isinstance(a, LevelCounts) else (b, a)
    if isinstance(counts, LevelCounts) and isinstance(numbers, NumericStatistics):
        return None if counts.levels else replace(numbers, gaps=numbers.gaps + counts.gaps)
    return None


def _numeric_statistics(
    cells: dict[Name, Cells],
    units: dict[Name, Unit],
    weights: Floats | None,
    index: "pd.Index[Any]",
) -> dict[Name, Statistics]:
    """Summarise all numeric columns in one pass over blocks of rows, without a full copy."""
    arrays = list(cells.values())
    low, high = np.full(len(arrays), np.nan), np.full(len(arrays), np.nan)
    total, mass, gaps = np.zeros((3, len(arrays)))
    for rows in batches(len(index), max(1024, _CELLS_IN_CACHE // len(arrays))):
        block = gather(arrays, rows)
        low = np.fmin(low, np.fmin.reduce(block))
        high = np.fmax(high, np.fmax.reduce(block))
        if (too_large := np.maximum(-low, high) > LARGEST_CELL).any():
            for name, column in cells.items():
                refuse_infinity(name, column, index)
            raise GlassfitError(
                f"Column {list(cells)[too_large.argmax()]!r} holds a number over {LARGEST_CELL:g} "
                "in absolute value. If it is a code for a missing value, replace it with NaN."
            )
        weight = np.ones(len(block)) if weights is None else weights[rows]
        mass += weight.sum()
        empty = np.isnan(block)
        if empty.any():
            block[empty] = 0
            gaps += empty.sum(axis=0)
            mass -= weight @ empty
        total += block.sum(axis=0) if weights is None else weight @ block
    found: dict[Name, Statistics] = {}
    for j, (name, column) in enumerate(cells.items()):
        if gaps[j] == len(index):
            found[name] = count_levels(pd.Series(column), weights)[0]
            continue
        precision = float(np.finfo(column.dtype if column.dtype.kind == "f" else np.float64).eps)
        span, whole = (float(low[j]), float(high[j])), _all_whole(column)
        found[name] = NumericStatistics(
            units[name], *span, total[j], mass[j], int(gaps[j]), precision, whole
        )
    return found


def _all_whole(cells: Cells) -> bool:
    """Return whether no value has a fraction. Most columns that have one show it at once."""
    if cells.dtype.kind != "f":
        return True
    parts = (cells[rows] for rows in (slice(16), *batches(len(cells), _CELLS_IN_CACHE)))
    return not any((part > np.floor(part)).any() for part in parts)
