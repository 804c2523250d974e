"""Fit a linear regression with its covariance and assumption checks, and hold the result."""

from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from glassfit.errors import counted
from glassfit.models.linear import fit_warnings, ols_fit
from glassfit.models.linear.assumption_checks import Check, run_checks
from glassfit.models.linear.clustered_errors import check_clusters, covariance_by_cluster
from glassfit.models.linear.coefficients import Coefficients
from glassfit.models.linear.covariance import Covariance, classical_covariance, robust_covariance
from glassfit.models.linear.inference import FTest, coefficient_table, standard_errors, wald_test
from glassfit.models.linear.influence import influence
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Whole
from glassfit.tables.conversion import Name
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts

# The assumption checks take as long as several fits. For larger tables, only `diagnose` runs them.
MOST_ROWS_CHECKED = 100_000
MOST_CELLS_CHECKED = 2_000_000


@dataclass(frozen=True)
class LinearState:
    """A fitted linear regression.

    `meat` and `test_df` are the `meat` and `df` of its `Covariance`. `checks` is empty if the fit
    is exact, or if the table was too large or in partitions.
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

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of the estimates, of the kind chosen for the fit."""
        return Covariance(self.fit.root @ self.meat, self.meat, self.test_df)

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
    training: TrainingParts, design: Design, kind: str, cluster: Name | None, level: float
) -> LinearState:
    """Fit a design with the covariance `kind`. `cluster` names the column of cluster labels."""
    check_labels = None if cluster is None else check_clusters(training, cluster)
    fit, moments = ols_fit.solve(design, training.parts)
    if check_labels:
        check_labels()
    fit_warnings.warn_of_fit(training, design, fit)

    sources = training.parts.map(partial(ols_fit.chunks_of, design))
    if cluster is not None:
        covariance = covariance_by_cluster(training, design, fit, cluster)
    elif kind == "classical":
        covariance = classical_covariance(fit)
    else:
        covariance = robust_covariance(fit, sources, kind)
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
    meat, df = covariance.meat, covariance.df
    return LinearState(design, fit, moments, kind, meat, df, weighted, level, checks)
