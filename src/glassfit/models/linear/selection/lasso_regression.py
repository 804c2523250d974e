"""The lasso: least squares with an L1 penalty, which sets some coefficients to zero."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_count
from glassfit.core.summary import Block, Line
from glassfit.errors import GlassfitError, counted
from glassfit.models.linear.selection import selection_base as base
from glassfit.models.linear.selection import selection_summary as summary
from glassfit.models.linear.selection.fit_assessment import assess
from glassfit.models.linear.selection.lasso_path import LassoFit, coef_at, fit_lasso
from glassfit.models.linear.selection.preparation import prepare
from glassfit.tables.formatting import format_number
from glassfit.tables.training import Training


@dataclass(frozen=True)
class LassoState(base.RegularisedState):
    """A fitted lasso, and the options that its summary describes."""

    saved_name = "LassoState"

    fit: LassoFit
    max_columns: int | None
    rule: Literal["min", "1se"]


class LassoRegression(base.SparseRegressor[LassoState]):
    """Linear regression that shrinks its coefficients and sets the weakest to zero (the lasso).

    Choose it when you expect only a few of many columns to matter. It also works with more columns
    than rows.

    As in R's `lars`, it minimises ½ RSS + λ Σ|coefficient| over terms that are centred and scaled
    to unit length, and it computes the exact path by least angle regression. Results are in the
    table's own units. A *term* is a numeric column, a missing-value indicator, or a level of a
    category other than the first. Each term is selected separately.

    Parameters
    ----------
    penalty : float or None, default=None
        The penalty λ, at least 0. It equals √rows times scikit-learn's `alpha` on z-scored columns.
        `None` chooses it by 5-fold cross-validation, unless `max_columns` is set.
    max_columns : int or None, default=None
        An alternative to `penalty`. The penalty is lowered until the model would otherwise use more
        than this number of the table's columns.
    rule : {"min", "1se"}, default="min"
        How cross-validation chooses λ. `"min"` takes the λ with the least error. `"1se"` takes the
        largest λ whose error is within one standard error of the least, for a simpler model.
    resamples : int, default=30
        The number of refits on random two-thirds of the rows, for `selection_frequency_` and
        `sign_agreement_`. With 0, both are NaN. The intervals do not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
        The coefficient of each term, in the table's units.
    intercept_ : float
        The prediction when every term is zero.
    coefficients_ : DataFrame
        Each term's estimate, standard error and 95% interval. There are no p-values.
    statistics_ : dict
        R², AIC and other statistics on the training rows, and the cross-validated RMSE.
    sign_agreement_ : Series
        For each term, the share of refits in which the coefficient had the estimate's sign.
    selected_ : list
        The names of the columns that the model uses.
    selection_frequency_ : Series
        For each column, the share of refits that used it.
    penalty_ : float
        The penalty λ that was used.
    path_ : DataFrame
        The coefficients at each knot of the lasso's path.

    See Also
    --------
    SubsetRegression : Selects columns without shrinking their coefficients.
    RidgeRegression : Shrinks the coefficients but keeps every column.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = gf.LassoRegression(max_columns=3).fit(X, y)
    >>> model.selected_
    ['bmi', 'bp', 's5']
    >>> model.path_["action"].head(4).tolist()
    ['+bmi', '+s5', '+bp', '+s3']
    >>> round(model.penalty_)
    316
    """

    _title = "Lasso model"
    _traits = Traits(True, True, False, "selecting a few columns from very many")
    _state_type = LassoState

    def __init__(
        self,
        *,
        penalty: float | None = None,
        max_columns: int | None = None,
        rule: Literal["min", "1se"] = "min",
        resamples: int = 30,
    ) -> None:
        self.penalty = penalty
        self.max_columns = max_columns
        self.rule = rule
        self.resamples = resamples

    @property
    def penalty_(self) -> float:
        """The penalty λ that was used."""
        return self._state.fit.penalty

    @property
    def path_(self) -> pd.DataFrame:
        """The lasso's path, with one row for each knot.

        The columns are `lambda`, `action`, `rss`, `intercept`, and the terms under `coef`. The
        coefficients are linear in λ between knots. An action such as "+age" or "-age" says which
        term enters or leaves as λ falls below the knot.
        """
        path, names = self._state.fit.path, self._state.assessment.terms.names
        actions = [("+" if j > 0 else "-") + names[abs(j) - 1] for j in path.actions]
        columns = {
            "lambda": path.penalties,
            "action": [*actions, ""],
            "rss": path.rss,
            "intercept": path.intercept,
        }
        return summary.path_frame(self._state.assessment, columns, path.coef)

    def _fit(self, training: Training) -> LassoState:
        base.check_penalty(self.penalty)
        check_choice("rule", self.rule, ("min", "1se"))
        check_count("resamples", self.resamples, 0)
        if self.max_columns is not None:
            check_count("max_columns", self.max_columns, 0)
            if self.penalty is not None:
                raise GlassfitError("Set penalty or max_columns, not both: one implies the other.")
        table = prepare(training)
        procedure = partial(
            fit_lasso,
            groups=table.terms.groups,
            penalty=self.penalty,
            max_groups=self.max_columns,
            rule=self.rule,
            full_path=False,
        )
        fit = procedure(table.sample, full_path=True)
        refit = partial(procedure, penalty=fit.penalty) if self.max_columns is None else procedure
        assessment = assess(table, fit, self.resamples, procedure, refit)
        return LassoState(fit, assessment, self.max_columns, self.rule)

    def _model_df(self) -> float:
        return int(np.count_nonzero(self._state.fit.coef))

    def _tuning_summary(self) -> tuple[str, list[Block]]:
        state, fit = self._state, self._state.fit
        if len(fit.cv_error):
            source = summary.describe_rule(state.rule, "largest")
        elif state.max_columns is not None:
            source = f"as far as the path goes with at most {counted(state.max_columns, 'column')}"
        else:
            source = "the one that was given"
        text = (
            "The lasso shrinks the coefficients of the standardised columns, and sets some to "
            f"zero. It uses {len(self.selected_):,} of "
            f"{counted(len(self._fitted.schema.columns), 'column')}. The penalty, "
            f"λ = {format_number(fit.penalty)}, is {source}."
        )
        return text, _curves(state) if len(fit.path.actions) else []


def _curves(state: LassoState) -> list[Block]:
    """Return the plots of the path and, if λ was tuned, of the cross-validated error."""
    fit, knots = state.fit, state.fit.path.penalties
    low = max(knots[knots > 0].min() / 4, knots[0] * 1e-4)
    low, high = min(low, fit.penalty / 2 or low), max(knots[0], fit.penalty)
    # Straight segments are curved on a logarithmic axis, so they need a grid as well as the knots.
    grid = np.union1d(np.geomspace(low, 1.2 * high, 80), knots[knots >= low][:100])
    error: tuple[Line, ...] = ()
    if len(fit.cv_error):
        tried = fit.cv_penalties[::-1]
        measured = (np.interp(grid, tried, v[::-1]) for v in (fit.cv_error, fit.cv_std_error))
        error = summary.rmse_line(*measured)
    path = coef_at(fit.path, grid)
    return summary.penalty_curves(state.assessment, fit, grid, path, error, summary.CV_TITLE)
