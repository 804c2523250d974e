"""Candidate rules: the nodes of small boosted trees (section 3 of Friedman and Popescu, 2008)."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from glassfit.models.trees.rules import Rule, add_condition
from glassfit.models.trees.tree_growing import Grower, round_targets
from glassfit.numerics.arrays import Bools, Floats


def mine_rules(grower: Grower, targets: Floats, max_conditions: int) -> tuple[list[Rule], Bools]:
    """Return the candidate rules, the shortest first, and where they hold (rules × rows).

    If rules hold for the same rows, or for exactly opposite rows, only the shortest is kept.
    """
    # A small table has few different rules, so it needs fewer trees.
    rows, trees = len(targets), int(np.clip(len(targets) // 8, 4, 100))
    random = np.random.RandomState(0)
    sample_size = max(min(rows, 20), int(min(0.7 * rows, 200 + 12 * np.sqrt(rows))))
    learning_rate = min(0.3, 8 / trees)
    learner = DecisionTreeRegressor(
        max_depth=max_conditions, min_samples_leaf=min(5, 1 + rows // 30), random_state=random
    )
    residuals = targets - targets.mean(axis=0)
    found: dict[bytes, tuple[Rule, Bools]] = {}
    for _ in range(trees):
        learner.max_leaf_nodes = 2 + int(random.exponential(3.5))
        sample = random.permutation(rows)[:sample_size]
        branches = grower.grow(learner, round_targets(residuals), sample)
        parents = {branch.parent for branch in branches}
        rules: list[Rule] = [()]
        for node, branch in enumerate(branches, 1):
            rules.append(add_condition(rules[branch.parent], branch.condition))
            holds = np.zeros(rows, dtype=bool)
            holds[branch.rows] = True
            # A rule and its opposite get the same key.
            key = np.packbits(holds ^ holds[0]).tobytes()
            if key not in found or len(rules[node]) < len(found[key][0]):
                found[key] = rules[node], holds
            if node not in parents:  # A leaf: take a boosting step towards its mean residual.
                part = residuals[branch.rows]
                residuals[branch.rows] = part - learning_rate / len(part) * part.sum(axis=0)
    kept = sorted(found.values(), key=lambda pair: len(pair[0]))
    return [rule for rule, _ in kept], np.array([h for _, h in kept], dtype=bool).reshape(-1, rows)
