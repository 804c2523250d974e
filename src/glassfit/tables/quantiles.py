"""A small description of each numeric column's distribution, which can be merged across parts.

The sorted values are cut into slices of equal weight, and each slice's mean is kept. A slice holds
several rows, so the description does not reveal the value of a single row.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Numeric
from glassfit.tables.partitions.training_parts import Part, TrainingParts

_MOST_SLICES, _ROWS_PER_SLICE, _POINTS_PER_SLICE = 128, 4, 8
# A larger table is described by a sample of its rows.
_MOST_ROWS = 20_000


class Quantiles(NamedTuple):
    """The slices' means, as slices × (the columns, then the target), and the target's range.

    `mass` is the weight behind each column's means. Categorical and empty columns have NaN means.
    """

    means: Floats
    mass: Floats
    low: float
    high: float

    def merge(self, other: "Quantiles") -> "Quantiles":
        count = len(self.means)
        cells, weights = np.vstack([self.means, other.means]), np.array([self.mass, other.mass])
        pairs = zip(cells.T, weights.repeat(count, axis=0).T, strict=True)
        means = np.column_stack([_slice_means(*pair, count)[0] for pair in pairs])
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Quantiles(means, self.mass + other.mass, low, high)


def defer_quantiles(training: TrainingParts) -> Callable[[], Quantiles]:
    """Schedule the description of the training rows. Call the result to get it."""
    count = _slices(training.weighting.rows)
    return training.parts.defer(partial(_describe, training.rows, count), Quantiles.merge)


def quantiles_of(values: Floats) -> Floats:
    """Return the slices' means for each column of some coded rows."""
    return np.column_stack(
        [_slice_means(cells, None, _slices(len(values)))[0] for cells in values.T]
    )


def _slices(rows: int) -> int:
    return int(np.clip(rows // _ROWS_PER_SLICE, 2, _MOST_SLICES))


def _sampled_rows(total: int, part: Part) -> Ints | slice:
    if total <= _MOST_ROWS:
        return slice(None)
    rows = np.sort(np.random.default_rng(0).choice(total, _MOST_ROWS, replace=False)) - part.start
    return rows[(rows >= 0) & (rows < len(part.y))]


def _describe(total: int, count: int, part: Part) -> Quantiles:
    rows, table = _sampled_rows(total, part), part.table
    weights = None if part.weights is None else part.weights[rows]
    means, mass = np.full((count, len(table.cells) + 1), np.nan), np.zeros(len(table.cells) + 1)
    numeric = [isinstance(column, Numeric) for column in table.schema.columns]
    for j, cells in enumerate([*table.cells, part.y]):
        if j == len(numeric) or numeric[j]:
            means[:, j], mass[j] = _slice_means(cells[rows].astype(float), weights, count)
    return Quantiles(means, mass, float(part.y.min()), float(part.y.max()))


def _slice_means(cells: Floats, weights: Floats | None, count: int) -> tuple[Floats, float]:
    """Return the means of `count` slices of the known values, and those values' total weight."""
    known = ~np.isnan(cells) if weights is None else ~np.isnan(cells) & (weights > 0)
    if not known.any():
        return np.full(count, np.nan), 0.0
    cells, points = cells[known], count * _POINTS_PER_SLICE
    # The small shift keeps rounding error from deciding a point that lies between two rows.
    shares = (np.arange(points) + 0.5001) / points
    if weights is None:
        mass, values = float(len(cells)), np.sort(cells)[(shares * len(cells)).astype(np.int64)]
    else:
        order = cells.argsort()
        below = weights[known][order].cumsum()
        mass, values = float(below[-1]), cells[order[below.searchsorted(shares * below[-1])]]
    return values.reshape(count, -1).mean(axis=1), mass
