"""A fitted tree as plain arrays: its predictions, its Shapley values, and its pruning."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glassfit.models.trees.growing import Branch
from glassfit.models.trees.rules import (
    Condition,
    Rule,
    Shares,
    check_conditions,
    narrowed,
    shapley_values,
)
from glassfit.numerics.arrays import Bools, Floats, Ints

# The prices of a leaf that pruning tries, as parts of the root's squared error.
PRICES = np.geomspace(1.1, 1e-6, 100)


@dataclass(frozen=True)
class Nodes:
    """A binary tree in depth-first order. Node i > 0 is reached by `conditions[i - 1]`."""

    saved_name = "Nodes"

    parents: Ints  # (nodes,) -1 for the root
    conditions: tuple[Condition, ...]
    counts: Ints  # (nodes,) of training rows
    means: Floats  # (nodes, outputs)
    shares: Shares

    def __post_init__(self) -> None:
        count, parents = len(self.conditions) + 1, self.parents[1:]
        if not (
            self.parents.shape == self.counts.shape == self.means.shape[:-1] == (count,)
            and ((parents >= 0) & (parents <= np.arange(count - 1))).all()
            and set(np.bincount(parents).tolist()) <= {0, 2}
            and np.isfinite(self.means).all()
        ):
            raise ValueError("the nodes do not make a tree")
        check_conditions(self.conditions, self.shares)

    @classmethod
    def of(
        cls, branches: list[Branch], targets: Floats, smoothing: float, shares: Shares
    ) -> "Nodes":
        """Average the targets in each node, along with `smoothing` rows of the overall mean."""
        parts = [np.arange(len(targets)), *(branch.rows for branch in branches)]
        sums = np.array([targets[part].sum(axis=0) for part in parts])
        rows = np.array([len(part) for part in parts])
        means = (sums + smoothing * sums[0] / rows[0]) / (rows[:, None] + smoothing)
        parents = np.array([-1, *(branch.parent for branch in branches)])
        return cls(parents, tuple(branch.condition for branch in branches), rows, means, shares)

    @cached_property
    def leaves(self) -> Bools:
        """Whether each node is a leaf."""
        return np.bincount(self.parents[1:], minlength=len(self.parents)) == 0

    @cached_property
    def rules(self) -> list[Rule]:
        """For each node, the merged conditions on the way to it."""
        rules: list[Rule] = [()]
        for parent, condition in zip(self.parents[1:], self.conditions, strict=True):
            rules.append(narrowed(rules[parent], condition))
        return rules

    def path(self, node: int) -> list[int]:
        """Return the nodes from the root to this one."""
        path = [node]
        while path[-1]:
            path.append(int(self.parents[path[-1]]))
        return path[::-1]

    def _descend(self, values: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each node that is reached, the rows that reach it, and what part of each does."""
        reached = {0: (np.arange(len(values)), np.ones(len(values)))}
        yield 0, *reached[0]
        for node, step in enumerate(self.conditions, 1):
            if (parent := int(self.parents[node])) not in reached:
                continue
            rows, parts = reached[parent] if node == parent + 1 else reached.pop(parent)
            cells = values[rows, step.column]
            # An unseen level divides among the levels that earlier splits have left.
            for rule, apply in ((self.rules[parent], np.divide), (self.rules[node], np.multiply)):
                for condition in rule:
                    if condition.column == step.column:
                        parts = apply(parts, condition.holds(cells, self.shares))
            if parts.any():
                found = rows[parts > 0], parts[parts > 0]
                yield node, *found
                if not self.leaves[node]:
                    reached[node] = found

    def predict(self, values: Floats) -> Floats:
        """Return rows × outputs."""
        result = np.zeros((len(values), self.means.shape[1]))
        for node, rows, parts in self._descend(values):
            if self.leaves[node]:
                result[rows] += parts[:, None] * self.means[node]
        return result

    def ends(self, values: Floats) -> Ints:
        """Return each row's leaf, or the node where an unseen level sends it both ways."""
        result = np.zeros(len(values), dtype=np.int64)
        for node, rows, parts in self._descend(values):
            result[rows[parts == 1]] = node
        return result

    def shapley_values(self, values: Floats, reference: Floats, outputs: Ints) -> Floats:
        """Return rows × columns of exact Shapley values, each row's for one of the outputs."""
        result = np.zeros(values.shape)
        # Measured from the reference's output, a target far from zero loses no digits.
        heights = self.means - self.predict(reference[None])
        for leaf in np.flatnonzero(self.leaves[1:]) + 1:
            rule = self.rules[leaf]
            credit = shapley_values(rule, values, reference, self.shares)
            result[:, [c.column for c in rule]] += credit * heights[leaf, outputs, None]
        return result

    def only(self, kept: Bools) -> "Nodes":
        """Return the tree of the nodes that are kept, which must include their ancestors."""
        parents = np.append(-1, (np.cumsum(kept) - 1)[self.parents[kept][1:]])
        conditions = tuple(c for c, keep in zip(self.conditions, kept[1:], strict=True) if keep)
        return Nodes(parents, conditions, self.counts[kept], self.means[kept], self.shares)


def pruned_ends(branches: list[Branch], targets: Floats) -> Ints:
    """Return nodes × `PRICES` of the node itself or, if it is pruned, the leaf that takes its rows.

    At each price the pruned tree is the smallest with the least squared error + price × leaves.
    For indicators of classes, that error is the Gini impurity times the rows.
    """
    parts = [np.arange(len(targets)), *(branch.rows for branch in branches)]
    errors = np.array([len(rows) * targets[rows].var(axis=0).sum() for rows in parts])
    as_leaf = errors[:, None] + errors[0] * PRICES
    as_split = np.zeros(as_leaf.shape)
    for node, branch in reversed(list(enumerate(branches, 1))):
        best = np.minimum(as_leaf[node], as_split[node]) if as_split[node, 0] else as_leaf[node]
        as_split[branch.parent] += best
    ends = np.zeros(as_leaf.shape, dtype=np.int64)
    for node, branch in enumerate(branches, 1):
        up = branch.parent
        ends[node] = np.where((ends[up] == up) & (as_split[up] < as_leaf[up]), node, ends[up])
    return ends
