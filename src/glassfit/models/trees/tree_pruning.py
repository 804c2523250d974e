"""A grown tree at each strength of cost-complexity pruning, with any monotone constraints."""

from dataclasses import dataclass, field, replace

import numpy as np

from glassfit.models.trees.leaf_order import ordered_leaves, with_aligned_thresholds
from glassfit.models.trees.tree_growing import Branch
from glassfit.models.trees.tree_nodes import Nodes
from glassfit.models.trees.tree_training import PreparedRows
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.order_constraints import isotonic

# The penalties for a leaf that pruning tries, as fractions of the root's squared error. R's rpart
# calls this the complexity parameter, cp.
LEAF_PENALTIES = np.geomspace(1.1, 1e-6, 100)


@dataclass(frozen=True)
class Pruning:
    """An unpruned tree and its `pruning_path`. A *setting* is a column of that path."""

    nodes: Nodes
    path: Ints

    @property
    def settings(self) -> int:
        return self.path.shape[1]

    def predictions(self, setting: int) -> Floats:
        """Return what the pruned tree predicts for the rows of each node of the unpruned one."""
        return self.nodes.means[self.path[:, setting]]

    def pruned(self, setting: int) -> Nodes:
        """Return the pruned tree."""
        return self.nodes.subtree(self.path[:, setting] == np.arange(len(self.path)))

    def constrained(self, signs: Ints, rows: PreparedRows, smoothing: float) -> "Pruning":
        """Return the same with the leaves of every pruned tree in the order of these signs."""
        nodes = with_aligned_thresholds(self.nodes)
        pairs = ordered_leaves(nodes, signs, np.array([c.gaps > 0 for c in rows.columns]))
        output = int(rows.output_order[-1])
        weights = (nodes.counts + smoothing).astype(np.float64)
        return _MonotonePruning(nodes, self.path, pairs, weights, output)


@dataclass(frozen=True)
class _MonotonePruning(Pruning):
    """`pairs` are the `ordered_leaves` of the unpruned tree, and are about one `output`."""

    pairs: Ints
    weights: Floats
    output: int
    _by_size: dict[int, Floats] = field(default_factory=dict)

    def predictions(self, setting: int) -> Floats:
        leaf_of = self.path[:, setting]
        # The pruned trees are nested, so those of one size are the same.
        if (size := int(np.sum(leaf_of == np.arange(len(leaf_of))))) not in self._by_size:
            pairs, means = leaf_of[self.pairs], self.nodes.means
            pairs = pairs[pairs[:, 0] != pairs[:, 1]]
            own = isotonic(means[:, self.output], self.weights, map(tuple, pairs.tolist()))[:, None]
            # With two classes, the other output is the complement.
            self._by_size[size] = np.where(np.arange(means.shape[1]) == self.output, own, 1 - own)
        return self._by_size[size][leaf_of]

    def pruned(self, setting: int) -> Nodes:
        """Also remove the splits below which all the leaves were pooled."""
        kept = self.path[:, setting] == np.arange(len(self.path))
        nodes = replace(self.nodes, means=self.predictions(setting)).subtree(kept)
        means, own = nodes.means.copy(), nodes.means[:, self.output]
        low, high = np.where(nodes.is_leaf, own, np.inf), np.where(nodes.is_leaf, own, -np.inf)
        for node, parent in reversed(list(enumerate(nodes.parents))[1:]):
            low[parent], high[parent] = min(low[parent], low[node]), max(high[parent], high[node])
            if node == parent + 1 and low[parent] == high[parent]:
                means[parent] = means[node]
        return replace(nodes, means=means).subtree(np.append(True, (low < high)[nodes.parents[1:]]))


def pruning_path(branches: list[Branch], targets: Floats) -> Ints:
    """Return nodes × `LEAF_PENALTIES`: the node itself or, if pruned, the leaf that gets its rows.

    At each penalty, the pruned tree is the smallest that minimises squared error + penalty ×
    leaves. If the targets are class indicators, that error is the Gini impurity times the rows.
    """
    members = [np.arange(len(targets)), *(branch.rows for branch in branches)]
    errors = np.array([len(rows) * targets[rows].var(axis=0).sum() for rows in members])
    as_leaf = errors[:, None] + errors[0] * LEAF_PENALTIES
    as_split = np.zeros(as_leaf.shape)
    for node, branch in reversed(list(enumerate(branches, 1))):
        best = np.minimum(as_leaf[node], as_split[node]) if as_split[node, 0] else as_leaf[node]
        as_split[branch.parent] += best
    path = np.zeros(as_leaf.shape, dtype=np.int64)
    for node, branch in enumerate(branches, 1):
        up = branch.parent
        path[node] = np.where((path[up] == up) & (as_split[up] < as_leaf[up]), node, path[up])
    return path
