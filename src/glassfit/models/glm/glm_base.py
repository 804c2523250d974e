"""What logistic regression and the other generalised linear models share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.explanation import interval_factor
from glassfit.core.summary import Block, Grid
from glassfit.models.glm.maximum_likelihood import Predictor, undetermined
from glassfit.models.linear import coefficient_summary
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.models.linear.formula_terms import FormulaModel
from glassfit.models.linear.ols_fit import alias_notes, term_names
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design
from glassfit.tables.row_notes import RowNote


@dataclass(frozen=True)
class Likelihood:
    """How well a model fits rows of total weight `count`, with `parameters` coefficients.

    `df` is that of the dispersion's estimate, or infinite if the dispersion is known.
    """

    saved_name = "Likelihood"

    count: float
    parameters: int
    null_parameters: int
    deviance: float
    null_deviance: float
    log_likelihood: float
    dispersion: float = 1.0
    df: float = np.inf

    def statistics(self) -> dict[str, float]:
        """Return what R reports. The criteria count an estimated dispersion as a parameter."""
        df_model, df_residual = self.parameters - self.null_parameters, self.count - self.parameters
        spare = df_residual if df_residual > 0 else np.nan
        unexplained = self.deviance / (self.null_deviance or np.nan)
        gain = max(self.null_deviance - self.deviance, 0) / self.dispersion
        f, known = gain / (df_model or np.nan), np.isinf(self.df)
        p_value = (
            special.chdtrc(df_model, f * df_model) if known else special.fdtrc(df_model, self.df, f)
        )
        size = self.parameters + (not known)
        return {
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "dispersion": self.dispersion,
            "sigma": float(np.sqrt(self.deviance / spare)),
            "r2": 1 - unexplained,
            "adj_r2": 1 - unexplained * (self.count - self.null_parameters) / spare,
            "f": f,
            "f_p_value": float(p_value),
            "log_likelihood": self.log_likelihood,
            "aic": 2 * size - 2 * self.log_likelihood,
            "bic": float(np.log(self.count)) * size - 2 * self.log_likelihood,
            "df_model": df_model,
            "df_residual": int(df_residual) if df_residual % 1 == 0 else df_residual,
        }


@dataclass(frozen=True)
class GLMState:
    """A fit. `predictors` has the mean's, or each class's score, in the terms of `basis`.

    `steps` has a typical change in each term.
    """

    design: Design
    basis: Basis
    steps: Floats
    predictors: Predictor
    likelihood: Likelihood
    level: float

    def __post_init__(self) -> None:
        if self.predictors.solution.shape[1:] != (len(term_names(self.design)),):
            raise ValueError("the coefficients do not match the terms")

    def terms(self, values: Floats) -> Floats:
        """Expand coded rows into the centred terms."""
        return self.basis.centred(self.design.design(values.copy(order="F")))

    def unbounded(self, contrast: Floats) -> Bools:
        """Mark the coefficients of a contrast of the predictors that have no finite estimate."""
        return self.predictors.along(contrast).unbounded(self._uncentring)

    @property
    def _uncentring(self) -> Floats:
        return self.basis.uncentre(np.eye(len(self.basis.kept)))

    def table(self, contrast: Floats) -> pd.DataFrame:
        """Give Wald's tests and intervals for a contrast's coefficients."""
        predictor, uncentring = self.predictors.along(contrast), self._uncentring
        both = uncentring @ predictor.solution, predictor.std(uncentring)
        estimate, error = np.where(self.basis.kept, both, np.nan)
        statistic, df = estimate / error, self.likelihood.df
        size = -np.abs(statistic)
        reach = interval_factor(self.level, df) * error
        columns = {
            "estimate": estimate,
            "std_error": error,
            "statistic": statistic,
            "p_value": 2 * (special.ndtr(size) if np.isinf(df) else special.stdtr(df, size)),
            "lower": estimate - reach,
            "upper": estimate + reach,
        }
        return pd.DataFrame(columns, pd.Index(term_names(self.design), name="term"))

    def coefficients(self, predictor: Predictor) -> Coefficients:
        """Give one predictor in the user's units."""
        first = int(self.design.intercept)
        estimates = self.basis.uncentre(predictor.solution[:, None])[:, 0]
        root = None if np.isnan(self.likelihood.dispersion) else predictor.root[first:]
        slopes = np.where(self.basis.kept, estimates, np.nan)[first:]
        return Coefficients(self.design, float(estimates[0]) if first else 0.0, slopes, root)

    def breakdown(self, contrast: Floats, values: Floats, request: Request) -> Breakdown:
        """Explain a contrast, without error bars for whatever separation leaves undetermined."""
        predictor = self.predictors.along(contrast)
        model = self.coefficients(predictor)
        base = self.terms(request.reference[None, :])[0] @ predictor.solution
        result = linear_breakdown(model, base, values, request)
        if result.contributions_std is None or not predictor.free.size:
            return result
        free = replace(model, root=predictor.free[int(self.design.intercept) :])
        drift = linear_breakdown(free, base, values, replace(request, uncertainty="std"))
        for part in ("contributions", "weights"):
            if (std := getattr(result, f"{part}_std")) is not None:
                lost = undetermined(getattr(drift, f"{part}_std"), std)
                std[lost] = np.nan
                if (covariance := getattr(result, f"{part}_covariance")) is not None:
                    covariance[lost[:, :, None] | lost[:, None, :]] = np.nan
        return result


class GeneralisedModel(FormulaModel[Any]):
    """A linear model fitted by maximum likelihood. Its state is a `GLMState`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails, an earlier fit is kept whole.

        Parameters
        ----------
        X, y
            As for every model; or a Dask DataFrame or a Parquet folder, with a Dask Series or the
            name of a column for `y` and for `sample_weight`.
        sample_weight : array of shape (rows,), optional
            Counts: a row of weight w stands for w identical rows, in the estimates, the
            likelihood and the degrees of freedom.
        """
        return self._fit_rows(X, y, sample_weight)

    @property
    def statistics_(self) -> dict[str, float]:
        return self._glm.likelihood.statistics()

    @property
    def _glm(self) -> GLMState:
        return self._state

    @property
    def _design(self) -> Design:
        return self._glm.design

    def _degrees_of_freedom(self) -> float:
        return self._glm.likelihood.df

    def _row_notes(self, values: Floats) -> Iterator[RowNote]:
        state = self._glm
        yield from super()._row_notes(values)
        yield from alias_notes(state.design, state.basis, values)
        if state.predictors.free.size:
            terms, each = state.terms(values), np.eye(len(state.predictors.solution))
            lost = np.any([state.predictors.along(one).unbounded(terms) for one in each], axis=0)
            for row in np.flatnonzero(lost).tolist():
                yield row, "separation left this row's prediction without a finite estimate"

    def _fit_block(self, *facts: tuple[str, str]) -> Grid:
        found = self.statistics_
        shown = {key: format_number(number, 6) for key, number in found.items()}
        rows = [
            *facts,
            ("Deviance", f"{shown['deviance']} on {shown['df_residual']} degrees of freedom"),
            ("Deviance without the terms", shown["null_deviance"]),
            ("Share of deviance explained", format_number(found["r2"])),
            ("Log likelihood", shown["log_likelihood"]),
            ("AIC", shown["aic"]),
            ("BIC", shown["bic"]),
        ]
        return Grid("Fit", (), tuple(row for row in rows if row[1] != "NaN"))

    def _weight_blocks(
        self, contrast: Floats, output: str, multiplied: str | None
    ) -> Iterator[Block]:
        """Lay out the weights that add up to `output`; `multiplied` is as for `sentence_blocks`."""
        state = self._glm
        table, level = state.table(contrast), state.level
        statistic = "z" if np.isinf(state.likelihood.df) else "t"
        yield from coefficient_summary.coefficient_blocks(
            table, statistic, level, f"Coefficients: {output}"
        )
        table.loc[state.unbounded(contrast)] = np.nan
        yield from coefficient_summary.sentence_blocks(
            state.design, table, output, level, multiplied
        )
        yield from coefficient_summary.weight_blocks(
            state.design, table, state.steps, output, level
        )
