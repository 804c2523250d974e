"""What a fitted GLM keeps, and the coefficients, predictions and explanations that follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from glassfit.core.breakdown import Breakdown, Request
from glassfit.models.glm.maximum_likelihood import Predictor, undetermined
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.models.linear.fit_warnings import alias_notes
from glassfit.models.linear.inference import coefficient_table
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.fit_statistics import fit_statistics
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.likelihoods import Gaussian, Tweedie
from glassfit.tables.formulas.design import Design
from glassfit.tables.row_notes import RowNote

MEAN = np.ones(1)
"""The contrast that selects a regressor's only linear predictor."""


@dataclass(frozen=True)
class GoodnessOfFit:
    """How well a model with `parameters` coefficients fits rows of total weight `count`.

    `df` is the degrees of freedom of the estimated dispersion. It is infinite if that is known.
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

    @property
    def known_dispersion(self) -> bool:
        return self.df == np.inf

    def statistics(self) -> dict[str, float]:
        """Return the estimator's `statistics_`."""
        fit = fit_statistics(
            rows=self.count,
            parameters=self.parameters,
            null_parameters=self.null_parameters,
            deviance=self.deviance,
            null_deviance=self.null_deviance,
            log_likelihood=self.log_likelihood,
            known_dispersion=self.known_dispersion,
        )
        df_model, df_residual = fit["df_model"], fit["df_residual"]
        chi_squared = max(self.null_deviance - self.deviance, 0) / self.dispersion
        f = chi_squared / (df_model or np.nan)
        if self.known_dispersion:
            p_value = special.chdtrc(df_model, f * df_model)
        else:
            p_value = special.fdtrc(df_model, self.df, f)
        return {
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "dispersion": self.dispersion,
            **fit,
            "f": f,
            "f_p_value": float(p_value),
            "df_residual": int(df_residual) if df_residual % 1 == 0 else df_residual,
        }


@dataclass(frozen=True)
class GLMState:
    """A fitted GLM. `steps` has a typical change in each term.

    `predictors` has the linear predictor of the mean, or one for each class, in the centred terms
    of `basis`. A `contrast` is a linear combination of these predictors.
    """

    design: Design
    basis: Basis
    steps: Floats
    predictors: Predictor
    likelihood: GoodnessOfFit
    level: float

    def __post_init__(self) -> None:
        if self.predictors.solution.shape[1:] != (len(self.design.coefficient_names),):
            raise ValueError("the coefficients do not match the terms")

    def terms(self, values: Floats) -> Floats:
        """Expand coded rows into the centred terms."""
        return self.basis.centred(self.design.design(values.copy(order="F")))

    def unbounded(self, contrast: Floats) -> Bools:
        """Mark the coefficients of a contrast that have no finite estimate."""
        return self.predictors.along(contrast).unbounded(self._uncentring)

    @property
    def _uncentring(self) -> Floats:
        return self.basis.uncentre(np.eye(len(self.basis.kept)))

    def table(self, contrast: Floats) -> pd.DataFrame:
        """Return Wald tests and confidence intervals for a contrast's coefficients."""
        predictor, uncentring = self.predictors.along(contrast), self._uncentring
        both = uncentring @ predictor.solution, predictor.std(uncentring)
        estimate, error = np.where(self.basis.kept, both, np.nan)
        table = coefficient_table(estimate, error, self.likelihood.df, self.level)
        return table.set_axis(pd.Index(self.design.coefficient_names, name="term"))

    def coefficients(self, contrast: Floats) -> Coefficients:
        """Return a contrast's coefficients in the user's units."""
        predictor, first = self.predictors.along(contrast), int(self.design.intercept)
        estimates = self.basis.uncentre(predictor.solution[:, None])[:, 0]
        root = None if np.isnan(self.likelihood.dispersion) else predictor.root[first:]
        slopes = np.where(self.basis.kept, estimates, np.nan)[first:]
        return Coefficients(self.design, float(estimates[0]) if first else 0.0, slopes, root)

    def breakdown(self, contrast: Floats, values: Floats, request: Request) -> Breakdown:
        """Explain a contrast. Whatever separation leaves undetermined has no standard error."""
        model = self.coefficients(contrast)
        base = self.terms(request.reference[None, :])[0] @ (contrast @ self.predictors.solution)
        result = linear_breakdown(model, base, values, request)
        if result.contributions_std is None or not self.predictors.free.size:
            return result
        # With the free directions as the covariance, a standard error is the movement along them.
        free = self.predictors.along(contrast).free[int(self.design.intercept) :]
        with_std = replace(request, uncertainty="std")
        movement = linear_breakdown(replace(model, root=free), base, values, with_std)
        for part in ("contributions", "weights"):
            if (std := getattr(result, f"{part}_std")) is not None:
                lost = undetermined(getattr(movement, f"{part}_std"), std)
                std[lost] = np.nan
                if (covariance := getattr(result, f"{part}_covariance")) is not None:
                    covariance[lost[:, :, None] | lost[:, None, :]] = np.nan
        return result

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        """Note the coded rows whose prediction aliasing or separation leaves undetermined."""
        yield from alias_notes(self.design, self.basis, values)
        if self.predictors.free.size:
            terms, each = self.terms(values), np.eye(len(self.predictors.solution))
            lost = np.any([self.predictors.along(one).unbounded(terms) for one in each], axis=0)
            for row in np.flatnonzero(lost).tolist():
                yield row, "because of separation, this row's prediction has no finite estimate"


@dataclass(frozen=True)
class GLMRegressorState(GLMState):
    """A fit whose variance is proportional to the mean to a `power`, which is 0 for the Gaussian.

    `exposure` is the position of a column.
    """

    saved_name = "GLMRegressorState"

    power: float
    exposure: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        known = self.exposure is None or 0 <= self.exposure < len(self.design.columns)
        if not (known and (self.power == 0 or 1 <= self.power <= 2)):
            raise ValueError("the family or the exposure is not valid")

    @property
    def family(self) -> Gaussian | Tweedie:
        return Tweedie(self.power) if self.power else Gaussian()

    def link_std(self, values: Floats) -> Floats:
        """Return the standard error of each coded row's linear predictor."""
        return self.predictors.along(MEAN).std(self.terms(values))

    def dispersions(self, rows: int, weights: Floats | None) -> Floats:
        """Return the dispersion of new rows, each the average of `weights` observations."""
        counts = np.ones(rows) if weights is None else np.where(weights, weights, np.nan)
        return self.likelihood.dispersion / counts


@dataclass(frozen=True)
class LogisticState(GLMState):
    """A fit with one score for each class. `firth` says whether Firth's penalty was used."""

    saved_name = "LogisticState"

    firth: bool

    def against_first(self) -> Floats:
        """Return the contrasts that give each later class's log-odds against the first class."""
        each = np.eye(len(self.predictors.solution))
        return each[1:] - each[0]

    def explained(self, position: int) -> Floats:
        """Return the contrast for a class's log-odds or, with over two classes, for its score."""
        each = np.eye(len(self.predictors.solution))
        return each[position] - each[1 - position] if len(each) == 2 else each[position]

    def scores(self, values: Floats) -> Floats:
        """Return the scores of coded rows, with shape (rows, classes)."""
        return self.terms(values) @ self.predictors.solution.T
