"""The training rows that k-NN stores, and the coordinates in which it measures distance."""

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
from glassfit.tables.row_order import canonical_order, duplicate_groups
from glassfit.tables.schema import batches
from glassfit.tables.size_limits import check_cells
from glassfit.tables.training import Training

BATCH_CELLS = 2_000_000
# A value is clipped to this many standard deviations. Further out, its square would be so large
# that the differences between the training rows were lost to rounding.
_MAX_Z = 1e4
# A row with an unseen level is predicted as the mean of this many rows with known levels.
_IMPUTATIONS = 20


def _dimensions(column: Column) -> int:
    return len(column.levels) if isinstance(column, Categorical) else 1 + bool(column.gaps)


def _outliers_dominate(cells: Floats, scale: float) -> bool:
    """Return whether the middle half of the distinct values spans less than a tenth of `scale`."""
    distinct = np.unique(cells[~np.isnan(cells)])
    quarter = len(distinct) // 4
    return bool(quarter and distinct[-1 - quarter] - distinct[quarter] < scale / 10)


@dataclass(frozen=True)
class StoredRows:
    """Coded training rows in canonical order, with their targets and their labels in the index.

    `used` marks the columns that count in the distance. `scales` has each numeric column's standard
    deviation, and 0 for a categorical or constant column. Rows that are equal in every column form
    one *point*, even if their targets differ.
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
            raise ValueError("the training rows contain impossible numbers")
        check_cells(count, self.dimensions, "The training rows", "Fit on fewer rows.")

    @classmethod
    def learn(cls, training: Training) -> "StoredRows":
        """Store the training rows, and warn about columns whose scale is set by outliers."""
        columns = training.table.schema.columns
        values = training.values(sum(map(_dimensions, columns)))
        order = canonical_order(values, training.y)
        values, index = values[order], training.table.frame.index[order]
        scales = np.zeros(len(columns))
        for j, column in enumerate(columns):
            if not (isinstance(column, Categorical) or column.constant):
                span = column.high - column.low
                scales[j] = span * np.nanstd((values[:, j] - column.mean) / span)
        integers = index.dtype.kind == "i" and not index.hasnans
        labels = index.to_numpy(np.int64) if integers else tuple(map(str, index))
        used = informative_columns(training, values)
        dominated = (j for j in np.flatnonzero(used) if _outliers_dominate(values[:, j], scales[j]))
        if names := [columns[j].name for j in dominated]:
            training.caution(
                f"A few outliers set the scale of {listing(names)}, so differences among the other "
                "values hardly count in the distance. Correct the outliers, or take logarithms."
            )
        return cls(columns, used, scales, values, training.y[order], labels)

    @cached_property
    def dimensions(self) -> int:
        """The number of coordinates of a row, or slightly more."""
        return sum(map(_dimensions, compress(self.columns, self.used)))

    @property
    def batch_size(self) -> int:
        """The number of new rows to work on at a time."""
        return max(1, min(5_000, BATCH_CELLS // (self.dimensions + 1)))

    @cached_property
    def point_of(self) -> Ints:
        """For each row, the number of its point."""
        return duplicate_groups(self.values)

    @cached_property
    def starts(self) -> Ints:
        """The position of each point's first row."""
        return np.flatnonzero(np.diff(self.point_of, prepend=-1))

    @cached_property
    def search(self) -> Search:
        """The search index of the points."""
        return Search(self.coordinates(self.values[self.starts]), np.bincount(self.point_of))

    def coordinates(self, values: Floats) -> Floats:
        """Return the coordinates of coded rows: standardised numbers, and indicators of levels.

        Two levels are then √2 apart, the root mean square distance between two standardised values.
        A missing number is placed at the mean and has a missing-value indicator. Its squared
        distance from a value z is then z² + 1, the expected squared distance of an unknown value.
        """
        blocks = []
        for j in np.flatnonzero(self.used):
            column, cells, scale = self.columns[j], values[:, j], self.scales[j]
            if isinstance(column, Categorical):
                blocks.append(indicators(column, cells))
                continue
            missing, limit = np.isnan(cells), _MAX_Z * scale
            if scale:
                z = (cells - column.mean).clip(-limit, limit) / scale
                blocks.append(np.where(missing, 0, z))
            if column.gaps:
                blocks.append(missing.astype(float))
        return np.column_stack(blocks or [np.zeros(len(values))])

    def weights(self, values: Floats, k: int) -> sparse.csr_array:
        """Return coded rows × points: the weight in the mean of each one of the rows at that point.

        A row with an unseen level gets the mean weights of several rows with imputed known levels.
        """
        unseen = (values == UNSEEN) & ~np.isnan(self._imputed_levels[0])
        if not unseen.any():
            return self._known_weights(values, k)
        counts = np.where(unseen.any(axis=1), _IMPUTATIONS, 1)
        rows = np.repeat(np.arange(len(values)), counts)
        each = np.arange(len(rows))
        known = np.where(unseen[rows], self._imputed_levels[each % _IMPUTATIONS], values[rows])
        return sparse.csr_array((1 / counts[rows], (rows, each))) @ self._known_weights(known, k)

    def _known_weights(self, values: Floats, k: int) -> sparse.csr_array:
        parts = list(batches(len(values), BATCH_CELLS // (self.dimensions + 1) + 1)) or [slice(0)]
        found = [self.search.weights(self.coordinates(values[part]), k) for part in parts]
        return sparse.vstack(found, format="csr")

    @cached_property
    def _imputed_levels(self) -> Floats:
        """Rows whose levels occur in their training proportions. The other columns are NaN."""
        result = np.full((_IMPUTATIONS, len(self.columns)), np.nan)
        rng = np.random.default_rng(0)
        for j, column in enumerate(self.columns):
            if isinstance(column, Categorical) and self.used[j]:
                # Not 0.5, which could land on a boundary between levels, where rounding decides.
                quantiles = (rng.permutation(_IMPUTATIONS) + 0.4999) / _IMPUTATIONS
                result[:, j] = np.searchsorted(np.cumsum(column.shares), quantiles)
        return result

    def neighbours(self, values: Floats, k: int) -> list[tuple[Ints, Floats, Floats]]:
        """Return each row's neighbouring points, nearest first, with distances and weights."""
        weights, found = self.weights(values, k), []
        for i, query in enumerate(self.coordinates(values)):
            part = slice(*weights.indptr[i : i + 2])
            points = weights.indices[part]
            distances = np.linalg.norm(self.search.points[points] - query, axis=1)
            order = np.lexsort((points, distances.round(6)))
            found.append((points[order], distances[order], weights.data[part][order]))
        return found
