"""The order that monotone constraints put on a tree's leaves.

Two leaves are ordered if a row can pass from one to the other by a change in one constrained
column alone. A tree is monotone exactly if its leaves' values obey all such pairs.
"""

from dataclasses import replace

import numpy as np

from glassfit.models.trees.tree_nodes import Nodes
from glassfit.numerics.arrays import Bools, Floats, Ints


def with_aligned_thresholds(nodes: Nodes) -> Nodes:
    """Make thresholds equal that differ by rounding error, so that no sliver lies between them."""
    aligned: dict[tuple[int, float], float] = {}
    cuts = {(c.column, c.high, c.slack) for c in nodes.conditions if np.isfinite(c.high)}
    last_column, last = -1, 0.0
    for column, cut, slack in sorted(cuts):
        if column != last_column or cut - last > slack / 2:
            last_column, last = column, cut
        aligned[column, cut] = last
    conditions = tuple(
        replace(
            c,
            low=aligned.get((c.column, c.low), c.low),
            high=aligned.get((c.column, c.high), c.high),
        )
        for c in nodes.conditions
    )
    return replace(nodes, conditions=conditions)


def ordered_leaves(nodes: Nodes, signs: Ints, has_missing: Bools) -> Ints:
    """Return pairs of neighbouring leaves, of which the first must not have the higher value.

    Such leaves meet at a split on a constrained column. So each of those splits starts a pair of
    branches, and the pairs that still touch are followed down to the leaves.
    """
    boxes, is_leaf = _Boxes(nodes, has_missing), nodes.is_leaf
    children = np.zeros((len(is_leaf), 2), dtype=np.int64)
    children[~is_leaf] = np.argsort(nodes.parents, kind="stable")[1:].reshape(-1, 2)
    starts = [
        (*children[node], condition.column)
        for node in np.flatnonzero(~is_leaf)
        if signs[(condition := nodes.conditions[node]).column] and np.isfinite(condition.high)
    ]
    pending, found = np.array(starts, dtype=np.int64).reshape(-1, 3), [np.empty((0, 2), np.int64)]
    while len(pending):
        pending = pending[boxes.touch(*pending.T)]
        done = is_leaf[pending[:, :2]].all(axis=1)
        pairs, pending = pending[done], pending[~done]
        found.append(np.where(signs[pairs[:, 2:]] > 0, pairs[:, :2], pairs[:, 1::-1]))
        side = is_leaf[pending[:, 0]].astype(np.int64)
        below = children[pending[np.arange(len(side)), side]].ravel()
        pending = pending.repeat(2, axis=0)
        pending[np.arange(len(below)), side.repeat(2)] = below
    return np.vstack(found)


class _Boxes:
    """The values that can reach each node, in the columns that the tree splits on."""

    def __init__(self, nodes: Nodes, has_missing: Bools) -> None:
        shape = len(nodes.parents), len(nodes.shares)
        self._columns = sorted({c.column for c in nodes.conditions})
        self._low: Floats = np.full(shape, -np.inf)
        self._high: Floats = np.full(shape, np.inf)
        self._missing = np.tile(has_missing, (shape[0], 1))
        self._levels = {j: np.ones((shape[0], len(nodes.shares[j])), bool) for j in self._columns}
        for node, rule in enumerate(nodes.rules):
            for c in rule:
                self._low[node, c.column], self._high[node, c.column] = c.low, c.high
                self._missing[node, c.column] &= c.gaps
                self._levels[c.column][node] = c.levels

    def touch(self, first: Ints, second: Ints, along: Ints) -> Bools:
        """Mark the pairs that share a border in the column `along`, and overlap in the others."""
        low, high = self._low, self._high
        border = high[first, along]
        result = (low[first, along] < border) & (border == low[second, along])
        result &= border < high[second, along]
        for j in self._columns:
            if (levels := self._levels[j]).size:
                result &= (levels[first] & levels[second]).any(axis=1)
                continue
            start = np.maximum(low[first, j], low[second, j])
            overlap = start < np.minimum(high[first, j], high[second, j])
            result &= overlap | (self._missing[first, j] & self._missing[second, j]) | (along == j)
        return result
