"""Candidate rules: the nodes of small boosted trees (Friedman and Popescu's section 3)."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from glassfit.models.trees.growing import Grower, rounded
from glassfit.models.trees.rules import Rule, narrowed
from glassfit.numerics.arrays import Bools, Floats


def _tree_count(rows: int) -> int:
    """Return how many trees to grow; a small table runs out of different rules sooner."""
    return int(np.clip(rows // 8, 4, 100))


def mine_rules(grower: Grower, targets: Floats, max_conditions: int) -> tuple[list[Rule], Bools]:
    """Return rules, the shortest first, and rules × rows of where they fire.

    Of rules that fire on the same rows, or on exactly the others, only the shortest is kept.
    """
    rows, trees = len(targets), _tree_count(len(targets))
    random = np.random.RandomState(0)
    sample_size = max(min(rows, 20), int(min(0.7 * rows, 200 + 12 * np.sqrt(rows))))
    rate = min(0.3, 8 / trees)
    learner = DecisionTreeRegressor(
        max_depth=max_conditions, min_samples_leaf=min(5, 1 + rows // 30), random_state=random
    )
    residuals = targets - targets.mean(axis=0)
    found: dict[bytes, tuple[Rule, Bools]] = {}
    for _ in range(trees):
        learner.max_leaf_nodes = 2 + int(random.exponential(3.5))
        branches = grower.grow(learner, rounded(residuals), random.permutation(rows)[:sample_size])
        parents = {branch.parent for branch in branches}
        rules: list[Rule] = [()]
        for node, branch in enumerate(branches, 1):
            rules.append(narrowed(rules[branch.parent], branch.condition))
            fires = np.zeros(rows, dtype=bool)
            fires[branch.rows] = True
            key = np.packbits(fires ^ fires[0]).tobytes()
            if key not in found or len(rules[node]) < len(found[key][0]):
                found[key] = rules[node], fires
            if node not in parents:
                part = residuals[branch.rows]
                residuals[branch.rows] = part - rate / len(part) * part.sum(axis=0)
    kept = sorted(found.values(), key=lambda pair: len(pair[0]))
    return [rule for rule, _ in kept], np.array([f for _, f in kept], dtype=bool).reshape(-1, rows)
