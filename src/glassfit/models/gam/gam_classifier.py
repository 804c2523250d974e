"""The generalised additive model of classes: one smooth curve for each column."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.equation import Equation
from glassfit.core.explanation import Scale
from glassfit.core.monotone import Monotone
from glassfit.core.response import ResponseOptions
from glassfit.core.summary import Block, Note, Picture
from glassfit.core.surface import Surface
from glassfit.models.gam.gam_equation import gam_sums
from glassfit.models.gam.gam_fit import fit_classifier
from glassfit.models.gam.gam_state import GAMState
from glassfit.models.gam.gam_summary import METHOD, TITLE, TRAITS, Curves
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.training import Training


class GAMClassifier(Classifier[GAMState]):
    """A logistic additive model: the log-odds are a sum of smooth curves, one for each column.

    The curves are built as in `GAMRegressor`. With more than two classes, each class is fitted
    against the rest. Those scores are then scaled and shifted, so that their softmax is calibrated
    on approximate leave-one-out predictions.

    Parameters
    ----------
    n_knots : int, default=20
        The largest number of knots in one curve. It limits how much detail a curve can show, but
        does not set its smoothness. With 2, every curve is a straight line.
    cluster : str or int, default=None
        The name or position of a column that labels groups of related rows, such as the visits of
        one patient. Each group gets a random intercept. Predictions are always for a new group, so
        a data frame does not need the column for prediction.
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
    n_features_in_ : int
        The number of columns given to `fit`.
    feature_names_in_ : ndarray of str
        The names of those columns, if they are all strings.

    See Also
    --------
    GAMRegressor : The same model for a numeric target.
    LogisticRegression : A straight line for each column, with odds ratios.
    GPXClassifier : Also fits interactions between columns.

    Examples
    --------
    The risk is high at both ends of the range, which a straight line could not fit.

    >>> import numpy as np
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"x": np.linspace(-3, 3, 201)})
    >>> ill = X["x"] ** 2 + np.random.default_rng(0).logistic(size=201) > 3
    >>> model = gf.GAMClassifier().fit(X, ill)
    >>> model.predict(pd.DataFrame({"x": [-2.5, 0, 2.5]}))
    array([ True, False,  True])
    """

    _title = TITLE
    _traits = TRAITS
    _method = METHOD
    _state_type = GAMState
    _takes_any_reference = True
    _relative_weights = True

    def __init__(
        self,
        *,
        n_knots: int = 20,
        cluster: Name | None = None,
        positive_class: Any = None,
        monotone: Monotone = None,
    ) -> None:
        self.n_knots = n_knots
        self.cluster = cluster
        self.positive_class = positive_class
        self.monotone = monotone

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If the fit fails, any earlier fit is kept unchanged.

        Parameters
        ----------
        X : DataFrame or array of shape (rows, columns)
            The columns as they are: numbers, categories, booleans, dates and missing values.
        y : array of shape (rows,)
            Each row's class, without missing values.
        sample_weight : array of shape (rows,), default=None
            Relative weights. They are rescaled to a mean of 1, and each multiplies its row's log
            likelihood. A row of weight zero is left out.

        Returns
        -------
        GAMClassifier
            This estimator, fitted.

        See Also
        --------
        GAMClassifier.curve : One column's fitted effect.

        Examples
        --------
        >>> import numpy as np
        >>> import glassfit as gf
        >>> X, y = np.repeat([[0], [1]], 40, axis=0), np.tile(["no", "yes"], 40)
        >>> model = gf.GAMClassifier().fit(X, y, sample_weight=np.tile([3, 1], 40))
        >>> model.predict_proba([[0]]).round(2)
        array([[0.75, 0.25]])
        """
        return self._fit_rows(X, y, sample_weight)

    def _own_curve(self, column: Name, values: Any, level: float, k: int | None) -> pd.DataFrame:
        assert k is not None
        return self._curves().frame(self._state.class_score(k), column, values, level)

    def _options(self) -> ResponseOptions:
        return ResponseOptions(cluster=self.cluster)

    def _wanted_columns(self, names: list[Name]) -> list[Name]:
        return self._options().columns(names)

    def _row_groups(self, frame: pd.DataFrame) -> Ints | None:
        return self._options().row_groups(frame, self._fitted.schema.names)

    def _fit(self, training: Training) -> GAMState:
        return fit_classifier(training, self.n_knots, self._options())

    def _degrees_of_freedom(self) -> float:
        return self._state.residual_freedom

    def _reference(self) -> Floats:
        return self._state.layout.centre

    def _batch_rows(self) -> int:
        return self._state.layout.batch_rows

    def _scale(self) -> Scale:
        return "log-odds" if len(self._state.scores) == 1 else "score"

    def _probabilities(self, values: Floats) -> Floats:
        outputs = self._state.outputs(values)
        if outputs.shape[1] == 1:
            return special.expit(np.hstack([-outputs, outputs]))
        return special.softmax(outputs, axis=1)

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        state = self._state
        return by_class(
            lambda k, rows: state.breakdown(state.class_score(k), rows, request), values, classes
        )

    def _surface(self) -> Surface:
        return self._state.surface()

    def _equation(self) -> Equation:
        return Equation(self._scale(), gam_sums(self._state))

    def _curves(self) -> Curves:
        labels, name = tuple(map(str, self._classes.shown)), self._classes.name
        columns = self._fitted.schema.columns
        if len(labels) == 2:
            k = self._classes.positive
            state = replace(self._state, scores=(self._state.class_score(k),))
            return Curves(
                state, columns, f"log-odds of {name} = {labels[k]}", (labels[k],), "log-odds"
            )
        return Curves(self._state, columns, f"class scores of {name}", labels, "score")

    def _picture(self, name: Name | None) -> Picture:
        return super()._picture(name) if name is None else self._curves().picture_of(name)

    def _blocks(self) -> list[Block]:
        blocks = self._curves().blocks()
        if len(self._state.scores) > 1:
            text = (
                "Each class is fitted against the rest, which gives it a score. The probabilities "
                "are the softmax of the scores."
            )
            blocks.append(Note(text))
        return blocks
