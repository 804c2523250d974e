"""Fit one decision tree, with cost-complexity pruning by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from glassfit.core.options import check_choice, check_count
from glassfit.core.row_intervals import RowIntervals
from glassfit.models.trees.tree_growing import Branch, Grower, round_targets
from glassfit.models.trees.tree_nodes import Nodes
from glassfit.models.trees.tree_training import best_setting, nested_settings, prepare_rows
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.numerics.progress import report_progress
from glassfit.tables.training import Training

# The penalties for a leaf that pruning tries, as fractions of the root's squared error. R's rpart
# calls this the complexity parameter, cp.
LEAF_PENALTIES = np.geomspace(1.1, 1e-6, 100)


@dataclass(frozen=True)
class TreeState:
    """The fitted tree, its number of leaves before pruning, and a regressor's intervals."""

    saved_name = "TreeState"

    nodes: Nodes
    leaves_grown: int
    errors: Errors | None  # only in models saved by version 0.1
    intervals: RowIntervals | None = None


def fit_tree(
    training: Training,
    max_leaves: int | None,
    max_depth: int | None,
    min_leaf: int,
    prune: bool,
    smoothing: float = 0.0,
) -> TreeState:
    """Fit a regression or classification tree. The options are those of `TreeClassifier`."""
    for option, value, least in (("max_leaves", max_leaves, 2), ("max_depth", max_depth, 1)):
        if value is not None:
            check_count(option, value, least)
    check_count("min_leaf", min_leaf)
    check_choice("prune", prune, (True, False))
    rows = prepare_rows(training, keep_duplicates=not prune)
    numeric = not rows.has_classes

    def grow(train: Ints | slice) -> tuple[Nodes, Ints]:
        """Return the unpruned tree of some rows, and its `pruning_path`."""
        targets = rows.targets[train]
        rounded = round_targets(targets)
        # A limit beyond the number of rows changes nothing, and a huge one could overflow.
        learner = (DecisionTreeRegressor if numeric else DecisionTreeClassifier)(
            max_leaf_nodes=max_leaves and min(max_leaves, len(targets) + 1),
            max_depth=max_depth and min(max_depth, len(targets)),
            min_samples_leaf=min(min_leaf, len(targets)),
            random_state=0,
        )
        grower = Grower(rows.values[train], rounded, rows.shares, rows.informative)
        branches = grower.grow(learner, rounded if numeric else targets.argmax(axis=1))
        path = pruning_path(branches, rounded) if prune else np.arange(len(branches) + 1)[:, None]
        return Nodes.from_branches(branches, targets, smoothing, rows.shares), path

    # A regressor needs held-out errors for its prediction intervals even if it is not pruned.
    losses, held_out = [], []
    for train, test in rows.splits() if prune or numeric else ():
        nodes, path = grow(train)
        ends, actual = nodes.end_nodes(rows.values[test]), rows.targets[test]
        losses.append(np.array([np.sum((actual - nodes.means[to[ends]]) ** 2) for to in path.T]))
        held_out.append((nodes.means, path, ends))
    intervals = None
    if numeric:
        folds = zip(held_out, nested_settings(losses), strict=True)
        intervals = rows.intervals([means[path[ends, k]] for (means, path, ends), k in folds])

    report_progress("growing the tree")
    grown, path = grow(slice(None))
    nodes = grown.subtree(path[:, best_setting(losses)] == np.arange(len(path)))
    means = rows.mean + rows.std * nodes.means[:, rows.output_order]
    if rows.y.min() >= 0:  # Rounding error must not make a mean of zeros negative.
        means = means.clip(0)
    return TreeState(replace(nodes, means=means), int(grown.is_leaf.sum()), None, intervals)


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
