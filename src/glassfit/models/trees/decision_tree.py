"""The decision tree estimators."""

from typing import Any

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.classifier import Classifier
from glassfit.core.equation import Equation
from glassfit.core.estimator import Fitted, Traits
from glassfit.core.explanation import Scale
from glassfit.core.monotone import Monotone
from glassfit.core.options import checked_smoothing
from glassfit.core.regressor import ConformalRegressor
from glassfit.core.row_intervals import RowIntervals
from glassfit.core.summary import Block
from glassfit.models.trees.rule_equation import tree_sums
from glassfit.models.trees.rules import fill_missing
from glassfit.models.trees.tree_fit import TreeState, fit_tree
from glassfit.models.trees.tree_summary import decision_paths, tree_blocks
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.tables.training import Training

_TRAITS = Traits(False, False, True, "a few yes-or-no questions that anyone can follow")
_METHOD = (
    "The evidence is the row's path through the tree, which is the model itself. The "
    "contributions are computed from the tree after the fact: they are exact Shapley values "
    "against the reference row. Each is the change in the output when that column goes from "
    "the reference row's value to this row's, averaged over all orders of changing the columns. A "
    "column contributes nothing if no split on it separates the two rows."
)


class TreeRegressor(ConformalRegressor[TreeState]):
    """A regression tree (CART), pruned by cross-validation.

    The tree asks a few yes-or-no questions about a row, and predicts the mean target of the
    training rows that gave the same answers. It takes numbers, categories, dates and missing
    values as they are. Its prediction intervals are cross-conformal.

    Parameters
    ----------
    max_leaves : int or None, default=16
        The largest number of leaves to grow. The best splits are made first. `None` sets no limit.
    max_depth : int or None, default=None
        The largest number of splits between the root and a leaf. `None` sets no limit.
    min_leaf : int, default=5
        The smallest number of training rows in a leaf.
    prune : bool, default=True
        Whether to cut the tree back to the size with the lowest five-fold cross-validation error
        (cost-complexity pruning).
    monotone : dict, default=None
        Numeric columns with a sign, such as `{"income": 1, "debt": -1}`. As a column with 1 rises,
        the prediction of any row never falls, and with -1 it never rises.

    Attributes
    ----------
    n_leaves_ : int
        The number of leaves after pruning.

    See Also
    --------
    TreeClassifier : The same model for classes.
    RuleFitRegressor : A sum of rules from many trees, which is often more accurate.

    Examples
    --------
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"age": range(20, 60)})
    >>> y = [100] * 25 + [180] * 15
    >>> model = gf.TreeRegressor().fit(X, y)
    >>> model.n_leaves_
    2
    >>> pd.DataFrame(model.explain(X.tail(1)).evidence.iloc[0]).round(1)
        condition  rows   mean  change
    0    all rows    40  130.0     0.0
    1  age > 44.5    15  180.0    50.0
    """

    _title, _traits, _method = "Decision tree", _TRAITS, _METHOD
    _state_type = TreeState
    _takes_any_reference = _explains_by_shapley = True

    def __init__(
        self,
        *,
        max_leaves: int | None = 16,
        max_depth: int | None = None,
        min_leaf: int = 5,
        prune: bool = True,
        monotone: Monotone = None,
    ) -> None:
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.prune = prune
        self.monotone = monotone

    @property
    def n_leaves_(self) -> int:
        """The number of leaves after pruning."""
        return int(self._state.nodes.is_leaf.sum())

    def _fit(self, training: Training) -> TreeState:
        return fit_tree(training, self.max_leaves, self.max_depth, self.min_leaf, self.prune)

    def _output(self, values: Floats) -> Floats:
        return _predict(self._fitted, values)[:, 0]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return _explain(self._fitted, values, np.zeros(len(values), dtype=np.int64), request)

    def _intervals(self) -> RowIntervals | Errors | None:
        return self._state.intervals or self._state.errors

    def _equation(self) -> Equation:
        return Equation(self._scale(), tree_sums(self._state.nodes, self._fitted.schema.columns))

    def _blocks(self) -> list[Block]:
        return tree_blocks(self._fitted)


class TreeClassifier(Classifier[TreeState]):
    """A classification tree (CART), split by Gini impurity and pruned by cross-validation.

    The tree asks a few yes-or-no questions about a row, and predicts the class proportions of the
    training rows that gave the same answers. Its explanations are on the probability scale.

    Parameters
    ----------
    max_leaves : int or None, default=16
        The largest number of leaves to grow. The best splits are made first. `None` sets no limit.
    max_depth : int or None, default=None
        The largest number of splits between the root and a leaf. `None` sets no limit.
    min_leaf : int, default=5
        The smallest number of training rows in a leaf.
    prune : bool, default=True
        Whether to cut the tree back to the size with the lowest five-fold cross-validated Brier
        score (cost-complexity pruning).
    smoothing : float, default=2.0
        The number of extra rows (a pseudocount) added to each node, divided among the classes as
        the training rows are. It keeps a small leaf from predicting a probability of 0 or 1. With
        0, a leaf predicts its observed proportions.
    positive_class : class label, default=None
        Which of two classes the explanations, the summary and the report are about. The default is
        the second of `classes_`. It changes neither `classes_` nor `predict_proba`.
    monotone : dict, default=None
        Numeric columns with a sign, such as `{"income": 1, "debt": -1}`. As a column with 1 rises,
        the probability of `classes_[1]` for any row never falls, and with -1 it never rises.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted.
    n_leaves_ : int
        The number of leaves after pruning.

    See Also
    --------
    TreeRegressor : The same model for a numeric target.
    RuleFitClassifier : A sum of rules from many trees, which is often more accurate.

    Examples
    --------
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"months": range(40)})
    >>> y = ["leaves"] * 10 + ["stays"] * 30
    >>> model = gf.TreeClassifier().fit(X, y)
    >>> model.predict_proba(pd.DataFrame({"months": [3, 24]})).round(3)
    array([[0.875, 0.125],
           [0.016, 0.984]])
    """

    _title, _traits, _method = "Decision tree", _TRAITS, _METHOD
    _state_type = TreeState
    _takes_any_reference = _explains_by_shapley = True

    def __init__(
        self,
        *,
        max_leaves: int | None = 16,
        max_depth: int | None = None,
        min_leaf: int = 5,
        prune: bool = True,
        smoothing: float = 2.0,
        positive_class: Any = None,
        monotone: Monotone = None,
    ) -> None:
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.prune = prune
        self.smoothing = smoothing
        self.positive_class = positive_class
        self.monotone = monotone

    @property
    def n_leaves_(self) -> int:
        """The number of leaves after pruning."""
        return int(self._state.nodes.is_leaf.sum())

    def _fit(self, training: Training) -> TreeState:
        extra = checked_smoothing(self.smoothing, zero=True)
        return fit_tree(training, self.max_leaves, self.max_depth, self.min_leaf, self.prune, extra)

    def _probabilities(self, values: Floats) -> Floats:
        return _predict(self._fitted, values)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        return _explain(self._fitted, values, classes, request)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return _predict(self._fitted, values)[:, request.target_class]

    def _scale(self) -> Scale:
        return "probability"

    def _equation(self) -> Equation:
        return Equation(self._scale(), tree_sums(self._state.nodes, self._fitted.schema.columns))

    def _blocks(self) -> list[Block]:
        return tree_blocks(self._fitted)


def _predict(fitted: Fitted[TreeState], values: Floats) -> Floats:
    return fitted.state.nodes.predict(fill_missing(values, fitted.schema.columns))


def _explain(
    fitted: Fitted[TreeState], values: Floats, outputs: Ints, request: Request
) -> Breakdown:
    """Explain, for each coded row, the output at the position given in `outputs`."""
    nodes, columns = fitted.state.nodes, fitted.schema.columns
    values, reference = (fill_missing(v, columns) for v in (values, request.reference[None]))
    predicted = nodes.predict(values)[np.arange(len(values)), outputs]
    contributions = nodes.shapley_values(values, reference[0], outputs)
    paths = decision_paths(fitted, nodes.end_nodes(values), outputs, predicted)
    return Breakdown(predicted, nodes.predict(reference)[0, outputs], contributions, evidence=paths)
