"""What some rows show of each column, in a form that merges with what other rows show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Cells, Level, Unit, distinct_levels, level_order, read_measure
from glassfit.tables.conversion import Name
from glassfit.tables.schema import batches, gather, refuse_infinity
from glassfit.tables.size_limits import LARGEST_CELL

MAX_LEVELS = 1_000
_CELLS_IN_CACHE = 100_000


@dataclass(frozen=True)
class Amounts:
    """A column of numbers or times. `total` is the weighted sum, over rows of weight `mass`."""

    unit: Unit
    low: float
    high: float
    total: float
    mass: float
    gaps: int
    precision: float

    def merge(self, other: "Amounts") -> "Amounts":
        return Amounts(
            self.unit,
            float(np.fmin(self.low, other.low)),
            float(np.fmax(self.high, other.high)),
            self.total + other.total,
            self.mass + other.mass,
            self.gaps + other.gaps,
            max(self.precision, other.precision),
        )


@dataclass(frozen=True)
class Tally:
    """A column of levels, with the `rows` and the weight (`mass`) of each and then of the gaps.

    `declared` has a pandas categorical's levels in their order, and is otherwise None. A tally
    that is `cut` has lost some levels, being over the limit anyway, and its counts are too low.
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

    def bounded(self) -> "Tally":
        """Return a tally that is small even if every row has a level of its own."""
        if len(self.levels) <= MAX_LEVELS + 1:
            return self
        kept = np.r_[: MAX_LEVELS + 1, -1]
        levels, declared = self.levels[: MAX_LEVELS + 1], self.declared and []
        return Tally(levels, self.rows[kept], self.mass[kept], declared, True, cut=True)

    def merge(self, other: "Tally") -> "Tally":
        """Levels stay sorted, unless a part declares another order; then the earlier part rules."""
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
        return Tally(merged, rows, mass, declared, in_sorted_order, cut).bounded()


Survey: TypeAlias = Amounts | Tally


def tally(series: "pd.Series[Any]", weights: Floats | None) -> tuple[Tally, Cells]:
    """Count a column's levels, and code it with the gaps after them."""
    positions, levels = distinct_levels(series)
    codes = np.where(positions < 0, len(levels), positions).astype(np.int32)
    rows = np.bincount(codes, minlength=len(levels) + 1)
    mass = (rows if weights is None else np.bincount(codes, weights, len(rows))).astype(float)
    found = Tally(levels, rows, mass, None, True)
    if isinstance(series.dtype, pd.CategoricalDtype):
        # Levels without rows here may have some in another part, and need their place.
        every = series.dtype.categories
        declared = levels
        if len(levels) < len(every) <= 10 * MAX_LEVELS:
            declared = distinct_levels(pd.Series(every, dtype=series.dtype))[1]
        in_sorted_order = declared == sorted(declared, key=level_order)
        found = replace(found, declared=declared, in_sorted_order=in_sorted_order)
    return found, codes


def survey_columns(
    frame: pd.DataFrame,
    wanted: Sequence[Name],
    weights: Floats | None,
    as_levels: Collection[Name] = (),
) -> tuple[dict[Name, Survey], dict[Name, Cells]]:
    """Survey and code the `wanted` columns, taking those `as_levels` so whatever they hold."""
    surveys: dict[Name, Survey] = {}
    cells: dict[Name, Cells] = {}
    units: dict[Name, Unit] = {}
    for name in wanted:
        if name not in as_levels and (measure := read_measure(frame[name])):
            units[name], cells[name] = measure
        else:
            surveys[name], cells[name] = tally(frame[name], weights)
    if units:
        surveys |= _amounts({name: cells[name] for name in units}, units, weights, frame.index)
    return {name: surveys[name] for name in wanted}, cells


def merge_surveys(a: Survey | None, b: Survey | None) -> Survey | None:
    """Merge two surveys of a column; None if they disagree about what kind of column it is."""
    if isinstance(a, Tally) and isinstance(b, Tally):
        return a.merge(b)
    if isinstance(a, Amounts) and isinstance(b, Amounts) and a.unit == b.unit:
        return a.merge(b)
    # Rows that are all gaps may have any type.
    for empty, other in ((a, b), (b, a)):
        if isinstance(empty, Tally) and not empty.levels and isinstance(other, Amounts):
            return replace(other, gaps=other.gaps + empty.gaps)
    return None


def _amounts(
    cells: dict[Name, Cells],
    units: dict[Name, Unit],
    weights: Floats | None,
    index: "pd.Index[Any]",
) -> dict[Name, Survey]:
    """Survey all numeric columns in one pass by blocks of rows, copying none of them whole."""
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
                "in size. If that stands for a missing value, leave it empty."
            )
        weight = np.ones(len(block)) if weights is None else weights[rows]
        mass += weight.sum()
        empty = np.isnan(block)
        if empty.any():
            block[empty] = 0
            gaps += empty.sum(axis=0)
            mass -= weight @ empty
        total += block.sum(axis=0) if weights is None else weight @ block
    found: dict[Name, Survey] = {}
    for j, (name, column) in enumerate(cells.items()):
        if gaps[j] == len(index):
            all_weight = len(index) if weights is None else weights.sum()
            found[name] = Tally(
                [], np.array([len(index)]), np.array([all_weight], float), None, True
            )
            continue
        precision = float(np.finfo(column.dtype if column.dtype.kind == "f" else np.float64).eps)
        found[name] = Amounts(
            units[name], float(low[j]), float(high[j]), total[j], mass[j], int(gaps[j]), precision
        )
    return found
