"""A fitted tree as plain arrays, with its predictions and its Shapley values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress

import numpy as np
from scipy import special

from glassfit.models.trees.rules import Condition, Rule, Shares, add_condition, check_conditions
from glassfit.models.trees.tree_growing import Branch
from glassfit.numerics.arrays import Bools, Floats, Ints

# The points and weights of quadrature on the interval from 0 to 1.
_gauss_legendre = cache(special.roots_sh_legendre)


@dataclass(frozen=True)
class Nodes:
    """A binary tree in depth-first order. `conditions[i - 1]` leads to node i from its parent."""

    saved_name = "Nodes"

    parents: Ints  # (nodes,), with -1 for the root
    conditions: tuple[Condition, ...]
    counts: Ints  # (nodes,), the number of training rows in each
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
    def from_branches(
        cls, branches: list[Branch], targets: Floats, smoothing: float, shares: Shares
    ) -> "Nodes":
        """Average the targets in each node, with `smoothing` extra rows at the overall mean."""
        members = [np.arange(len(targets)), *(branch.rows for branch in branches)]
        sums = np.array([targets[rows].sum(axis=0) for rows in members])
        counts = np.array([len(rows) for rows in members])
        means = (sums + smoothing * sums[0] / counts[0]) / (counts[:, None] + smoothing)
        parents = np.array([-1, *(branch.parent for branch in branches)])
        return cls(parents, tuple(branch.condition for branch in branches), counts, means, shares)

    @cached_property
    def is_leaf(self) -> Bools:
        """Whether each node is a leaf."""
        return np.bincount(self.parents[1:], minlength=len(self.parents)) == 0

    @cached_property
    def rules(self) -> list[Rule]:
        """For each node, the rule made of the conditions between the root and that node."""
        rules: list[Rule] = [()]
        for parent, condition in zip(self.parents[1:], self.conditions, strict=True):
            rules.append(add_condition(rules[parent], condition))
        return rules

    def path(self, node: int) -> list[int]:
        """Return the nodes from the root to this one."""
        path = [node]
        while path[-1]:
            path.append(int(self.parents[path[-1]]))
        return path[::-1]

    def _descend(self, values: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each node that some rows reach, those rows, and the fraction of each that does.

        The fraction is 1 unless the row has an unseen level, which goes down both branches.
        """
        reached = {0: (np.arange(len(values)), np.ones(len(values)))}
        yield 0, *reached[0]
        for node, step in enumerate(self.conditions, 1):
            if (parent := int(self.parents[node])) not in reached:
                continue
            rows, fractions = reached[parent] if node == parent + 1 else reached.pop(parent)
            cells = values[rows, step.column]
            # An unseen level is divided only among the levels that the earlier splits allow.
            for rule, apply in ((self.rules[parent], np.divide), (self.rules[node], np.multiply)):
                for condition in rule:
                    if condition.column == step.column:
                        fractions = apply(fractions, condition.holds(cells, self.shares))
            if fractions.any():
                found = rows[fractions > 0], fractions[fractions > 0]
                yield node, *found
                if not self.is_leaf[node]:
                    reached[node] = found

    def predict(self, values: Floats) -> Floats:
        """Return the predictions, rows × outputs."""
        result = np.zeros((len(values), self.means.shape[1]))
        for node, rows, fractions in self._descend(values):
            if self.is_leaf[node]:
                result[rows] += fractions[:, None] * self.means[node]
        return result

    def end_nodes(self, values: Floats) -> Ints:
        """Return each row's leaf, or the node where an unseen level sends it both ways."""
        result = np.zeros(len(values), dtype=np.int64)
        for node, rows, fractions in self._descend(values):
            result[rows[fractions == 1]] = node
        return result

    def shapley_values(self, values: Floats, reference: Floats, outputs: Ints) -> Floats:
        """Return exact Shapley values, rows × columns, of the output chosen for each row.

        The tree is a sum over its leaves of the leaf's mean times its rule, and Shapley values add.
        """
        result = np.zeros(values.shape)
        # Subtracting the reference row's output avoids losing digits if the target is far from 0.
        heights = self.means - self.predict(reference[None])
        for leaf in np.flatnonzero(self.is_leaf[1:]) + 1:
            rule = self.rules[leaf]
            parts = rule_shapley_values(rule, values, reference, self.shares)
            result[:, [c.column for c in rule]] += parts * heights[leaf, outputs, None]
        return result

    def subtree(self, kept: Bools) -> "Nodes":
        """Return the tree of the `kept` nodes, which must include all their ancestors."""
        parents = np.append(-1, (np.cumsum(kept) - 1)[self.parents[kept][1:]])
        conditions = tuple(compress(self.conditions, kept[1:]))
        return Nodes(parents, conditions, self.counts[kept], self.means[kept], self.shares)


def rule_shapley_values(rule: Rule, values: Floats, reference: Floats, shares: Shares) -> Floats:
    """Return the Shapley values, rows × conditions, of a rule's value against a reference row.

    A rule's value is a product with one factor for each column: xⱼ for the row and rⱼ for the
    reference row. Therefore

        φⱼ = (xⱼ − rⱼ) ∫₀¹ ∏ₖ≠ⱼ (rₖ + t (xₖ − rₖ)) dt,

    and Gauss–Legendre quadrature integrates that polynomial exactly.
    """
    start = np.array([c.holds(reference[[c.column]], shares) for c in rule])
    change = np.array([c.holds(values[:, c.column], shares) for c in rule]) - start
    # If the row and the reference row fail the same condition, so does every mixture of the two.
    possible = ((start != 0) | (change != 0)).all(axis=0)
    result, change = np.zeros(change.shape), change[:, possible]
    for t, weight in zip(*_gauss_legendre(len(rule) // 2 + 1), strict=True):
        factors = start + t * change
        result[:, possible] += weight * change * factors.prod(axis=0) / factors
    return result.T
