"""Grow a tree whose leaves can obey monotone constraints with little pooling.

Where two neighbouring branches are split in different places, a high leaf of one meets a low leaf
of the other, and both must be pooled. So each step here may make the same split in several
neighbouring leaves, and is judged by the squared error after pooling, for each leaf that it adds.

Leaves are boxes of binned ranks, which only approximate their neighbours. `leaf_order.py` finds the
exact ones afterwards, so the guarantee does not rest on this file.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.tree import DecisionTreeRegressor

from glassfit.models.trees.tree_growing import Branch, Grower
from glassfit.models.trees.tree_nodes import Nodes
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.order_constraints import isotonic

_MOST_LEAVES = 24
_BINS, _STEPS_TRIED = 256, 12
# A split in m leaves counts as m to this power. It has one threshold, so it fits less noise.
_SHARED_COST = 0.75


def monotone_trees(
    grower: Grower, y: Floats, signs: Ints, limits: dict[str, Any], free: Nodes
) -> list[list[Branch]]:
    """Return trees that are grown with the signs in mind, within scikit-learn's `limits`."""
    # scikit-learn wastes no split on a trend that is forbidden, but also refuses harmless ones.
    directions = [signs[column] for column, _ in grower.sources] or None
    strict = grower.grow(DecisionTreeRegressor(**limits, monotonic_cst=directions), y)
    columns = {c.column for c in (*free.conditions, *(branch.condition for branch in strict))}
    size, aligned = min(limits["max_leaf_nodes"] or _MOST_LEAVES, _MOST_LEAVES), strict
    if columns:
        own = _AlignedGrower(grower, y, signs, columns, limits["min_samples_leaf"])
        aligned = own.grow(size, limits["max_depth"])
    return [aligned, strict]


@dataclass
class _Node:
    """A box of bins above `low` and up to `high`, with its rows and the total of their targets."""

    rows: Ints
    total: float
    low: Ints
    high: Ints
    depth: int
    gains: Floats | None = None
    split: tuple[int, int] | None = None
    children: list["_Node"] = field(default_factory=list)


class _AlignedGrower:
    """Grows a tree of one target, on the `grower`'s orderings of some `columns`."""

    def __init__(
        self, grower: Grower, y: Floats, signs: Ints, columns: set[int], min_leaf: int
    ) -> None:
        self._grower, self._y, self._min_leaf = grower, y, min_leaf
        self._orderings = [k for k, (j, _) in enumerate(grower.sources) if j in columns]
        sources = [grower.sources[k] for k in self._orderings]
        # Both orderings of a number with missing values are one side of a box, with the same cuts.
        keys = [(j, 0 if levels is None else k) for k, (j, levels) in enumerate(sources)]
        _, first, self._side = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self._side = self._side.ravel()
        self._signs = signs[[sources[k][0] for k in first]]
        ranks = grower.ranks[:, self._orderings].T
        self._cuts = [_cuts(ranks[first[side]]) for side in self._side]
        self._bins = np.array(
            [np.searchsorted(*each) for each in zip(self._cuts, ranks, strict=True)]
        )
        self._last_bins = np.array([len(self._cuts[k]) - 1 for k in first])
        self._used = np.zeros((len(self._signs), _BINS), dtype=bool)

    def grow(self, max_leaves: int, max_depth: int | None) -> list[Branch]:
        """Return the branches in depth-first order, as `Grower.grow` does."""
        high = self._last_bins
        root = _Node(np.arange(len(self._y)), float(self._y.sum()), 0 * high, high, 0)
        leaves = [root]
        while (room := max_leaves - len(leaves)) > 0:
            pairs = self._pairs(leaves)
            fit, best_gain, best = _pooled_fit(leaves, pairs), 0.0, None
            for members, k, cut in self._steps(leaves, pairs, room, max_depth):
                halves = {i: self._halves(leaves[i], k, cut) for i in members}
                after = [new for i, leaf in enumerate(leaves) for new in halves.get(i, [leaf])]
                gain = (_pooled_fit(after, self._pairs(after)) - fit) / len(members) ** _SHARED_COST
                if gain > best_gain * (1 + 1e-9) + 1e-9:
                    best_gain, best = gain, (halves, after, k, cut)
            if best is None:
                break
            halves, after, k, cut = best
            for i, children in halves.items():
                leaves[i].split, leaves[i].children = (k, cut), children
            leaves, self._used[self._side[k], cut] = after, True
        branches: list[Branch] = []
        self._collect(root, branches)
        return branches

    def _steps(
        self, leaves: list[_Node], pairs: Ints, room: int, max_depth: int | None
    ) -> Iterator[tuple[tuple[int, ...], int, int]]:
        """Yield the most promising steps: some leaves, an ordering and the last bin on the left."""
        gains = np.array([self._gains(leaf) * (leaf.depth != max_depth) for leaf in leaves])
        near = np.eye(len(leaves), dtype=bool)
        near[tuple(pairs.T)] = near[tuple(pairs.T[::-1])] = True
        labels = connected_components(near)[1]
        sets: Bools = np.vstack([np.eye(len(leaves), dtype=bool), near, labels[:, None] == labels])
        sets = np.unique(sets, axis=0)
        flat = gains.reshape(len(leaves), -1)
        counts = sets @ (flat > 0).astype(float)
        means = np.round(sets @ flat / np.maximum(counts, 1), 9) * (counts <= room)
        found = {}
        for allowed in (True, self._used[self._side].ravel()):
            # The best cut of each ordering, and the best of those that the tree already has.
            each = (means * allowed).reshape(len(sets), -1, _BINS)
            cuts, values = each.argmax(axis=2), each.max(axis=2)
            for place in np.argsort(-values.ravel(), kind="stable")[: 3 * _STEPS_TRIED]:
                s, k = divmod(int(place), values.shape[1])
                members = np.flatnonzero(sets[s] & (gains[:, k, cuts[s, k]] > 0))
                found[tuple(members.tolist()), k, int(cuts[s, k])] = values[s, k]
        ranked = sorted((step for step in found if found[step] > 0), key=lambda step: -found[step])
        for joint in (False, True):
            yield from [step for step in ranked if (len(step[0]) > 1) == joint][:_STEPS_TRIED]

    def _gains(self, leaf: _Node) -> Floats:
        """Return the fall in squared error from each cut of each ordering, without constraints."""
        if leaf.gains is None:
            y, size = self._y[leaf.rows], len(leaf.rows)
            left, sums = (
                np.cumsum([np.bincount(bins[leaf.rows], w, _BINS) for bins in self._bins], axis=1)
                for w in (None, y)
            )
            gains = (sums - left * y.mean()) ** 2 * size / np.maximum(left * (size - left), 1)
            leaf.gains = gains * (np.minimum(left, size - left) >= self._min_leaf)
        return leaf.gains

    def _halves(self, leaf: _Node, k: int, cut: int) -> list[_Node]:
        goes_left, on_side = (
            self._bins[k, leaf.rows] <= cut,
            np.arange(len(leaf.low)) == self._side[k],
        )
        edge = np.clip(cut, leaf.low, leaf.high)
        return [
            _Node(rows, float(self._y[rows].sum()), low, high, leaf.depth + 1)
            for rows, low, high in (
                (leaf.rows[goes_left], leaf.low, np.where(on_side, edge, leaf.high)),
                (leaf.rows[~goes_left], np.where(on_side, edge, leaf.low), leaf.high),
            )
        ]

    def _pairs(self, leaves: list[_Node]) -> Ints:
        """Return pairs of neighbours, of which the first must not have the higher value."""
        low, high = np.array([(leaf.low, leaf.high) for leaf in leaves]).transpose(1, 0, 2)
        apart = np.maximum(low[:, None], low) >= np.minimum(high[:, None], high)
        meet = (high[:, None] == low) & (low < high)[:, None] & (low < high)
        direction = (meet * self._signs).sum(axis=2) * (apart.sum(axis=2) == 1)
        return np.argwhere((direction > 0) | (direction.T < 0))

    def _collect(self, node: _Node, branches: list[Branch]) -> None:
        if node.split is not None:
            # A threshold lies between the values of all the rows, so equal cuts share it.
            (k, cut), everyone = node.split, np.arange(len(self._y))
            sides = self._grower.split(
                len(branches), everyone, self._orderings[k], self._cuts[k][cut]
            )
            for side, child in zip(sides, node.children, strict=True):
                branches.append(replace(side, rows=child.rows))
                self._collect(child, branches)


def _cuts(ranks: Floats) -> Floats:
    """Return the highest rank of every bin but the last. Missing values get the outer bins."""
    known = ranks[ranks >= 0]
    if len(cuts := np.unique(known)) > _BINS - 2:
        cuts = np.unique(np.quantile(known, np.linspace(0, 1, _BINS - 2), method="lower"))
    return np.r_[-1, cuts]


def _pooled_fit(leaves: list[_Node], pairs: Ints) -> float:
    """Return the sum of squares that the leaves explain once they are in order."""
    counts, totals = np.array([(len(leaf.rows), leaf.total) for leaf in leaves]).T
    means = totals / counts
    if (means[pairs[:, 0]] > means[pairs[:, 1]]).any():
        means = isotonic(means, counts, map(tuple, pairs.tolist()))
    return float(counts @ means**2)
