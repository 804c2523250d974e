"""Nearest-neighbour search among distinct points, each of which may hold several training rows."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from glassfit.numerics.arrays import Floats, Ints

# Standardised distances this close are a tie. A change of units causes less rounding error.
_TIE = 1e-6
_BATCH_CELLS = 500_000
_MAX_KD_TREE_DIMENSIONS = 6


class Search:
    """An index of distinct points (points × dimensions), with the number of rows at each."""

    def __init__(self, points: Floats, counts: Ints) -> None:
        self.points, self.counts = points, counts
        algorithm = "kd_tree" if points.shape[1] <= _MAX_KD_TREE_DIMENSIONS else "brute"
        self._index = NearestNeighbors(algorithm=algorithm).fit(points)

    def weights(self, queries: Floats, k: int) -> sparse.csr_array:
        """Return queries × points: the weight in the mean of each one of the rows at that point."""
        blocks, order = [sparse.csr_array((0, len(self.points)))], [np.zeros(0, dtype=np.int64)]
        for batch, distances, found in self.nearest(queries, k, np.zeros(len(queries), np.int64)):
            blocks.append(self.as_matrix(row_weights(distances, self.counts[found], k), found))
            order.append(batch)
        return sparse.vstack(blocks, format="csr")[np.concatenate(order).argsort()]

    def nearest(self, queries: Floats, k: int, extra: Ints) -> Iterator[tuple[Ints, Floats, Ints]]:
        """Yield batches of query positions, distances and neighbouring points, the nearest first.

        The points found for query i hold at least `k + extra[i]` rows, and every row that ties with
        the last of those. A query whose tie runs past the points found is searched again for more.
        """
        waiting, width = np.arange(len(queries)), k + 2
        while len(waiting):
            width, unfinished = min(width, len(self.points)), []
            step = max(1, _BATCH_CELLS // width)
            for batch in np.split(waiting, range(step, len(waiting), step)):
                distances, found = self._index.kneighbors(queries[batch], width)
                radius = _kth_distance(distances, self.counts[found], k + extra[batch, None])
                done = (distances[:, -1] > radius[:, 0] + _TIE) | (width == len(self.points))
                yield batch[done], distances[done], found[done]
                unfinished.append(batch[~done])
            waiting, width = np.concatenate(unfinished), 3 * width

    def as_matrix(self, weights: Floats, found: Ints) -> sparse.csr_array:
        """Return the weights of the points `found` as a sparse matrix, queries × all points."""
        used, shape = weights > 0, (len(found), len(self.points))
        starts = np.r_[0, used.sum(axis=1).cumsum()]
        return sparse.csr_array((weights[used], found[used], starts), shape=shape)


def row_weights(distances: Floats, counts: Ints, k: int) -> Floats:
    """Return 1/k for rows nearer than the k-th. The rows at that distance share the remainder."""
    beyond = distances - _kth_distance(distances, counts, k)
    inside, tied = beyond < -_TIE, np.abs(beyond) <= _TIE
    taken, rivals = ((counts * which).sum(axis=1, keepdims=True) for which in (inside, tied))
    places = np.minimum(k - taken, rivals)
    return (inside + tied * (places / np.maximum(rivals, 1))) / np.maximum(taken + places, 1)


def _kth_distance(distances: Floats, counts: Ints, k: Ints | int) -> Floats:
    """Return, as a column, the distance of the k-th row, or of the last row if there are fewer."""
    before = (counts[:, :-1].cumsum(axis=1) < k).sum(axis=1, keepdims=True)
    return np.take_along_axis(distances, before, axis=1)
