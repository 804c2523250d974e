"""The naive Bayes estimator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.classifier import Classifier
from glassfit.core.equation import Equation
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale
from glassfit.core.summary import Block
from glassfit.models.bayes.bayes_equation import bayes_sums
from glassfit.models.bayes.bayes_fit import NaiveBayesState, fit_naive_bayes
from glassfit.models.bayes.bayes_summary import bayes_blocks
from glassfit.models.bayes.distributions import Proportions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Numeric
from glassfit.tables.row_notes import RANGE_MARGIN, RowNote
from glassfit.tables.training import Training


class NaiveBayesClassifier(Classifier[NaiveBayesState]):
    """Bayes' rule, assuming that the columns are independent within each class.

    A numeric column is normal within each class, and a categorical column has smoothed
    proportions. Each column adds its weight of evidence to the log-odds (two classes) or to each
    class's score (more classes). Correlated columns make the probabilities overconfident, and the
    fit warns if it finds them.

    Parameters
    ----------
    smoothing : float, default=1.0
        The number of extra rows (a pseudocount) added for each level in each class. It must be
        above 0. The default is Laplace smoothing.
    two_valued : {"category", "number"}, default="category"
        How to treat a numeric column that has only two values, such as 0 and 1: as a category with
        two levels, or as normally distributed.
    positive_class : class label, default=None
        Which of two classes the explanations, the summary and the report are about. The default is
        the second of `classes_`. It changes neither `classes_` nor `predict_proba`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted.

    See Also
    --------
    LogisticRegression : Also additive in log-odds, but allows for correlated columns.
    GAMClassifier : Allows for correlated columns and non-linear effects.

    Examples
    --------
    Three of the four customers who left had a monthly plan, and one of the four who stayed. With
    smoothing, that plan doubles the odds of leaving.

    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"plan": ["monthly"] * 4 + ["yearly"] * 4})
    >>> left = [True, True, True, False, True, False, False, False]
    >>> model = gf.NaiveBayesClassifier().fit(X, left)
    >>> model.predict_proba(pd.DataFrame({"plan": ["monthly", "yearly"]})).round(2)
    array([[0.33, 0.67],
           [0.67, 0.33]])
    """

    _title = "Naive Bayes"
    _method = (
        "The breakdown is the model itself. A contribution is the weight of evidence that this "
        "row's value gives for the class, minus the weight that the reference row's value gives."
    )
    _traits = Traits(False, False, False, "a quick baseline, with few rows or many missing values")
    _state_type = NaiveBayesState
    _takes_any_reference = True

    def __init__(
        self, *, smoothing: float = 1.0, two_valued: str = "category", positive_class: Any = None
    ) -> None:
        self.smoothing = smoothing
        self.two_valued = two_valued
        self.positive_class = positive_class

    def _fit(self, training: Training) -> NaiveBayesState:
        return fit_naive_bayes(training, self.smoothing, self.two_valued)

    def _probabilities(self, values: Floats) -> Floats:
        scores = self._state.scores(self._fitted.schema.columns, values)
        return special.expit(scores) if scores.shape[1] == 2 else special.softmax(scores, axis=1)

    def _scores(self, values: Floats) -> Floats:
        scores = self._state.scores(self._fitted.schema.columns, values)
        return scores[:, 1:] if scores.shape[1] == 2 else scores

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        state, columns = self._state, self._fitted.schema.columns
        both, rows = np.vstack([request.reference, values]), 1 + np.arange(len(values))
        changes = [each[rows, classes] - each[0, classes] for each in state.evidence(columns, both)]
        scores = state.scores(columns, both)
        return Breakdown(scores[rows, classes], scores[0, classes], np.column_stack(changes))

    def _scale(self) -> Scale:
        return "log-odds" if len(self._state.priors) == 2 else "score"

    def _reference(self) -> Floats:
        return self._state.reference

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        columns = self._fitted.schema.columns
        for column, each, cells in zip(columns, self._state.likelihoods, values.T, strict=True):
            if isinstance(column, Numeric) and isinstance(each.values, Proportions):
                margin = RANGE_MARGIN * (column.high - column.low)
                text = f"{column.name} is between the only two values seen in fitting"
                between = (cells > column.low + margin) & (cells < column.high - margin)
                yield from ((row, text) for row in np.flatnonzero(between).tolist())

    def _equation(self) -> Equation:
        return Equation(self._scale(), bayes_sums(self._state, self._fitted.schema.columns))

    def _blocks(self) -> list[Block]:
        return bayes_blocks(self._state, self._fitted.schema.columns, self._classes.shown)
