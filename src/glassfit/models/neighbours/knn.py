"""The k-nearest-neighbour estimators."""

from typing import Any

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.classifier import Classifier
from glassfit.core.estimator import Traits
from glassfit.core.explanation import Scale
from glassfit.core.options import checked_smoothing
from glassfit.core.regressor import ConformalRegressor
from glassfit.core.row_intervals import RowIntervals
from glassfit.core.summary import Block
from glassfit.models.neighbours import knn_fit
from glassfit.models.neighbours.knn_explanation import explain_knn
from glassfit.models.neighbours.knn_summary import knn_blocks
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.tables.training import Training

_TRAITS = Traits(False, False, True, "explaining by similar past cases")
_METHOD = (
    "The prediction comes from the neighbours listed as evidence. The contributions are computed "
    "after the fact: they are Shapley values against the reference row. They are exact if there "
    "are few columns, and otherwise rough estimates from a fixed sample of column orders."
)


class KNNRegressor(ConformalRegressor[knn_fit.KNNRegressorState]):
    """k-nearest neighbours: the mean target of the k most similar training rows.

    Distances are Euclidean. Numbers and dates are standardised, and two different levels of a
    category are √2 apart. Rows that tie for the k-th place share its weight. The fitted model
    contains the training rows, and so does its saved file.

    Parameters
    ----------
    k : int or None, default=None
        The number of neighbours. `None` chooses it by leave-one-out cross-validation.

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.

    See Also
    --------
    KNNClassifier : The same model for classes.
    GPXRegressor : Also predicts from similar rows, but learns which columns matter.

    Examples
    --------
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"area": [50, 62, 80, 95, 120]}, index=list("ABCDE"))
    >>> model = gf.KNNRegressor(k=2).fit(X, [110, 130, 170, 200, 260])
    >>> new = pd.DataFrame({"area": [85]})
    >>> model.predict(new).round(1)
    array([185.])
    >>> pd.DataFrame(model.explain(new).evidence.iloc[0]).round(2)
      row  distance  weight  target
    0   C      0.20     0.5   170.0
    1   D      0.41     0.5   200.0
    """

    _title, _traits, _method = "k-nearest neighbours", _TRAITS, _METHOD
    _state_type = knn_fit.KNNRegressorState
    _takes_any_reference = _holds_training_rows = True

    def __init__(self, *, k: int | None = None) -> None:
        self.k = k

    @property
    def k_(self) -> int:
        """The number of neighbours in use."""
        return self._state.k

    def _fit(self, training: Training) -> knn_fit.KNNRegressorState:
        return knn_fit.fit_regressor(training, self.k)

    def _output(self, values: Floats) -> Floats:
        return self._state.predict(values)[:, 0]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return explain_knn(self._state, values, request.reference, np.zeros(len(values), np.int64))

    def _intervals(self) -> RowIntervals | Errors | None:
        return self._state.intervals or self._state.errors

    def _training_values(self) -> Floats:
        return self._state.rows.values

    def _batch_rows(self) -> int:
        return self._state.rows.batch_size

    def _blocks(self) -> list[Block]:
        return knn_blocks(self._state, "RMSE")


class KNNClassifier(Classifier[knn_fit.KNNClassifierState]):
    """k-nearest neighbours: the class proportions among the k most similar training rows.

    Distances and ties are as for `KNNRegressor`. Explanations are on the probability scale. The
    fitted model contains the training rows, and so does its saved file.

    Parameters
    ----------
    k : int or None, default=None
        The number of neighbours. `None` chooses it by the leave-one-out Brier score.
    smoothing : float, default=1.0
        The number of extra neighbours (a pseudocount), divided among the classes as the training
        rows are. It keeps a few neighbours from giving a probability of 0 or 1. With 0, the
        probabilities are the observed proportions.
    positive_class : class label, default=None
        Which of two classes the explanations, the summary and the report are about. The default is
        the second of `classes_`. It changes neither `classes_` nor `predict_proba`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted.
    k_ : int
        The number of neighbours in use.

    See Also
    --------
    KNNRegressor : The same model for a numeric target.
    GPXClassifier : Also predicts from similar rows, but learns which columns matter.

    Examples
    --------
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"months": [1, 2, 4, 15, 20, 36]})
    >>> model = gf.KNNClassifier(k=3).fit(X, ["leaves"] * 3 + ["stays"] * 3)
    >>> model.predict_proba(pd.DataFrame({"months": [3]}))
    array([[0.875, 0.125]])
    """

    _title, _traits, _method = "k-nearest neighbours", _TRAITS, _METHOD
    _state_type = knn_fit.KNNClassifierState
    _takes_any_reference = _holds_training_rows = True

    def __init__(
        self, *, k: int | None = None, smoothing: float = 1.0, positive_class: Any = None
    ) -> None:
        self.k = k
        self.smoothing = smoothing
        self.positive_class = positive_class

    @property
    def k_(self) -> int:
        """The number of neighbours in use."""
        return self._state.k

    def _fit(self, training: Training) -> knn_fit.KNNClassifierState:
        smoothing = checked_smoothing(self.smoothing, zero=True)
        return knn_fit.fit_classifier(training, self.k, smoothing)

    def _probabilities(self, values: Floats) -> Floats:
        # Rounding error must not decide between classes that have equal votes.
        return self._state.predict(values).round(14)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        return explain_knn(self._state, values, request.reference, classes, self._classes.labels)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return self._state.predict(values)[:, request.target_class]

    def _scale(self) -> Scale:
        return "probability"

    def _training_values(self) -> Floats:
        return self._state.rows.values

    def _batch_rows(self) -> int:
        return self._state.rows.batch_size

    def _blocks(self) -> list[Block]:
        return knn_blocks(self._state, "Brier score")
