"""Fit a linear regression with its covariance and assumption checks, and hold the result."""

from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from glassfit.errors import counted
from glassfit.models.linear import fit_warnings, ols_fit
from glassfit.models.linear.assumption_checks import Check, run_checks
from glassfit.models.linear.coefficients import Coefficients
from glassfit.models.linear.covariance import (
    Covariance,
    classical_covariance,
    least_squares_scores,
    sandwich_covariance,
    small_sample_factor,
)
from glassfit.models.linear.inference import FTest, coefficient_table, standard_errors, wald_test
from glassfit.models.linear.influence import influence
from glassfit.models.linear.robust_errors import ErrorOptions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Whole
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts

# The assumption checks take as long as several fits. For larger tables, only `diagnose` runs them.
MOST_ROWS_CHECKED = 100_000
MOST_CELLS_CHECKED = 2_000_000


@dataclass(frozen=True)
class LinearState:
    """A fitted linear regression.

    `meat`, `negative` and `test_df` are the `meat`, `negative` and `df` of its `Covariance`.
    `checks` is empty if the fit is exact, or if the table was too large or in partitions.
    `clusters` has the number of clusters in each cluster column, and `lags` is for "HAC".
    """

    saved_name = "LinearState"

    design: Design
    fit: LeastSquares
    moments: ols_fit.Moments
    covariance_kind: str
    meat: Floats
    test_df: int
    uneven_weights: bool
    level: float
    checks: tuple[Check, ...]
    negative: Floats | None = None
    clusters: tuple[int, ...] = ()
    lags: int = 0

    def __post_init__(self) -> None:
        if self.negative is not None and self.negative.shape[:-1] != (self.fit.rank,):
            raise ValueError("the covariance does not match the coefficients")

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of the estimates, of the kind chosen for the fit."""
        return Covariance(self.fit.root @ self.meat, self.meat, self.test_df, 0, self.negative)

    def coefficients(self) -> Coefficients:
        """Return the estimates in the form that explanations use."""
        fit, first = self.fit, int(self.design.intercept)
        root = None if fit.exact else self.covariance.root[first:]
        intercept = float(fit.coefficients[0]) if first else 0.0
        return Coefficients(self.design, intercept, fit.coefficients[first:], root)

    def table(self) -> pd.DataFrame:
        """Return the estimate, test and interval of each coefficient."""
        error = standard_errors(self.fit, self.covariance)
        table = coefficient_table(self.fit.coefficients, error, self.test_df, self.level)
        return table.set_axis(pd.Index(self.design.coefficient_names, name="term"))

    def joint_tests(self, groups: dict[str, Ints]) -> pd.DataFrame:
        """Return an F test for each named group of positions in the design."""
        first = int(self.design.intercept)
        tests = [wald_test(self.fit, self.covariance, terms + first) for terms in groups.values()]
        return pd.DataFrame(tests, pd.Index(list(groups), name="column"), FTest._fields)


def fit_linear(
    training: TrainingParts, design: Design, errors: ErrorOptions, level: float
) -> LinearState:
    """Fit a design, with the standard errors that `errors` asks for."""
    kind, check_clusters = errors.kind, errors.check_clusters(training)
    fit, moments = ols_fit.solve(design, training.parts)
    check_clusters()
    fit_warnings.warn_of_fit(training, design, fit)

    sources = training.parts.map(partial(ols_fit.chunks_of, design))
    covariance, clusters = classical_covariance(fit), tuple[int, ...]()
    if kind != "classical" and not fit.exact:
        meat = errors.meat(
            training,
            lambda part: least_squares_scores(fit, ols_fit.chunks_of(design, part), kind),
            fit.rank,
            small_sample_factor(kind, fit.n_rows, fit.rank),
        )
        errors.warn_of_meat(training, meat, fit.root[int(fit.intercept) :], design.names, fit.sigma)
        covariance, clusters = sandwich_covariance(fit, meat), meat.clusters
    fit_warnings.warn_of_covariance(training, design, fit, covariance)

    if weighted := training.weighting.uneven:
        training.remark(
            "The weights of the rows are precisions: a row of weight w has variance σ²/w. "
            f"The degrees of freedom count the {counted(fit.n_rows, 'row')} of positive weight."
        )
    checks: tuple[Check, ...] = ()
    small = training.rows <= min(MOST_ROWS_CHECKED, MOST_CELLS_CHECKED / (fit.rank or 1))
    if small and isinstance(sources, Whole) and not fit.exact:
        checks = run_checks(design, fit, sources.part, influence(fit, sources.part), kind)
    return LinearState(
        design,
        fit,
        moments,
        kind,
        covariance.meat,
        covariance.df,
        weighted,
        level,
        checks,
        covariance.negative,
        clusters,
        errors.lags,
    )
