"""The base of the linear models that select or shrink, and so need resampling to be honest."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glassfit.core.regressor import Kind, Regressor
from glassfit.core.summary import Block, Curve, Grid
from glassfit.errors import GlassfitError, warn
from glassfit.models.linear.coefficients import Coefficients, LinearModel
from glassfit.models.linear.selection import resampling
from glassfit.models.linear.selection import selection_summary as resampled_blocks
from glassfit.models.linear.selection.selection_fit import Assessment
from glassfit.models.linear.selection.standardise import LinearFit
from glassfit.numerics.arrays import Floats
from glassfit.tables.conversion import Name

RESAMPLES = 30


@dataclass(frozen=True)
class ResampledState:
    """A fit and what refits say about it. Each model narrows the type of `fit`."""

    fit: LinearFit
    assessment: Assessment


State = TypeVar("State", bound=ResampledState)


def check_penalty(penalty: Any) -> None:
    """Refuse a penalty that is neither None nor a finite number of at least 0."""
    number = isinstance(penalty, Real) and not isinstance(penalty, bool)
    if penalty is not None and not (number and 0 <= penalty < np.inf):
        raise GlassfitError(
            f"penalty must be a number of at least 0, or None to tune it, not {penalty!r}.",
            "penalty",
        )


class ResampledModel(LinearModel[State], Regressor[State]):
    """A linear model whose coefficients are biased on purpose.

    A subclass supplies `_fit`, `_complexity` and `_tuning`.
    """

    _method = (
        "The model is a weighted sum of the columns. Each contribution is a weight times the "
        "column's distance from the reference row, so the breakdown is the model itself and is not "
        "computed after the fact. A weight is not a cause. The weights were selected or shrunk, so "
        "the error bars allow for their distance from least squares on every column; a column "
        "that contributes nothing here may still matter."
    )

    @abstractmethod
    def _complexity(self) -> float:
        """Give the effective number of coefficients, the intercept not counted."""

    @abstractmethod
    def _tuning(self) -> tuple[str, list[Grid | Curve]]:
        """Say in words how the model was tuned, and show it."""

    def _frequency(self) -> Floats | None:
        """Give, for each term, the share of refits that used its column, if the model selects."""
        return None

    @property
    def coefficients_(self) -> pd.DataFrame:
        """Each term's `estimate`, its `std_error`, and a 95% interval from `lower` to `upper`.

        The interval is that of least squares on every column, stretched to hold the estimate, and
        `std_error` adds the distance between the two fits as a bias. `statistic` and `p_value` are
        always NaN. A term that was not selected has an estimate of 0; a redundant one has NaN.
        """
        fit, assessment = self._state.fit, self._state.assessment
        uncertainty, origin = assessment.uncertainty, np.zeros((1, len(fit.coef)))
        at_origin = [
            resampling.mean_std(fit, uncertainty, origin),
            *resampling.mean_interval(fit, uncertainty, origin, 0.95),
        ]
        of_terms = [
            np.linalg.norm(resampling.coef_error_root(fit, uncertainty), axis=1),
            *resampling.coef_interval(fit, uncertainty, 0.95),
        ]
        std_error, lower, upper = np.hstack([at_origin, of_terms])
        if (assessment.estimated & ~uncertainty.estimable).any():
            std_error[0] = lower[0] = upper[0] = np.nan
        table = {
            "estimate": np.append(fit.intercept, self._coefficients().estimates),
            "std_error": std_error,
            "statistic": np.nan,
            "p_value": np.nan,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(table, pd.Index(["(Intercept)", *assessment.terms.names], name="term"))

    @property
    def statistics_(self) -> dict[str, float]:
        """R's figures for a linear model, by the effective degrees of freedom, and `cv_rmse`.

        All but `cv_rmse` are measured on the training rows and ignore the tuning. `f` is NaN.
        """
        assessment, n, used = self._state.assessment, self._fitted.rows, self._complexity()
        left = n - 1 - used
        noise = assessment.rss / left if left >= 1 else np.nan
        total = assessment.total_squares or np.nan
        deviance = n * (np.log(2 * np.pi * assessment.rss / n) + 1) if noise > 0 else np.nan
        figures = {
            "sigma": np.sqrt(noise),
            "r2": 1 - assessment.rss / total,
            "adj_r2": 1 - noise * (n - 1) / total,
            "f": np.nan,
            "log_likelihood": -deviance / 2,
            "aic": deviance + 2 * (used + 2),
            "bic": deviance + np.log(n) * (used + 2),
            "df_residual": left,
            "cv_rmse": assessment.uncertainty.errors.rms,
        }
        return {name: float(figure) for name, figure in figures.items()}

    @property
    def sign_agreement_(self) -> "pd.Series[float]":
        """For each term, the share of resampled refits with the estimate's sign, or like it 0."""
        assessment = self._state.assessment
        shares = np.where(assessment.estimated, assessment.uncertainty.agreement, np.nan)
        return pd.Series(shares, assessment.terms.names, name="sign_agreement")

    def _coefficients(self) -> Coefficients:
        fit, assessment = self._state.fit, self._state.assessment
        estimated, root = assessment.estimated, None
        if assessment.uncertainty.df:
            root = np.where(
                estimated[:, None], resampling.coef_error_root(fit, assessment.uncertainty), 0
            )
        estimates = np.where(estimated, fit.coef + 0.0, np.nan)
        return Coefficients(assessment.terms, fit.intercept, estimates, root)

    def _degrees_of_freedom(self) -> float:
        return self._state.assessment.uncertainty.df or np.inf

    def _at(self, values: Floats) -> tuple[LinearFit, resampling.Uncertainty, Floats]:
        assessment = self._state.assessment
        return self._state.fit, assessment.uncertainty, assessment.terms.design(values)

    def _output(self, values: Floats) -> Floats:
        return resampling.predict(*self._at(values))

    def _std(self, values: Floats, kind: Kind, weights: Floats | None) -> Floats:
        of_mean = resampling.mean_std(*self._at(values))
        if kind == "mean":
            return of_mean
        return np.fmax(of_mean, self._state.assessment.uncertainty.errors.rms)

    def _bounds(
        self, values: Floats, level: float, kind: Kind, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        if kind == "mean" and not self._state.assessment.uncertainty.df:
            warn(
                "The model had too few rows for its columns to give the mean an honest interval, "
                "so the bounds are NaN. kind='prediction' has one."
            )
        interval = resampling.mean_interval if kind == "mean" else resampling.prediction_interval
        at = self._at(values)
        return resampling.predict(*at), *interval(*at, level)

    def _blocks(self) -> list[Block]:
        assessment, (how, shown) = self._state.assessment, self._tuning()
        return [
            *resampled_blocks.fit_blocks(how, self.statistics_, self._complexity()),
            *resampled_blocks.weight_blocks(
                assessment, self.coefficients_, self._frequency(), self._fitted.target.name
            ),
            *shown,
            *resampled_blocks.method_notes(assessment, self._frequency() is not None),
        ]


class SelectingModel(ResampledModel[State]):
    """A model that leaves some columns out altogether."""

    @property
    def selected_(self) -> list[Name]:
        """The columns that the model uses, in the table's order."""
        used = np.unique(self._state.assessment.terms.groups[self._state.fit.coef != 0])
        return [self._fitted.schema.columns[j].name for j in used]

    @property
    def selection_frequency_(self) -> "pd.Series[float]":
        """For each column, the share of refits on two-thirds of the rows that selected it."""
        names, shares = self._fitted.schema.used, self._state.assessment.uncertainty.frequency
        # A last column of one level has no terms, and so is never counted.
        shares = np.pad(shares, (0, len(names) - len(shares)))
        return pd.Series(shares, names, name="selection_frequency")

    def _frequency(self) -> Floats:
        assessment = self._state.assessment
        return assessment.uncertainty.frequency[assessment.terms.groups]
