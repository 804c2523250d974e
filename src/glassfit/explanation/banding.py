"""Approximate one numeric column's effect by a few bands, and measure the error that this adds.

A band includes its upper edge. The edges are round numbers, or the places where the effect jumps.
Of those, dynamic programming chooses the ones with the least squared error over the column's rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats

Effect: TypeAlias = Callable[[Floats], Floats]

_GRID_POINTS, _CANDIDATES, _BISECTIONS = 4001, 100, 80
# The weight of the even grid beside that of the rows. It decides only where there are no rows.
_GRID_WEIGHT = 1e-6


@dataclass(frozen=True)
class Bands:
    """The inner `edges`, and each band's value and its least and greatest error (value − effect).

    A band beyond the range has NaN for those errors.
    `mean_square` is the mean squared error over the rows.
    """

    edges: Floats
    values: Floats
    lowest: Floats
    highest: Floats
    mean_square: float


@dataclass(frozen=True)
class Banding:
    """An `effect` from `low` to `high`, with some `rows`. A `whole` column has no fractions."""

    effect: Effect
    rows: Floats
    low: float
    high: float
    whole: bool

    def at(self, edges: Floats) -> Bands:
        """Return the bands with these edges. Each has the mean effect of its rows."""
        x, y, weights = self._points(edges)
        band, count = np.searchsorted(edges, x), len(edges) + 1
        least, lowest, highest = np.full((3, count), np.nan)
        # Measured from its least value, an effect that is constant in a band has no error at all.
        np.fmin.at(least, band, y)
        rises = np.bincount(band, weights * (y - least[band]), count)
        with np.errstate(invalid="ignore"):  # the effect may be undefined in all of a band
            values = least + rises / np.bincount(band, weights, count)
        errors = np.where((x >= self.low) & (x <= self.high), values[band] - y, np.nan)
        np.fmin.at(lowest, band, errors)
        np.fmax.at(highest, band, errors)
        of_rows = values[np.searchsorted(edges, self.rows)] - self.effect(self.rows)
        return Bands(edges, values, lowest, highest, float(np.nansum(of_rows**2) / len(of_rows)))

    def best_edges(self, most: int) -> Floats:
        """Return the edges of at most `most` bands, and of fewer if that is as accurate."""
        candidates = self._candidates(most)
        x, y, weights = self._points(candidates)
        y = (y - np.average(y, weights=weights)) / (np.ptp(y) or 1)
        # costs[i, j] is the squared error of one band from the i-th candidate to the j-th.
        piece, count = np.searchsorted(candidates, x), len(candidates) + 1
        mass, first, second = (
            np.triu(np.bincount(piece, weights * y**power, count)[None].repeat(count, 0)).cumsum(1)
            for power in range(3)
        )
        with np.errstate(invalid="ignore"):
            costs = np.where(mass > 0, second - first**2 / mass, np.inf)
        least, starts = costs[0], []
        for _ in range(most - 1):
            totals = least[:-1, None] + costs[1:]
            if count == 1 or least[-1] - totals[:, -1].min() <= 1e-13 * costs[0, -1]:
                break
            least = totals.min(axis=0)
            starts.append(totals.argmin(axis=0))
        chosen = [count - 1]
        for start in reversed(starts):
            chosen.append(start[chosen[-1]])
        return candidates[chosen[:0:-1]]

    def _grid(self) -> Floats:
        grid = np.linspace(self.low, self.high, _GRID_POINTS)
        return np.unique(np.r_[np.round(grid) if self.whole else grid, self.rows])

    def _points(self, edges: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the rows, a grid and both sides of each edge, with their effects and weights."""
        below = np.floor(edges) if self.whole else edges
        grid = np.r_[self._grid(), below, below + 1 if self.whole else np.nextafter(edges, np.inf)]
        x = np.r_[self.rows, grid]
        counts = np.array([len(self.rows), len(grid)])
        y, weights = self.effect(x), np.repeat([1, _GRID_WEIGHT] / counts, counts)
        defined = np.isfinite(y)
        return x[defined], y[defined], weights[defined]

    def _candidates(self, most: int) -> Floats:
        """Return the jumps, and the roundest number in each of many short intervals."""
        shares = np.linspace(0, 1, max(_CANDIDATES, 2 * most) + 1)
        ends = np.unique(np.r_[self.low, np.quantile(self.rows, shares), self.high])
        even = np.linspace(self.low, self.high, len(shares))
        found = np.r_[_roundest(ends), _roundest(even), self._jumps(2 * most)]
        found = np.r_[np.floor(found), self.low] if self.whole else found
        return np.unique(found[(found >= self.low) & (found < self.high)])

    def _jumps(self, count: int) -> Floats:
        """Bisect the largest changes on the grid, and return the last number before each jump."""
        # Halving would take a thousand steps to reach a jump at zero.
        grid = np.unique(np.r_[self._grid(), np.clip([-1e-300, 0], self.low, self.high)])
        changes = np.nan_to_num(np.abs(np.diff(self.effect(grid))))
        largest = np.argsort(-changes)[:count]
        left, right, changes = grid[largest], grid[largest + 1], changes[largest]
        for _ in range(_BISECTIONS):
            middle = left + (right - left) / 2
            a, b, c = np.split(self.effect(np.r_[left, middle, right]), 3)
            in_first = np.abs(b - a) >= np.abs(c - b)
            left, right = np.where(in_first, left, middle), np.where(in_first, middle, right)
            # A smooth change shrinks with its interval, and a jump does not.
            remains = np.abs(np.where(in_first, b - a, c - b)) > changes / 2
            left, right, changes = left[remains], right[remains], changes[remains]
            if not len(left):
                break
        return left


def _roundest(ends: Floats) -> Floats:
    """Return a number with as few digits as possible between each pair of neighbours."""
    found = []
    for low, high in zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True):
        middle = (low + high) / 2
        rounded = (float(f"{middle:.{digits}e}") for digits in range(17))
        found.append(0.0 if low <= 0 < high else next((r for r in rounded if low <= r < high), low))
    return np.array(found)
