"""A Gaussian process's features at points that mix the cells of two rows.

Every feature is made from one column, so it is copied from one of the two rows. The global features
are many, and are only ever used in sums. So they are summed by column first, and never copied.
"""

import numpy as np

from glassfit.core.surface import Points
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.oblivious_trees import Trees
from glassfit.models.gp.prior import Inputs
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats
from glassfit.tables.schema import batches

# BLAS uses one thread for a product with fewer multiplications than this.
_SMALL_PRODUCT = 250_000
_TREE_ROWS = 128


def each_product(a: Floats, b: Floats) -> Floats:
    """Return a @ b for each block, without waking NumPy's BLAS threads beside SciPy's."""
    if a[0].size * b.shape[2] < _SMALL_PRODUCT:
        return a @ b
    if len(a) == 1:
        return dense.product(a[0], b[0])[None]
    result = np.empty((*a.shape[:2], b.shape[2]))
    for block in range(len(a)):
        result[block] = dense.product(a[block], b[block])
    return result


def combined(weights: Floats, rows: Floats) -> Floats:
    """Apply weights (blocks, combinations, points) to a matrix with a row for each point."""
    return each_product(weights, rows.reshape(len(weights), weights.shape[2], rows.shape[1]))


def stacked(vectors: Floats) -> Floats:
    """Return the vectors of all the blocks as the rows of one matrix."""
    return np.ascontiguousarray(vectors).reshape(len(vectors) * vectors.shape[1], vectors.shape[2])


class MixedFeatures:
    """The `inputs` of some points, without the global features, and sums of those."""

    def __init__(self, features: FeatureMap, points: Points) -> None:
        self._points, self._layout = points, features.layouts[2]
        self._ends = ends = features.inputs(points.source_rows())
        kernel = points.mix(ends.kernel, features.layouts[0].owner)
        local = points.mix(ends.local, features.layouts[1].owner)
        self.inputs = Inputs(kernel, local, local[:, :0], np.ones(len(local)))
        self._columns = len(features.columns)
        if points.masks is not None:
            self._masks = np.broadcast_to(points.masks, (*points.shape[1:], self._columns)).astype(
                float
            )
            self._first = ends.shared[::2]
            self._change = ends.shared[1::2] - self._first
            self._parts = [self._layout.slice_of(j) for j in range(self._columns)]

    def global_means(self, weights: Floats) -> Floats:
        """Return Hβ at each point."""
        if self._points.masks is None:
            return np.einsum("pf,f->p", self._ends.shared, weights)
        terms = self._change * weights
        by_column = np.column_stack([terms[:, part].sum(axis=1) for part in self._parts])
        return self._added_up(np.einsum("pf,f->p", self._first, weights), by_column)

    def _added_up(self, first: Floats | float, changes: Floats) -> Floats:
        """Return a sum over the columns, from its value at the first row and each one's change."""
        changes = changes.reshape(*self._points.shape[:2], self._columns)
        sums = np.einsum("dpj,bdj->bdp", self._masks, changes)
        return (sums.reshape(-1, sums.shape[2]) + np.reshape(first, (-1, 1))).ravel()

    def global_sums(
        self, weights: Floats, variance: Floats, training: Floats
    ) -> tuple[Floats, Floats]:
        """Return each combination b of the global features, and HVb for the `training` rows' H."""
        (blocks, draws, count), width = self._points.shape, weights.shape[1]
        if self._points.masks is None:
            sums = combined(weights, self._ends.shared)
            return sums, dense.product(stacked(sums * variance), training.T)
        by_draw = weights.reshape(blocks, width, draws, count)
        totals = by_draw.sum(axis=3)
        taken = each_product(by_draw.transpose(2, 0, 1, 3).reshape(draws, -1, count), self._masks)
        taken = taken.reshape(draws, blocks, width, self._columns)
        sums, changes = combined(totals, self._first), self._change.reshape(blocks, draws, 1, -1)
        for draw, own in enumerate(taken):
            # The intercept belongs to no column, and its change is zero.
            spread = np.take(own, self._layout.owner, axis=2)
            spread *= changes[:, draw]
            sums += spread
        if draws > 1 or width < 3:
            return sums, dense.product(stacked(sums * variance), training.T)
        # Each column's change meets the training rows once, and not once for each combination.
        scaled = self._change * variance
        each = [dense.product(scaled[:, part], training[:, part].T) for part in self._parts]
        each.append(dense.product(self._first * variance, training.T))
        factors = np.concatenate([taken[0], totals], axis=2)
        return sums, stacked(each_product(factors, np.stack(each, axis=1)))

    def trees(self, trees: Trees) -> Floats:
        """Return the sum of the trees at each point, or a stand-in if the points allow one."""
        local, ends = self.inputs.local, self._ends.local
        if self._points.for_shapley and not ends[::2].any():
            # From GPX's own reference row, the trees know their exact Shapley values.
            cuts = batches(len(ends) // 2, _TREE_ROWS)
            parts = [trees.contributions(ends[1::2][rows], self._columns) for rows in cuts]
            return self._added_up(trees.intercept, np.vstack(parts))
        return np.concatenate([trees.predict(local[s]) for s in batches(len(local), _TREE_ROWS)])
