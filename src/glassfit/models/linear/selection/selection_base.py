"""The base classes of the linear models with variable selection or shrinkage."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from scipy import linalg

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.equation import Equation
from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block
from glassfit.core.surface import CoefficientSurface, Surface
from glassfit.errors import GlassfitError, warn
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.models.linear.linear_equation import linear_sum
from glassfit.models.linear.selection import fit_assessment, resampling
from glassfit.models.linear.selection import selection_summary as summary
from glassfit.models.linear.selection.standardise import LinearFit
from glassfit.numerics.arrays import Bools, Floats
from glassfit.tables.conversion import Name
from glassfit.tables.formulas.design import Terms


@dataclass(frozen=True)
class RegularisedState:
    """A fit and its assessment. The state of each model narrows the type of `fit`."""

    fit: LinearFit
    assessment: fit_assessment.Assessment


State = TypeVar("State", bound=RegularisedState)


def check_penalty(penalty: Any) -> None:
    """Refuse a penalty that is neither None nor a finite number of at least 0."""
    number = isinstance(penalty, Real) and not isinstance(penalty, bool)
    if penalty is not None and not (number and 0 <= penalty < np.inf):
        raise GlassfitError(
            f"penalty must be a number of at least 0, or None to tune it, not {penalty!r}.",
            "penalty",
        )


class RegularisedRegressor(Regressor[State]):
    """A linear model that accepts some bias in its coefficients to reduce their variance.

    A subclass supplies `_fit`, `_model_df` and `_tuning_summary`.
    """

    _method = (
        "The model is a weighted sum of the columns. Each contribution is a coefficient times the "
        "difference between the row's value and the reference row's value. So the explanation is "
        "the model itself, not an approximation to it. A coefficient shows an association, which "
        "need not be a cause. The coefficients were selected or shrunk, so the error bars include "
        "their distance from least squares on all columns. A column that contributes nothing here "
        "may still matter."
    )
    _takes_any_reference = True
    _selects: ClassVar[bool] = False

    @abstractmethod
    def _model_df(self) -> float:
        """Return the effective number of coefficients, without the intercept."""

    @abstractmethod
    def _tuning_summary(self) -> tuple[str, list[Block]]:
        """Return a sentence on how the model was tuned, and the tables and plots that show it."""

    @property
    def coef_(self) -> Floats:
        """The coefficient of each term, in the table's units. It is 0 for an unused term."""
        return self._coefficients().coef

    @property
    def intercept_(self) -> float:
        """The prediction when every term is zero."""
        return self._state.fit.intercept

    @property
    def coefficients_(self) -> pd.DataFrame:
        """Each term's `estimate`, its `std_error`, and a 95% interval from `lower` to `upper`.

        The interval is that of least squares on all columns, extended to contain the estimate.
        `std_error` includes the distance between the two fits as a bias. `statistic` and `p_value`
        are always NaN. The estimate is 0 for a term that was not selected, and NaN for a constant
        or duplicate term.
        """
        return fit_assessment.coefficient_table(self._state.fit, self._state.assessment)

    @property
    def statistics_(self) -> dict[str, float]:
        """R's statistics for a linear model, and the cross-validated error `cv_rmse`.

        `sigma`, `r2`, `adj_r2`, `log_likelihood`, `aic`, `bic` and `df_residual` use the effective
        degrees of freedom. They are measured on the training rows and ignore the tuning, so they
        are optimistic. `f` is always NaN.
        """
        return fit_assessment.statistics(
            self._state.assessment, self._fitted.rows, self._model_df()
        )

    @property
    def sign_agreement_(self) -> "pd.Series[float]":
        """For each term, the share of refits in which the coefficient had the estimate's sign.

        For an estimate of 0, it is the share of refits in which the coefficient was also 0.
        """
        assessment = self._state.assessment
        shares = assessment.mask_redundant(assessment.uncertainty.agreement)
        return pd.Series(shares, assessment.terms.names, name="sign_agreement")

    def _design_terms(self) -> Terms:
        return self._state.assessment.terms

    def _coefficients(self) -> Coefficients:
        fit, assessment, root = self._state.fit, self._state.assessment, None
        if assessment.uncertainty.df:
            root = resampling.coef_error_root(fit, assessment.uncertainty)
            root[~assessment.estimated] = 0.0
        estimates = assessment.mask_redundant(fit.coef)
        return Coefficients(assessment.terms, fit.intercept, estimates, root)

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        base = self._output(request.reference[None, :])[0]
        return linear_breakdown(self._coefficients(), base, values, request)

    def _surface(self) -> Surface:
        assessment, root = self._state.assessment, self._coefficients().root
        if root is None:
            return super()._surface()
        uncertainty, unknown = assessment.uncertainty, np.isnan(root).any(axis=1)
        roots = [linalg.block_diag(uncertainty.full_mean_std, np.nan_to_num(root))]

        def terms(values: Floats) -> Floats:
            return np.insert(assessment.terms.design(values) - uncertainty.centre, 0, 1, axis=1)

        def undetermined(combinations: Floats) -> Bools:
            return np.any(combinations[:, 1:][:, unknown], axis=1)

        return CoefficientSurface(
            self._scores, self._batch_rows(), terms, roots, undetermined=undetermined
        )

    def _degrees_of_freedom(self) -> float:
        return self._state.assessment.uncertainty.df or np.inf

    def _fit_and_design(self, values: Floats) -> tuple[LinearFit, resampling.Uncertainty, Floats]:
        """Return the arguments that the prediction functions in `resampling` take."""
        assessment = self._state.assessment
        return self._state.fit, assessment.uncertainty, assessment.terms.design(values)

    def _output(self, values: Floats) -> Floats:
        return resampling.predict(*self._fit_and_design(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        fit, uncertainty, X = self._fit_and_design(values)
        std = resampling.mean_std(fit, uncertainty, X)
        return std if kind == "mean" else np.fmax(std, uncertainty.errors.rms)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        fit, uncertainty, X = self._fit_and_design(values)
        if kind == "mean" and not uncertainty.df:
            warn(
                "The training table had too few rows for its columns to give a valid interval for "
                "the mean, so the bounds are NaN. Use kind='prediction' for a new row's interval."
            )
        interval = resampling.mean_interval if kind == "mean" else resampling.prediction_interval
        return resampling.predict(fit, uncertainty, X), *interval(fit, uncertainty, X, level)

    def _equation(self) -> Equation:
        terms, centred = self._state.assessment.terms, self._state.assessment.uncertainty
        score = linear_sum(terms, centred.full_mean, centred.centre, self._state.fit.coef)
        return Equation("target", [score])

    def _blocks(self) -> list[Block]:
        assessment, target = self._state.assessment, self._fitted.target.name
        tuning, tuning_blocks = self._tuning_summary()
        return [
            *summary.fit_blocks(tuning, self.statistics_, self._model_df()),
            *summary.coefficient_blocks(assessment, self.coefficients_, self._selects, target),
            *tuning_blocks,
            *summary.method_notes(assessment, self._selects),
        ]


class SparseRegressor(RegularisedRegressor[State]):
    """A regularised linear model that leaves some columns out completely."""

    _selects = True

    @property
    def selected_(self) -> list[Name]:
        """The names of the columns that the model uses, in the table's order."""
        used = np.unique(self._state.assessment.terms.groups[self._state.fit.coef != 0])
        return [self._fitted.schema.columns[j].name for j in used]

    @property
    def selection_frequency_(self) -> "pd.Series[float]":
        """For each column, the share of refits on random two-thirds of the rows that used it."""
        names, shares = self._fitted.schema.used, self._state.assessment.uncertainty.frequency
        # A categorical column with one level has no terms. If it is last, it has no entry yet.
        shares = np.pad(shares, (0, len(names) - len(shares)))
        return pd.Series(shares, names, name="selection_frequency")
