"""Pair the rows of two tables, so that similar rows meet whatever the order of the rows.

Each table is put in an order that depends only on the ranks within its own columns, and rows at the
same relative position are paired. So a table and a copy with one column changed pair each row with
itself, and two samples pair rows that are alike in the columns that moved least.
"""

from collections.abc import Sequence
from itertools import cycle, islice, pairwise

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Cells

_MOST_SPLITS = 10
_QUANTILES = (np.arange(200) + 0.5) / 200


def sorted_order(cells: Sequence[Cells]) -> Ints:
    """Return the order that sorts the rows by each column in turn, stopping once none are tied."""
    ids = np.zeros(len(cells[0]), dtype=np.int64)
    for column in cells:
        distinct, ranks = np.unique(column, return_inverse=True)
        ids = ids * len(distinct) + ranks
        if len(distinct) > 1_000 or ids.max() > 2**31:
            distinct, ids = np.unique(ids, return_inverse=True)
            if len(distinct) == len(ids):
                break
    return np.argsort(ids)


def matching_orders(first: Sequence[Cells], second: Sequence[Cells]) -> tuple[Ints, Ints]:
    """Return an order for each of two tables, given as their coded columns."""
    moves = np.array(
        [_movement(np.sort(a), np.sort(b)) for a, b in zip(first, second, strict=True)]
    )
    columns = np.argsort(moves, kind="stable")
    splits = 0 if moves.min() < 0 else _MOST_SPLITS
    useful = [j for j in columns if np.isfinite(moves[j])] or [0]

    def order_of(cells: Sequence[Cells]) -> Ints:
        order = sorted_order([cells[j] for j in columns])
        # Halve the rows again and again, each time by the next column, as a k-d tree does.
        for depth, j in enumerate(islice(cycle(useful), splits)):
            column = cells[j][order]
            for start, stop in pairwise(np.arange(2**depth + 1) * len(order) // 2**depth):
                if stop - start > 1:
                    order[start:stop] = order[start + np.argsort(column[start:stop], kind="stable")]
        return order

    return order_of(first), order_of(second)


def _movement(a: Cells, b: Cells) -> float:
    """Return the largest gap between two sorted columns' distribution functions.

    It is −1 for equal columns, and infinite for a constant, which is of no use in matching.
    """
    if len(np.unique([a[0], a[-1], b[0], b[-1]])) == 1:
        return np.inf
    if np.array_equal(a, b, equal_nan=True):
        return -1.0
    cuts = np.concatenate([each[(_QUANTILES * len(each)).astype(int)] for each in (a, b)])
    below = [np.searchsorted(each, cuts, side="right") / len(each) for each in (a, b)]
    return float(np.abs(below[0] - below[1]).max())


def all_pairs(first: int, second: int) -> tuple[Ints, Ints, Floats]:
    """Return positions in two orders and the pairs' shares, giving each row its exact share."""
    edges = np.union1d(np.arange(first + 1) * second, np.arange(second + 1) * first)
    return edges[:-1] // second, edges[:-1] // first, np.diff(edges) / edges[-1]


def spread_sample(size: int, count: int) -> Ints:
    """Return `size` positions among `count`, one from each equal stretch, the same on each call."""
    return ((np.arange(size) + np.random.default_rng(0).random(size)) * count / size).astype(int)
