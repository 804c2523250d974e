"""Fit one decision tree, with cost-complexity pruning by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from glassfit.core.monotone import measure_cost, remark_on_constraints
from glassfit.core.options import check_choice, check_count
from glassfit.core.row_intervals import RowIntervals
from glassfit.models.trees.monotone_growing import monotone_trees
from glassfit.models.trees.tree_growing import Branch, Grower, round_targets
from glassfit.models.trees.tree_nodes import Nodes
from glassfit.models.trees.tree_pruning import LEAF_PENALTIES, Pruning, pruning_path
from glassfit.models.trees.tree_training import (
    PreparedRows,
    best_setting,
    nested_settings,
    prepare_rows,
)
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.numerics.progress import report_progress
from glassfit.tables.training import Training

_HARMLESS_COST = 0.01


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
    numeric, signs = not rows.has_classes, np.array(training.signs, dtype=np.int64)

    def grow(train: Ints | slice, regrow: bool) -> list[Pruning]:
        """Return the free, unpruned tree of some rows, followed by any constrained candidates."""
        targets = rows.targets[train]
        rounded = round_targets(targets)
        # A limit beyond the number of rows changes nothing, and a huge one could overflow.
        limits = {
            "max_leaf_nodes": max_leaves and min(max_leaves, len(targets) + 1),
            "max_depth": max_depth and min(max_depth, len(targets)),
            "min_samples_leaf": min(min_leaf, len(targets)),
            "random_state": 0,
        }
        grower = Grower(rows.values[train], rounded, rows.shares, rows.informative)

        def pruning(branches: list[Branch]) -> Pruning:
            whole = np.arange(len(branches) + 1)[:, None]
            nodes = Nodes.from_branches(branches, targets, smoothing, rows.shares)
            return Pruning(nodes, pruning_path(branches, rounded) if prune else whole)

        if numeric:
            free = pruning(grower.grow(DecisionTreeRegressor(**limits), rounded))
        else:
            free = pruning(grower.grow(DecisionTreeClassifier(**limits), targets.argmax(axis=1)))
        if not signs.any():
            return [free]
        candidates = [free]
        if regrow:
            output = rounded[:, rows.output_order[-1]].copy()
            candidates += map(pruning, monotone_trees(grower, output, signs, limits, free.nodes))
        return [free, *(each.constrained(signs, rows, smoothing) for each in candidates)]

    def cross_validate(regrow: bool) -> list[_Fold]:
        return [
            _Fold(grow(train, regrow), rows.values[test], rows.targets[test])
            for train, test in rows.splits()
        ]

    # A regressor needs held-out errors for its prediction intervals even if it is not pruned.
    folds = cross_validate(False) if prune or numeric or signs.any() else []
    # The settings are the penalties of each candidate in turn. The free tree's come first.
    free_settings = (len(LEAF_PENALTIES) if prune else 1) * int(signs.any())
    if regrow := _is_costly(folds, free_settings):
        folds = cross_validate(True)
    losses = [fold.losses[free_settings:] for fold in folds]
    held_out = _nested_predictions(folds, slice(free_settings, None))
    intervals = rows.intervals(held_out) if numeric else None
    if signs.any():
        _remark_on_cost(training, rows, held_out, _nested_predictions(folds, slice(free_settings)))

    report_progress("growing the tree")
    candidates = grow(slice(None), regrow)
    which, setting = divmod(free_settings + best_setting(losses), candidates[0].settings)
    grown, nodes = candidates[which].nodes, candidates[which].pruned(setting)
    means = rows.mean + rows.std * nodes.means[:, rows.output_order]
    if rows.y.min() >= 0:  # Rounding error must not make a mean of zeros negative.
        means = means.clip(0)
    return TreeState(replace(nodes, means=means), int(grown.is_leaf.sum()), None, intervals)


class _Fold:
    """The trees of one fold, and the held-out rows' squared error at each setting."""

    def __init__(self, candidates: list[Pruning], values: Floats, actual: Floats) -> None:
        self._candidates = candidates
        self._ends = [each.nodes.end_nodes(values) for each in candidates]
        settings = range(len(candidates) * candidates[0].settings)
        self.losses = np.array([np.sum((actual - self.predict(k)) ** 2) for k in settings])

    def predict(self, setting: int) -> Floats:
        which, own = divmod(setting, self._candidates[0].settings)
        return self._candidates[which].predictions(own)[self._ends[which]]


def _is_costly(folds: list[_Fold], free_settings: int) -> bool:
    """Return whether putting the free tree's leaves in order costs enough to try other splits."""
    if not (free_settings and folds):
        return False
    free, ordered = np.split(np.sum([fold.losses for fold in folds], axis=0), [free_settings])
    return bool(ordered.min() > (1 + _HARMLESS_COST) * free.min())


def _nested_predictions(folds: list[_Fold], settings: slice) -> list[Floats]:
    """Return each fold's predictions at the one of these settings that the other folds choose."""
    chosen = nested_settings([fold.losses[settings] for fold in folds])
    return [fold.predict((settings.start or 0) + k) for fold, k in zip(folds, chosen, strict=True)]


def _remark_on_cost(
    training: Training, rows: PreparedRows, constrained: list[Floats], free: list[Floats]
) -> None:
    tested, output = rows.folds.test_rows, rows.output_order[-1]
    actual = rows.targets[tested, output]
    after, before = (
        (rows.std * (actual - np.concatenate([[], *(fold[:, output] for fold in each)]))) ** 2
        for each in (constrained, free)
    )
    groups = None if rows.groups is None else rows.groups[tested]
    remark_on_constraints(
        training,
        "Leaves that would break that order share one value, the mean of all their rows.",
        measure_cost("Brier score" if rows.has_classes else "RMSE", after, before, groups),
    )
