"""One decision tree, small enough to read."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from glassfit.core.breakdown import Breakdown, Evidence, Request
from glassfit.core.classifier import Classifier
from glassfit.core.estimator import Estimator, Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import check_choice, check_count, checked_smoothing
from glassfit.core.regressor import ConformalRegressor
from glassfit.core.summary import Block, Grid, Node, Note, Tree
from glassfit.errors import counted
from glassfit.models.trees.growing import Grower, rounded
from glassfit.models.trees.rule_text import describe_condition, filled
from glassfit.models.trees.tree_arrays import Nodes, pruned_ends
from glassfit.models.trees.tree_training import Rows, best_step, prepare_rows, steps_without_each
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.numerics.progress import report_progress
from glassfit.tables.formatting import format_number, format_probability
from glassfit.tables.training import Training

_MOST_NODES_LISTED = 400


@dataclass(frozen=True)
class TreeState:
    """The tree, how many leaves it had before pruning, and a regressor's held-out errors."""

    saved_name = "TreeState"

    nodes: Nodes
    leaves_grown: int
    errors: Errors | None


class _Tree(Estimator[TreeState]):
    """What the two trees share, which is all but the target."""

    _title = "Decision tree"
    _traits = Traits(False, False, True, "a few yes-or-no questions that anyone can follow")
    _method = (
        "The evidence is the row's path through the tree, which is the model itself. The "
        "contributions are computed from the tree after the fact: they are exact Shapley values "
        "against the reference row. Each is the change in the output when that column goes from "
        "the reference's value to this row's, averaged over all orders of changing the columns. A "
        "column on which no split tells the two rows apart gets nothing."
    )
    _state_type = TreeState
    _takes_any_reference = True
    _quantity: ClassVar[str]

    def __init__(
        self,
        *,
        max_leaves: int | None = 16,
        max_depth: int | None = None,
        min_leaf: int = 5,
        prune: bool = True,
    ) -> None:
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.prune = prune

    @abstractmethod
    def _describe_node(self, means: Floats) -> tuple[str, float]:
        """Give what a node predicts, as text and as the number that shades it."""

    @property
    def n_leaves_(self) -> int:
        """The number of leaves, after pruning."""
        return int(self._state.nodes.leaves.sum())

    def _fit_tree(self, training: Training, smoothing: float) -> TreeState:
        for option, least in (("max_leaves", 2), ("max_depth", 1)):
            if getattr(self, option) is not None:
                check_count(option, getattr(self, option), least)
        check_count("min_leaf", self.min_leaf)
        check_choice("prune", self.prune, (True, False))
        rows = prepare_rows(training, keep_copies=not self.prune)
        numeric = self._task == "regression"
        losses, held_out = [], []
        for train, test in rows.splits() if self.prune or numeric else ():
            nodes, ends = self._grow(rows, train, smoothing)
            leaves, actual = nodes.ends(rows.values[test]), rows.targets[test]
            losses.append([np.sum((actual - nodes.means[end[leaves]]) ** 2) for end in ends.T])
            held_out.append((nodes.means, ends, leaves))
        errors = None
        if numeric:
            folds = zip(held_out, steps_without_each(np.array(losses)), strict=True)
            errors = rows.errors([means[ends[leaves, k]] for (means, ends, leaves), k in folds])
        report_progress("growing the tree")
        grown, ends = self._grow(rows, np.ones(len(rows.values), dtype=bool), smoothing)
        nodes = grown.only(ends[:, best_step(np.array(losses))] == np.arange(len(ends)))
        means = rows.offset + rows.spread * nodes.means[:, rows.order]
        return TreeState(replace(nodes, means=means), int(grown.leaves.sum()), errors)

    def _grow(self, rows: Rows, chosen: Bools, smoothing: float) -> tuple[Nodes, Ints]:
        """Grow a tree on some rows, and return it with nodes × prunings of where rows end."""
        targets, numeric = rows.targets[chosen], self._task == "regression"
        coarse = rounded(targets)
        learner = (DecisionTreeRegressor if numeric else DecisionTreeClassifier)(
            max_leaf_nodes=self.max_leaves and min(self.max_leaves, len(targets) + 1),
            max_depth=self.max_depth and min(self.max_depth, len(targets)),
            min_samples_leaf=min(self.min_leaf, len(targets)),
            random_state=0,
        )
        grower = Grower(rows.values[chosen], coarse, rows.shares, rows.useful)
        branches = grower.grow(learner, coarse if numeric else targets.argmax(axis=1))
        ends = (
            pruned_ends(branches, coarse) if self.prune else np.arange(len(branches) + 1)[:, None]
        )
        return Nodes.of(branches, targets, smoothing, rows.shares), ends

    def _means(self, values: Floats) -> Floats:
        return self._state.nodes.predict(filled(values, self._fitted.schema.columns))

    def _explain(self, values: Floats, outputs: Ints, request: Request) -> Breakdown:
        nodes, columns = self._state.nodes, self._fitted.schema.columns
        values, reference = filled(values, columns), filled(request.reference[None], columns)
        output = nodes.predict(values)[np.arange(len(values)), outputs]
        path = cache(self._path)
        ends = zip(nodes.ends(values).tolist(), outputs.tolist(), output.tolist(), strict=True)
        return Breakdown(
            output,
            nodes.predict(reference)[0, outputs],
            nodes.shapley_values(values, reference[0], outputs),
            evidence=[path(*end) for end in ends],
        )

    def _path(self, end: int, output: int, result: float) -> Evidence:
        nodes = self._state.nodes
        steps = [
            (self._condition(node), int(nodes.counts[node]), float(nodes.means[node, output]))
            for node in nodes.path(end)
        ]
        if not nodes.leaves[end]:
            name = self._fitted.schema.columns[nodes.conditions[end].column].name
            steps.append((f"{name} is unseen: the branches are averaged", steps[-1][1], result))
        return tuple(
            {"condition": text, "rows": rows, self._quantity: mean, "change": mean - before[2]}
            for (text, rows, mean), before in zip(steps, [steps[0], *steps], strict=False)
        )

    def _condition(self, node: int) -> str:
        conditions, columns = self._state.nodes.conditions, self._fitted.schema.columns
        return describe_condition(conditions[node - 1], columns) if node else "all rows"

    def _blocks(self) -> list[Block]:
        nodes = self._state.nodes
        depths = np.zeros(len(nodes.counts), dtype=np.int64)
        for node, parent in enumerate(nodes.parents[1:], 1):
            depths[node] = depths[parent] + 1
        deepest = int(np.sum(np.cumsum(np.bincount(depths)) <= _MOST_NODES_LISTED)) - 1
        shown = []
        for node in np.flatnonzero(depths <= deepest).tolist():
            text, value = self._describe_node(nodes.means[node])
            text += f" ({counted(int(nodes.counts[node]), 'row')})"
            shown.append(Node(int(depths[node]), self._condition(node), text, value))
        facts = (
            ("Leaves", self.n_leaves_),
            ("Leaves before pruning", self._state.leaves_grown),
            ("Depth", int(depths.max())),
        )
        title = self._heading() + f", to depth {deepest} only" * (len(shown) < len(depths))
        note = Note("Other rows may give a tree that looks quite different and predicts as well.")
        if not nodes.conditions:
            reason = "helps on rows left out" if self._state.leaves_grown > 1 else "could be made"
            note = Note(f"No split {reason}, so all rows get the same prediction.", caution=True)
        return [Tree("tree", title, tuple(shown)), Grid("Fit", (), facts), note]

    def _heading(self) -> str:
        return f"The tree, with the mean of {self._fitted.target.name}"


class TreeRegressor(_Tree, ConformalRegressor[TreeState]):
    """A regression tree, pruned by cross-validation. A leaf predicts the mean of its rows.

    Parameters
    ----------
    max_leaves : int or None
        The most leaves to grow, best split first.
    max_depth : int or None
        The most splits on the way to a leaf.
    min_leaf : int
        The fewest training rows in a leaf.
    prune : bool
        Whether to cut the tree back to the size that does best on rows left out.

    Attributes
    ----------
    n_leaves_ : int
    """

    _quantity = "mean"

    def _fit(self, training: Training) -> TreeState:
        return self._fit_tree(training, 0.0)

    def _output(self, values: Floats) -> Floats:
        return self._means(values)[:, 0]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return self._explain(values, np.zeros(len(values), dtype=np.int64), request)

    def _errors(self) -> Errors:
        assert self._state.errors is not None
        return self._state.errors

    def _describe_node(self, means: Floats) -> tuple[str, float]:
        return format_number(means[0]), float(means[0])


class TreeClassifier(_Tree, Classifier[TreeState]):
    """A classification tree, split by Gini impurity and pruned by cross-validation.

    Parameters
    ----------
    max_leaves, max_depth, min_leaf, prune
        As for `TreeRegressor`.
    smoothing : float
        Each node counts this many extra rows, divided as the classes are overall, so that a few
        rows cannot claim certainty. Zero gives the raw shares.

    Attributes
    ----------
    classes_ : ndarray
    n_leaves_ : int
    """

    _quantity = "probability"

    def __init__(
        self,
        *,
        max_leaves: int | None = 16,
        max_depth: int | None = None,
        min_leaf: int = 5,
        prune: bool = True,
        smoothing: float = 2.0,
    ) -> None:
        super().__init__(max_leaves=max_leaves, max_depth=max_depth, min_leaf=min_leaf, prune=prune)
        self.smoothing = smoothing

    def _fit(self, training: Training) -> TreeState:
        return self._fit_tree(training, checked_smoothing(self.smoothing, zero=True))

    def _probabilities(self, values: Floats) -> Floats:
        return self._means(values)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        return self._explain(values, classes, request)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return self._means(values)[:, request.target_class]

    def _scale(self) -> Scale:
        return "probability"

    def _describe_node(self, means: Floats) -> tuple[str, float]:
        if len(means) == 2:
            return format_probability(means[1]), float(means[1])
        label = self._classes.labels[means.argmax()]
        return f"{label}, {format_probability(means.max())}", float(means.max())

    def _heading(self) -> str:
        name, labels = self._classes.name, self._classes.labels
        if len(labels) == 2:
            return f"The tree, with the probability of {name} = {labels[1]}"
        return f"The tree, with the most probable {name}"
