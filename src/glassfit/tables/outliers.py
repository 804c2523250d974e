"""Find extreme values and missing-value codes in the target and in the numeric columns.

A long tail is not an error, so distance alone is not enough. Values are extreme if they hold most
of the variance, and a gap that the tail of the other values cannot explain separates them from
those. A code such as 9999 or -999 needs only to lie well outside the other values.

The quantiles clear most columns. Only the others are read again, to measure their tails, and once
more to name the rows if there is something to report.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glassfit.errors import counted, listing
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import Numeric, describe_cell
from glassfit.tables.conversion import row_label
from glassfit.tables.formatting import format_number, format_value
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.quantiles import Quantiles
from glassfit.tables.target import NumericTarget

_NINES = [float("9" * digits + end) for digits in range(3, 11) for end in ("", ".9", ".99")]
# 99 alone is too often a real price or percentage.
_CODES = frozenset([-99.0, -99.9, -99.99, *_NINES, *(-code for code in _NINES)])
# As float32, a longer code is rounded to a power of ten, which may well be a real value.
_CODE_VALUES = np.array([*_CODES, *(np.float32(code) for code in _CODES if abs(code) < 1e5)])
# A code lies outside the other values by this many times their range.
_CODE_DISTANCE = 2
_STANDARD_DEVIATIONS = 20
# In a Pareto tail of index ξ, the ratio of the two largest values exceeds exp(5ξ) in 0.7% of
# samples. The ratio that counts as a gap is kept within these limits.
_GAP_EXPONENT, _GAP_LIMITS, _TAIL_VALUES = 5, (3, 30), 20
# Extreme values are at most this share of the rows, and leave at least this many other rows.
_MOST_SHARE, _FEWEST_OTHERS = 0.1, 10
# A column is cleared if no value is this many times further from its median than four in five are.
_CLEARED = 6
_MOST_DISTANCES, _MOST_ROWS_SORTED = 500, 5_000
_MOST_ROWS_NAMED, _MOST_COLUMNS_NAMED = 10, 5


@dataclass(frozen=True)
class _Suspect:
    """A column, or the target if `position` is None, whose quantiles did not clear it.

    Distances are measured from `centre`, as a share of the largest, `span`. Those up to `floor` are
    certainly ordinary. The values found to be extreme are the `codes`, and those from `limit` on.
    """

    position: int | None
    column: Numeric
    centre: float
    span: float
    floor: float
    limit: float = np.inf
    codes: tuple[float, ...] = ()

    @property
    def may_have_codes(self) -> bool:
        ends = [self.column.low, self.column.high]
        return self.column.unit == "number" and bool(np.isin(ends, _CODE_VALUES).any())

    def cells(self, part: Part) -> Floats:
        """Return the values, with NaN in the rows of weight zero."""
        cells = np.asarray(
            part.y if self.position is None else part.table.cells[self.position], float
        )
        return cells if part.weights is None else np.where(part.weights > 0, cells, np.nan)

    def distances(self, cells: Floats) -> Floats:
        return np.abs(cells - self.centre) / self.span

    def extreme(self, cells: Floats) -> Bools:
        return (self.distances(cells) >= self.limit) | np.isin(cells, self.codes)


class _Tail(NamedTuple):
    """The largest distinct `distances`, in descending order, with the `counts` of their rows.

    `totals` has the number of known values, the number away from the centre, and the sum of the
    squared distances. `low` and `high` are the range of the values that are not `codes`.
    """

    distances: Floats
    counts: Ints
    totals: Floats
    codes: frozenset[float]
    low: float
    high: float

    @classmethod
    def of(cls, suspect: _Suspect, part: Part) -> "_Tail":
        cells = suspect.cells(part)
        if suspect.column.gaps or part.weights is not None:
            cells = cells[~np.isnan(cells)]
        distances = suspect.distances(cells)
        largest, counts = np.unique(
            distances.compress(distances > suspect.floor), return_counts=True
        )
        totals = np.array([len(cells), np.count_nonzero(distances), distances @ distances])
        codes, ends = frozenset[float](), (np.inf, -np.inf)
        if suspect.may_have_codes:
            coded = np.isin(cells, _CODE_VALUES)
            codes, ends = frozenset(np.unique(cells[coded]).tolist()), _range(cells[~coded])
        kept = slice(None, -_MOST_DISTANCES - 1, -1)
        return cls(largest[kept].copy(), counts[kept].copy(), totals, codes, *ends)

    def merge(self, other: "_Tail") -> "_Tail":
        negated, places = np.unique(-np.r_[self.distances, other.distances], return_inverse=True)
        counts = np.bincount(places, np.r_[self.counts, other.counts]).astype(np.int64)
        return _Tail(
            -negated[:_MOST_DISTANCES],
            counts[:_MOST_DISTANCES],
            self.totals + other.totals,
            self.codes | other.codes,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    def limit(self, floor: float) -> float:
        """Return the least distance that is extreme, which is infinite if none is."""
        rows, off_centre, squares = self.totals
        distances = self.distances
        if floor and len(distances) < _MOST_DISTANCES:
            distances = np.append(distances, floor)
        counts, own = self.counts.cumsum(), (self.counts * self.distances**2).cumsum()
        for i in np.flatnonzero(distances[:-1] > _GAP_LIMITS[0] * distances[1:])[::-1].tolist():
            variance = (squares - own[i]) / (rows - counts[i])
            if (
                counts[i] <= max(3, _MOST_SHARE * rows)
                and off_centre - counts[i] >= max(_FEWEST_OTHERS, 2 * counts[i])
                and own[i] > squares / 2
                and distances[i] ** 2 > _STANDARD_DEVIATIONS**2 * variance
                and distances[i] > self._gap_after(i) * distances[i + 1]
            ):
                return float(distances[i])
        return np.inf

    def _gap_after(self, i: int) -> float:
        """Return the ratio that counts as a gap above the values after the i-th."""
        rows = self.distances[i + 1 :].repeat(self.counts[i + 1 :].clip(max=_TAIL_VALUES))
        logs = np.log(rows[: int(np.clip(self.totals[1] // 4, 5, _TAIL_VALUES))])
        index = np.mean(logs - logs[-1]) if len(logs) else 0.0  # Hill's estimate
        return float(np.exp(np.clip(_GAP_EXPONENT * index, *np.log(_GAP_LIMITS))))

    def stray_codes(self) -> tuple[float, ...]:
        """Return the codes that lie far outside the other values, or alone below zero."""
        if not self.low < self.high:
            return ()
        margin = _CODE_DISTANCE * (self.high - self.low)
        lowest = 0 if self.low >= 0 else self.low - margin
        return tuple(
            code for code in sorted(self.codes) if not lowest <= code <= self.high + margin
        )


class _Rows(NamedTuple):
    """The number of extreme `rows`, the first few with their values, and the range of the rest."""

    rows: int
    first: tuple[tuple[str, float], ...]
    low: float
    high: float

    @classmethod
    def of(cls, suspect: _Suspect, part: Part) -> "_Rows":
        cells, index = suspect.cells(part), part.table.frame.index
        extreme = suspect.extreme(cells)
        rows = np.flatnonzero(extreme)
        first = tuple((row_label(index, i), float(cells[i])) for i in rows[:_MOST_ROWS_NAMED])
        return cls(len(rows), first, *_range(cells[~extreme & ~np.isnan(cells)]))

    def merge(self, later: "_Rows") -> "_Rows":
        first = (*self.first, *later.first)[:_MOST_ROWS_NAMED]
        low, high = min(self.low, later.low), max(self.high, later.high)
        return _Rows(self.rows + later.rows, first, low, high)


def warn_of_outliers(training: TrainingParts, quantiles: Quantiles, robust: bool = False) -> None:
    """Warn of extreme values. A `robust` model expects extreme targets, and only notes them."""
    suspects = list(_suspects(training, quantiles))
    found = []
    for suspect, tail in zip(suspects, _read(training, _Tail, suspects), strict=True):
        limit, codes = tail.limit(suspect.floor), tail.stray_codes()
        if codes or limit < np.inf:
            found.append(replace(suspect, limit=limit, codes=codes))
    named, others = found[:_MOST_COLUMNS_NAMED], found[_MOST_COLUMNS_NAMED:]
    for suspect, rows in zip(named, _read(training, _Rows, named), strict=True):
        expected = robust and suspect.position is None
        (training.remark if expected else training.caution)(_message(suspect, rows, expected))
    if others:
        names = listing([each.column.name for each in others], 50)
        training.caution(f"There are also extreme values or missing-value codes in {names}.")


def _suspects(training: TrainingParts, quantiles: Quantiles) -> Iterator[_Suspect]:
    columns: list[tuple[int | None, Any]] = list(enumerate(training.schema.columns))
    if isinstance(target := training.target, NumericTarget):
        ends = quantiles.low, quantiles.high
        columns.insert(0, (None, Numeric(target.name, "number", target.mean, *ends, 0, 0.0)))
    count = len(quantiles.means)
    centres = quantiles.means[count // 2]
    spreads = np.sort(np.abs(quantiles.means - centres), axis=0)[int(0.8 * (count - 1))]
    for position, column in columns:
        if (
            not isinstance(column, Numeric)
            or column.constant
            or (column.low, column.high) == (0, 1)
        ):
            continue
        j = -1 if position is None else position
        # In a large table, the sample may have none of a column's few known values.
        centre = column.low if np.isnan(centres[j]) else centres[j]
        span = max(column.high - centre, centre - column.low)
        floor = np.nan_to_num(spreads[j]) / span if training.rows > _MOST_ROWS_SORTED else 0
        suspect = _Suspect(position, column, centre, span, floor)
        if not span < _CLEARED * spreads[j] or suspect.may_have_codes:
            yield suspect


def _read(training: TrainingParts, kind: Any, suspects: Sequence[_Suspect]) -> list[Any]:
    """Return a `_Tail` or `_Rows` for each suspect, from one pass."""
    if not suspects:
        return []
    return training.parts.fold(
        partial(_summarise, kind, suspects), lambda a, b: list(map(kind.merge, a, b))
    )


def _summarise(kind: Any, suspects: Sequence[_Suspect], part: Part) -> list[Any]:
    return [kind.of(suspect, part) for suspect in suspects]


def _range(cells: Floats) -> tuple[float, float]:
    return float(cells.min(initial=np.inf)), float(cells.max(initial=-np.inf))


def _message(suspect: _Suspect, found: _Rows, expected: bool) -> str:
    column, is_target, one = suspect.column, suspect.position is None, found.rows == 1
    show = format_number if is_target else partial(describe_cell, column)
    values = sorted({value for _, value in found.first})
    examples = (
        ", ".join(map(show, values[:3])) if len(values) <= 3 else f"such as {show(values[-1])}"
    )
    noun = "target" if is_target else "cell"
    subject = (
        f"One {noun}, {examples}, is" if one else f"{counted(found.rows, noun)} ({examples}) are"
    )
    others = f"the other values of {column.name!r} ({show(found.low)} to {show(found.high)})"
    rows = ", ".join(label for label, _ in found.first)
    if found.rows > len(found.first):
        rows += f" and {found.rows - len(found.first):,} more"
    if expected:
        text = (
            f"{subject} far from {others}. Student's t gives such rows little weight. See {rows}."
        )
    else:
        harm = "distort the fit and its intervals" if is_target else "hide that column's effect"
        text = (
            f"{subject} so far from {others} that {'it' if one else 'they'} can {harm}. See {rows}."
        )
    remedy = "leave those rows out" if is_target else "replace it with NaN"
    if suspect.codes:
        codes = " or ".join(format_value(code, 12) for code in suspect.codes)
        return f"{text} If {codes} is a code for a missing value, {remedy}."
    return text if expected else f"{text} If an outlier is a mistake, correct it or {remedy}."
