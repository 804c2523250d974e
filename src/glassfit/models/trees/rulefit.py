"""The RuleFit estimators (Friedman and Popescu, 2008)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request, by_class
from glassfit.core.classifier import Classifier
from glassfit.core.equation import Equation
from glassfit.core.estimator import Fitted, Traits
from glassfit.core.explanation import Scale
from glassfit.core.regressor import ConformalRegressor
from glassfit.core.row_intervals import RowIntervals
from glassfit.core.summary import Block
from glassfit.models.trees.rule_equation import ensemble_sums
from glassfit.models.trees.rulefit_fit import RuleFitState, fit_rulefit
from glassfit.models.trees.rulefit_summary import (
    linear_table,
    rule_evidence,
    rule_table,
    rulefit_blocks,
)
from glassfit.models.trees.rules import fill_missing
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.tables.training import Training

_TRAITS = Traits(False, False, True, "a short list of if-then rules that add up")
_METHOD = (
    "The output is a sum of rules and linear terms, so the breakdown is the model itself. A rule "
    "contributes if it holds for this row and not for the reference row, or the other way round. "
    "Its effect is shared equally among its columns, including any where the two rows are equal. "
    "The terms were selected and shrunk, so there are no standard errors."
)


class RuleFitRegressor(ConformalRegressor[RuleFitState]):
    """A sum of a few if-then rules and linear terms, selected by the lasso (RuleFit).

    The candidate rules are the nodes of small boosted trees, and five-fold cross-validation
    chooses the lasso's penalty. Prediction intervals are cross-conformal.

    Parameters
    ----------
    max_rules : int, default=30
        The largest number of rules to keep. A small table gets at most one rule, plus one for
        every six rows. Linear terms do not count.
    max_conditions : int, default=3
        The largest number of conditions in a rule. With 1, the model has no interactions.
    linear : bool, default=True
        Whether each numeric column is also a candidate linear term. The column is first clipped
        (winsorised) at its 2.5% and 97.5% quantiles.

    Attributes
    ----------
    rules_ : DataFrame
        The selected rules, with the columns `rule`, `coefficient`, `support` and `importance`.
    linear_terms_ : DataFrame
        The selected linear terms, with the columns `column`, `coefficient`, `low`, `high` and
        `importance`.

    See Also
    --------
    RuleFitClassifier : The same model for classes.
    TreeRegressor : A single tree, which is easier to read.
    LassoRegression : The lasso with linear terms only.

    Examples
    --------
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"age": range(20, 60)})
    >>> y = [100] * 25 + [180] * 15
    >>> model = gf.RuleFitRegressor().fit(X, y)
    >>> model.rules_[["rule", "support"]]
             rule  support
    0  age ≤ 44.5    0.625
    """

    _title, _traits, _method = "RuleFit", _TRAITS, _METHOD
    _state_type = RuleFitState
    _takes_any_reference = True

    def __init__(
        self, *, max_rules: int = 30, max_conditions: int = 3, linear: bool = True
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.linear = linear

    @property
    def rules_(self) -> pd.DataFrame:
        """The selected rules, the most important first.

        A rule adds its `coefficient` where it holds. `support` is the proportion of training rows
        where it holds, and `importance` is the standard deviation of its effect.
        """
        return rule_table(self._fitted)

    @property
    def linear_terms_(self) -> pd.DataFrame:
        """The selected linear terms, the most important first.

        `coefficient` is the slope per unit, or per day for a date, between `low` and `high`.
        Outside that range the term is constant.
        """
        return linear_table(self._fitted)

    def _fit(self, training: Training) -> RuleFitState:
        return fit_rulefit(training, self.max_rules, self.max_conditions, self.linear)

    def _output(self, values: Floats) -> Floats:
        return _scores(self._fitted, values)[:, 0]

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        return _explain(self._fitted, values, 0, 1.0, request)

    def _intervals(self) -> RowIntervals | Errors | None:
        return self._state.intervals or self._state.errors

    def _equation(self) -> Equation:
        sums = ensemble_sums(self._state.ensemble, self._fitted.schema.columns)
        return Equation(self._scale(), sums)

    def _blocks(self) -> list[Block]:
        return rulefit_blocks(self._fitted, self._fitted.target.name)


class RuleFitClassifier(Classifier[RuleFitState]):
    """A sum of a few if-then rules and linear terms, selected by L1 logistic regression (RuleFit).

    Two classes are explained in log-odds. With more, each class is fitted against the rest from
    one set of candidate rules. The scores are then scaled and shifted so that their softmax is
    calibrated on held-out rows.

    Parameters
    ----------
    max_rules : int, default=30
        The largest number of rules to keep. A small table gets at most one rule, plus one for
        every six rows. A rule used for several classes counts once, and linear terms do not count.
    max_conditions : int, default=3
        The largest number of conditions in a rule. With 1, the model has no interactions.
    linear : bool, default=True
        Whether each numeric column is also a candidate linear term. The column is first clipped
        (winsorised) at its 2.5% and 97.5% quantiles.
    positive_class : class label, default=None
        Which of two classes the explanations, the summary and the report are about. The default is
        the second of `classes_`. It changes neither `classes_` nor `predict_proba`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The class labels, sorted.
    rules_ : DataFrame
        The selected rules, with the columns `rule`, `coefficient`, `support` and `importance`.
    linear_terms_ : DataFrame
        The selected linear terms, with the columns `column`, `coefficient`, `low`, `high` and
        `importance`.

    See Also
    --------
    RuleFitRegressor : The same model for a numeric target.
    TreeClassifier : A single tree, which is easier to read.

    Examples
    --------
    >>> import pandas as pd
    >>> import glassfit as gf
    >>> X = pd.DataFrame({"months": range(40)})
    >>> y = ["leaves"] * 10 + ["stays"] * 30
    >>> model = gf.RuleFitClassifier().fit(X, y)
    >>> model.rules_["rule"].iloc[0]
    'months ≤ 9.5'
    >>> model.predict(pd.DataFrame({"months": [3, 24]})).tolist()
    ['leaves', 'stays']
    """

    _title, _traits, _method = "RuleFit", _TRAITS, _METHOD
    _state_type = RuleFitState
    _takes_any_reference = True

    def __init__(
        self,
        *,
        max_rules: int = 30,
        max_conditions: int = 3,
        linear: bool = True,
        positive_class: Any = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.linear = linear
        self.positive_class = positive_class

    @property
    def rules_(self) -> pd.DataFrame:
        """The selected rules, the most important first, as for `RuleFitRegressor`.

        With two classes, the coefficients are in log-odds of the positive class. With more, they
        are in each class's score, and the first column is `class`.
        """
        return rule_table(self._fitted)

    @property
    def linear_terms_(self) -> pd.DataFrame:
        """The selected linear terms, as for `RuleFitRegressor`, on the same scale as `rules_`."""
        return linear_table(self._fitted)

    def _fit(self, training: Training) -> RuleFitState:
        return fit_rulefit(training, self.max_rules, self.max_conditions, self.linear)

    def _probabilities(self, values: Floats) -> Floats:
        scores = self._class_scores(values)
        return special.expit(scores) if scores.shape[1] == 2 else special.softmax(scores, axis=1)

    def _scores(self, values: Floats) -> Floats:
        return _scores(self._fitted, values)

    def _class_scores(self, values: Floats) -> Floats:
        """Return rows × classes. Of two classes, the first has the second's log-odds negated."""
        scores = _scores(self._fitted, values)
        return scores * [-1, 1] if self._scale() == "log-odds" else scores

    def _class_breakdown(self, values: Floats, classes: Ints, request: Request) -> Breakdown:
        def explain(k: int, rows: Floats) -> Breakdown:
            output, sign = (0, 2.0 * k - 1) if self._scale() == "log-odds" else (k, 1.0)
            return _explain(self._fitted, rows, output, sign, request)

        return by_class(explain, values, classes)

    def _explained_output(self, values: Floats, request: Request) -> Floats:
        return self._class_scores(values)[:, request.target_class]

    def _scale(self) -> Scale:
        return "log-odds" if len(self._classes.labels) == 2 else "score"

    def _equation(self) -> Equation:
        sums = ensemble_sums(self._state.ensemble, self._fitted.schema.columns)
        return Equation(self._scale(), sums)

    def _blocks(self) -> list[Block]:
        return rulefit_blocks(self._fitted, f"the {self._scale()}")


def _scores(fitted: Fitted[RuleFitState], values: Floats) -> Floats:
    return fitted.state.ensemble.scores(fill_missing(values, fitted.schema.columns))


def _explain(
    fitted: Fitted[RuleFitState], values: Floats, output: int, sign: float, request: Request
) -> Breakdown:
    """Explain one of the ensemble's outputs, multiplied by `sign`."""
    ensemble, columns = fitted.state.ensemble.select([output]).rescaled(sign), fitted.schema.columns
    values, reference = (fill_missing(v, columns) for v in (values, request.reference[None]))
    base = np.full(len(values), ensemble.scores(reference)[0, 0])
    contributions = ensemble.contributions(values, reference[0])
    evidence = rule_evidence(ensemble, columns, values)
    return Breakdown(ensemble.scores(values)[:, 0], base, contributions, evidence=evidence)
