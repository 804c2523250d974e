"""Nearest neighbours among points that each stand for several rows, with ties shared fairly."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from glassfit.numerics.arrays import Floats, Ints

# Standardised distances this close are equal: a change of units leaves less rounding than this.
TIE = 1e-6
_BLOCK_CELLS = 500_000
_MOST_TREE_DIMENSIONS = 6


class Search:
    """An index of distinct points (points × dimensions), with the number of rows at each."""

    def __init__(self, points: Floats, counts: Ints) -> None:
        self.points, self.counts = points, counts
        algorithm = "kd_tree" if points.shape[1] <= _MOST_TREE_DIMENSIONS else "brute"
        self._index = NearestNeighbors(algorithm=algorithm).fit(points)

    def weights(self, queries: Floats, k: int) -> sparse.csr_array:
        """Return queries × points: the weight that each one of a point's rows has in the mean."""
        blocks, places = [sparse.csr_array((0, len(self.points)))], [np.zeros(0, dtype=np.int64)]
        for rows, distances, found in self._nearest(queries, np.full(len(queries), k), k):
            blocks.append(self._spread(_row_weights(distances, self.counts[found], k), found))
            places.append(rows)
        return sparse.vstack(blocks, format="csr")[np.concatenate(places).argsort()]

    def left_out_means(
        self, sums: Floats, own: Ints, copies: Ints, targets: Floats, ks: Ints
    ) -> Iterator[tuple[Ints, int, Floats]]:
        """Predict rows without themselves; yield some rows, a position in `ks`, and their means.

        `sums` is points × outputs. Row i is at point `own[i]`, from which `copies[i]` rows with
        the outputs `targets[i]` are taken away.
        """
        most = int(ks.max())
        for rows, distances, found in self._nearest(self.points[own], most + copies, most):
            removed = (found == own[rows, None]) * copies[rows, None]
            counts = self.counts[found] - removed
            for position, k in enumerate(ks.tolist()):
                weights = _row_weights(distances, counts, k)
                own_part = (weights * removed).sum(axis=1, keepdims=True) * targets[rows]
                yield rows, position, self._spread(weights, found) @ sums - own_part

    def _nearest(
        self, queries: Floats, needed: Ints, k: int
    ) -> Iterator[tuple[Ints, Floats, Ints]]:
        """Yield some queries with their distances to points, and those points, nearest first.

        The points hold at least the `needed` rows, and every row that ties with the last of them.
        """
        waiting, width = np.arange(len(queries)), k + 2
        while len(waiting):
            width, unfinished = min(width, len(self.points)), []
            step = max(1, _BLOCK_CELLS // width)
            for rows in np.split(waiting, range(step, len(waiting), step)):
                distances, found = self._index.kneighbors(queries[rows], width)
                edge = _edge(distances, self.counts[found], needed[rows, None])
                done = (distances[:, -1] > edge[:, 0] + TIE) | (width == len(self.points))
                yield rows[done], distances[done], found[done]
                unfinished.append(rows[~done])
            waiting, width = np.concatenate(unfinished), 3 * width

    def _spread(self, weights: Floats, found: Ints) -> sparse.csr_array:
        used = weights > 0
        starts = np.r_[0, used.sum(axis=1).cumsum()]
        return sparse.csr_array(
            (weights[used], found[used], starts), shape=(len(found), len(self.points))
        )


def _edge(distances: Floats, counts: Ints, k: Ints | int) -> Floats:
    """Return the distance of the k-th row, or of the last if there are fewer, as a column."""
    before = (counts[:, :-1].cumsum(axis=1) < k).sum(axis=1, keepdims=True)
    return np.take_along_axis(distances, before, axis=1)


def _row_weights(distances: Floats, counts: Ints, k: int) -> Floats:
    """Give 1/k to each row inside the k-th distance, and share the rest among those at it."""
    beyond = distances - _edge(distances, counts, k)
    inside, tied = beyond < -TIE, np.abs(beyond) <= TIE
    taken, rivals = ((counts * which).sum(axis=1, keepdims=True) for which in (inside, tied))
    places = np.minimum(k - taken, rivals)
    return (inside + tied * (places / np.maximum(rivals, 1))) / np.maximum(taken + places, 1)
