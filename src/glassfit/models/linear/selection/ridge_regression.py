"""Ridge regression: least squares with an L2 penalty, which shrinks every coefficient."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_count
from glassfit.core.summary import Block
from glassfit.models.linear.selection import selection_base as base
from glassfit.models.linear.selection import selection_summary as summary
from glassfit.models.linear.selection.fit_assessment import assess
from glassfit.models.linear.selection.preparation import prepare
from glassfit.models.linear.selection.ridge_partitions import prepare_partitions
from glassfit.models.linear.selection.ridge_path import RidgeFit, fit_ridge
from glassfit.tables.formatting import format_number
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.training import Training


@dataclass(frozen=True)
class RidgeState(base.RegularisedState):
    """A fitted ridge regression."""

    saved_name = "RidgeState"

    fit: RidgeFit


class RidgeRegression(base.RegularisedRegressor[RidgeState]):
    """Linear regression that shrinks all its coefficients towards zero (ridge regression).

    Choose it when many correlated columns each carry some information, and you want to keep them
    all. Shrinkage makes the coefficients of correlated columns more stable.

    It minimises RSS + λ Σ coefficient² over z-scored terms. Results are in the table's own units.
    A *term* is a numeric column, a missing-value indicator, or a level of a category other than
    the first. `fit` also takes a Dask DataFrame or a Parquet folder, with a Dask Series or the name
    of a column for `y`.

    Parameters
    ----------
    penalty : float or None, default=None
        The penalty λ, at least 0. It equals scikit-learn's `alpha` on z-scored columns. `None`
        chooses it by exact leave-one-out cross-validation.
    resamples : int, default=30
        The number of refits on random two-thirds of the rows, for `sign_agreement_`. With 0, that
        is NaN. The intervals do not depend on it.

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
    penalty_ : float
        The penalty λ that was used.
    path_ : DataFrame
        The coefficients over a grid of penalties.

    See Also
    --------
    LassoRegression : Shrinks the coefficients and also drops columns.
    PrincipalComponentRegression : Another way to deal with correlated columns.
    LinearRegression : Least squares without a penalty, with p-values.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = gf.RidgeRegression(penalty=100).fit(X, y)
    >>> model.coefficients_.loc[["bmi", "bp"], ["estimate", "lower", "upper"]].round(1)
          estimate  lower  upper
    term
    bmi        4.8    4.2    7.0
    bp         1.0    0.7    1.6
    """

    _title = "Ridge model"
    _traits = Traits(True, True, False, "many correlated columns, all kept")
    _fits_partitions = True
    _state_type = RidgeState

    def __init__(self, *, penalty: float | None = None, resamples: int = 30) -> None:
        self.penalty = penalty
        self.resamples = resamples

    @property
    def penalty_(self) -> float:
        """The penalty λ that was used."""
        return self._state.fit.penalty

    @property
    def path_(self) -> pd.DataFrame:
        """The fit over a grid of penalties, with one row for each.

        The columns are `lambda`, `df` (the effective degrees of freedom), `intercept`, and the
        terms under `coef`.
        """
        fit, uncertainty = self._state.fit, self._state.assessment.uncertainty
        intercepts = uncertainty.full_mean - fit.path_coef @ uncertainty.centre
        columns = {"lambda": fit.penalties, "df": fit.path_df, "intercept": intercepts}
        return summary.path_frame(self._state.assessment, columns, fit.path_coef)

    def _fit(self, training: Training | TrainingParts) -> RidgeState:
        base.check_penalty(self.penalty)
        check_count("resamples", self.resamples, 0)
        if isinstance(training, TrainingParts):
            table = prepare_partitions(training)
        else:
            table = prepare(training)
        procedure = partial(fit_ridge, penalty=self.penalty)
        fit = procedure(table.sample)
        refit = partial(fit_ridge, penalty=fit.penalty)
        return RidgeState(fit, assess(table, fit, self.resamples, procedure, refit))

    def _fit_parts(self, training: TrainingParts) -> RidgeState:
        return self._fit(training)

    def _model_df(self) -> float:
        return self._state.fit.df

    def _tuning_summary(self) -> tuple[str, list[Block]]:
        fit, tuned = self._state.fit, len(self._state.fit.loo_error) > 0
        title = "Cross-validated error" if fit.by_group else "Leave-one-out error"
        source = f"with the least {title.lower()}" if tuned else "that was given"
        text = (
            "Ridge regression shrinks the coefficients of the standardised columns towards zero. "
            f"The penalty, λ = {format_number(fit.penalty)}, is the one {source}."
        )
        # The fit hardly changes near either end of the grid, so the plots leave the ends out.
        changing = (fit.path_df > 0.01) & (fit.path_df < fit.path_df[-1] - 0.01)
        if not changing.any():
            return text, []
        span = np.append(fit.penalties[changing], fit.penalty or [])
        shown = (span.min() / 2 < fit.penalties) & (fit.penalties < span.max() * 2)
        grid, path = fit.penalties[shown], fit.path_coef[shown]
        error = summary.rmse_line(fit.loo_error[shown]) if tuned else ()
        return text, summary.penalty_curves(self._state.assessment, fit, grid, path, error, title)
