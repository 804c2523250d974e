"""The training rows that k-NN keeps, and how near a new row is to each."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from scipy import sparse

from glassfit.errors import listing
from glassfit.models.neighbours.neighbour_search import Search
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.columns import UNSEEN, Categorical, Column
from glassfit.tables.encoding import indicators
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import canonical_order, copy_groups
from glassfit.tables.schema import batches
from glassfit.tables.size_limits import check_cells
from glassfit.tables.training import Training

_BATCH_CELLS = 2_000_000
# Beyond this many deviations, a value's square would drown the differences between rows.
_FARTHEST = 1e4
_STAND_INS = 20


def _dimensions(column: Column) -> int:
    return len(column.levels) if isinstance(column, Categorical) else 1 + bool(column.gaps)


def _squashed(cells: Floats, scale: float) -> bool:
    """Whether the middle half of a column's different values lie within a tenth of its scale."""
    distinct = np.unique(cells[~np.isnan(cells)])
    quarter = len(distinct) // 4
    return bool(quarter and distinct[-1 - quarter] - distinct[quarter] < scale / 10)


@dataclass(frozen=True)
class Rows:
    """Coded training rows in canonical order, with their targets and their labels in the index.

    `scales` is each number's deviation, and 0 for a category or a constant.
    """

    saved_name = "Rows"

    columns: tuple[Column, ...]
    used: Bools
    scales: Floats
    values: Floats
    y: Floats
    labels: Ints | tuple[str, ...]

    def __post_init__(self) -> None:
        count, width = len(self.y), len(self.columns)
        shapes = (self.values.shape, self.y.shape, self.used.shape, self.scales.shape)
        if shapes != ((count, width), (len(self.labels),), (width,), (width,)):
            raise ValueError("the training rows do not match their columns or their targets")
        finite = np.isfinite(self.y).all() and np.isfinite(self.scales).all()
        if not finite or np.isinf(self.values).any() or (self.scales < 0).any():
            raise ValueError("the training rows hold impossible numbers")
        check_cells(count, self.dimensions, "The training rows", "Fit on fewer.")

    @classmethod
    def learn(cls, training: Training) -> "Rows":
        """Keep a table's rows."""
        columns = training.table.schema.columns
        values = training.values(sum(map(_dimensions, columns)))
        order = canonical_order(values, training.y)
        values, index = values[order], training.table.frame.index[order]
        scales = np.zeros(len(columns))
        for j, column in enumerate(columns):
            if not (isinstance(column, Categorical) or column.constant):
                span = column.high - column.low
                scales[j] = span * np.nanstd((values[:, j] - column.mean) / span)
        whole = index.dtype.kind == "i" and not index.hasnans
        labels = index.to_numpy(np.int64) if whole else tuple(map(str, index))
        used = informative_columns(training, values)
        if squashed := [
            columns[j].name for j in np.flatnonzero(used) if _squashed(values[:, j], scales[j])
        ]:
            training.caution(
                f"A few far values set the scale of {listing(squashed)}, so the differences among "
                "the rest hardly count in the distance. Correct those values, or take logarithms."
            )
        return cls(columns, used, scales, values, training.y[order], labels)

    @cached_property
    def dimensions(self) -> int:
        """The number of coordinates of a row, or slightly more."""
        return sum(map(_dimensions, compress(self.columns, self.used)))

    @cached_property
    def point_of(self) -> Ints:
        """For each row, the number of its point. Rows that differ only in the target share one."""
        return copy_groups(self.values)

    @cached_property
    def starts(self) -> Ints:
        """Each point's first row."""
        return np.flatnonzero(np.diff(self.point_of, prepend=-1))

    @cached_property
    def search(self) -> Search:
        """The index of the points."""
        return Search(self.coordinates(self.values[self.starts]), np.bincount(self.point_of))

    def coordinates(self, values: Floats) -> Floats:
        """Place coded rows so that two levels are √2 apart, as two standardised values tend to be.

        A gap lies at the mean and one step aside, so that its squared distance from a value z is
        z² + 1, which is what to expect of an unknown value.
        """
        blocks = []
        for j in np.flatnonzero(self.used):
            column, cells, scale = self.columns[j], values[:, j], self.scales[j]
            if isinstance(column, Categorical):
                blocks.append(indicators(column, cells))
                continue
            gaps, reach = np.isnan(cells), _FARTHEST * scale
            if scale:
                blocks.append(np.where(gaps, 0, (cells - column.mean).clip(-reach, reach) / scale))
            if column.gaps:
                blocks.append(gaps.astype(float))
        return np.column_stack(blocks or [np.zeros(len(values))])

    def weights(self, values: Floats, k: int) -> sparse.csr_array:
        """Return coded rows × points, the weight of each training row at that point.

        A row with an unseen level gets the mean weights of stand-ins that have known levels.
        """
        unseen = (values == UNSEEN) & ~np.isnan(self._stand_ins[0])
        if not unseen.any():
            return self._known_weights(values, k)
        counts = np.where(unseen.any(axis=1), _STAND_INS, 1)
        rows = np.repeat(np.arange(len(values)), counts)
        each = np.arange(len(rows))
        known = np.where(unseen[rows], self._stand_ins[each % _STAND_INS], values[rows])
        return sparse.csr_array((1 / counts[rows], (rows, each))) @ self._known_weights(known, k)

    def _known_weights(self, values: Floats, k: int) -> sparse.csr_array:
        parts = list(batches(len(values), _BATCH_CELLS // (self.dimensions + 1) + 1)) or [slice(0)]
        found = [self.search.weights(self.coordinates(values[part]), k) for part in parts]
        return sparse.vstack(found, format="csr")

    @cached_property
    def _stand_ins(self) -> Floats:
        """Rows in which each category's levels have their training shares; NaN in other columns."""
        result = np.full((_STAND_INS, len(self.columns)), np.nan)
        rng = np.random.default_rng(0)
        for j, column in enumerate(self.columns):
            if isinstance(column, Categorical) and self.used[j]:
                # Off the middle of each step, which a round share could hit to within rounding.
                quantiles = (rng.permutation(_STAND_INS) + 0.4999) / _STAND_INS
                result[:, j] = np.searchsorted(np.cumsum(column.shares), quantiles)
        return result

    def neighbours(self, values: Floats, k: int) -> list[tuple[Ints, Floats, Floats]]:
        """Return for each coded row its neighbouring points, their distances and row weights."""
        weights, found = self.weights(values, k), []
        for i, place in enumerate(self.coordinates(values)):
            part = slice(*weights.indptr[i : i + 2])
            points = weights.indices[part]
            distances = np.linalg.norm(self.search.points[points] - place, axis=1)
            order = np.lexsort((points, distances.round(6)))
            found.append((points[order], distances[order], weights.data[part][order]))
        return found
