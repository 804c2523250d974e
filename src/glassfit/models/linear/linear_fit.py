"""Fit a linear regression with its covariance and assumption checks, and hold the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimates import Estimates, Measures, Roots
from glassfit.core.surface import CoefficientSurface, Surface
from glassfit.errors import counted
from glassfit.models.linear import fit_warnings, ols_fit
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects
from glassfit.models.linear.absorbed.absorbed_explanation import (
    AbsorbedSurface,
    absorbed_breakdown,
    absorbed_notes,
)
from glassfit.models.linear.absorbed.absorbed_ols import fit_absorbed
from glassfit.models.linear.assumption_checks import Check, run_checks
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.models.linear.covariance import (
    Covariance,
    classical_covariance,
    least_squares_scores,
    sandwich_covariance,
    small_sample_factor,
)
from glassfit.models.linear.inference import (
    FTest,
    coefficient_table,
    ols_statistics,
    standard_errors,
    wald_test,
)
from glassfit.models.linear.influence import influence
from glassfit.models.linear.robust_errors import ErrorOptions, describe_errors
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Whole
from glassfit.numerics.sandwich import Meat
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.row_notes import RowNote
from glassfit.tables.target import Target

# The assumption checks take as long as several fits. For larger tables, only `diagnose` runs them.
MOST_ROWS_CHECKED = 100_000
MOST_CELLS_CHECKED = 2_000_000


@dataclass(frozen=True)
class LinearState:
    """A fitted linear regression.

    `meat`, `negative` and `test_df` are the `meat`, `negative` and `df` of its `Covariance`.
    `checks` is empty if the fit is exact, or if the table was too large or in partitions.
    `clusters` has the number of clusters in each cluster column, and `lags` is for "HAC".

    With `absorbed` fixed effects, the design has no intercept and `fit` is that of the within
    terms. Its coefficients and covariance are the slopes', but only `output` gives predictions.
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
    absorbed: AbsorbedEffects | None = None

    def __post_init__(self) -> None:
        if self.negative is not None and self.negative.shape[:-1] != (self.fit.rank,):
            raise ValueError("the covariance does not match the coefficients")
        if self.absorbed is not None:
            self.absorbed.check_columns(self.design.columns)

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of the estimates, of the kind chosen for the fit."""
        return Covariance(self.fit.root @ self.meat, self.meat, self.test_df, 0, self.negative)

    def coefficients(self) -> Coefficients:
        """Return the estimates in the form that explanations use."""
        fit, first = self.fit, int(self.design.intercept)
        root = None if fit.exact else self.covariance.root[first:]
        intercept = float(fit.coefficients[0]) if first else 0.0
        if self.absorbed is not None:
            intercept = self.absorbed.intercept(fit.solution)
        return Coefficients(self.design, intercept, fit.coefficients[first:], root)

    def output(self, values: Floats) -> Floats:
        """Return the fitted mean of coded rows."""
        terms = self.design.design(values)
        if self.absorbed is None:
            return self.fit.predict(terms)
        return self.absorbed.output(values, terms, self.fit.solution)

    def mean_std(self, values: Floats) -> Floats:
        """Return the standard error of that mean."""
        terms = self.design.design(values)
        if self.absorbed is None:
            return self.covariance.std(self.fit.centred(terms))
        return self.absorbed.std(values, terms, self.covariance.root)

    def breakdown(self, base: float, values: Floats, request: Request) -> Breakdown:
        """Explain coded rows, given the output `base` of the reference row."""
        if self.absorbed is None:
            return linear_breakdown(self.coefficients(), base, values, request)
        return absorbed_breakdown(self.absorbed, self.coefficients(), base, values, request)

    def surface(self, scores: Callable[[Floats], Floats], batch_rows: int) -> Surface:
        """Return the model's `scores` with their covariance."""
        fit, design, root = self.fit, self.design, self.covariance.root
        if fit.exact:
            return Surface(scores, batch_rows)
        if self.absorbed is not None:
            return AbsorbedSurface(scores, batch_rows, self.absorbed, design, root)
        lower = [] if self.negative is None else [fit.root @ self.negative]
        return CoefficientSurface(
            scores, batch_rows, lambda v: fit.centred(design.design(v)), [root], negatives=lower
        )

    def row_notes(self, values: Floats) -> Iterator[RowNote]:
        """Note the coded rows whose prediction the training rows do not determine."""
        if self.absorbed is None:
            return fit_warnings.alias_notes(self.design, self.fit, values)
        return absorbed_notes(self.absorbed, self.design, self.fit, values)

    def statistics(self) -> dict[str, float]:
        """Return the estimator's `statistics_`."""
        fit, absorbed = self.fit, self.absorbed
        if absorbed is None:
            return ols_statistics(fit, self.covariance)
        found = ols_statistics(fit, self.covariance, absorbed.null_deviance)
        return found | absorbed.statistics(fit.rss)

    def table(self) -> pd.DataFrame:
        """Return the estimate, test and interval of each coefficient."""
        error = standard_errors(self.fit, self.covariance)
        table = coefficient_table(self.fit.coefficients, error, self.test_df, self.level)
        return table.set_axis(pd.Index(self.design.coefficient_names, name="term"))

    def estimates(self, target: Target) -> Estimates:
        """Return the coefficients and their covariance, for hypothesis tests."""
        fit, root, found = self.fit, self.covariance.root, self.statistics()
        negative = root[:, :0] if self.negative is None else fit.root @ self.negative
        solution = fit.solution.copy()
        if fit.intercept:
            solution[0] = fit.predict(fit.origin[None, :])[0]
        total = fit.rss + fit.explained if self.absorbed is None else self.absorbed.null_deviance
        variance = float("nan") if fit.exact else fit.sigma**2
        measures = Measures(
            "gaussian",
            fit.n_rows,
            fit.n_rows,
            fit.df_residual,
            fit.rss,
            total,
            found["log_likelihood"],
            variance,
        )
        clusters = self.clusters or (self.test_df + 1,)  # version 0.1 saved only the df
        factors = () if self.absorbed is None else self.absorbed.factors
        return Estimates(
            self.design,
            fit,
            solution,
            Roots(root, negative, fit.root * variance**0.5, root[:, :0]),
            self.test_df,
            self.level,
            describe_errors(self.covariance_kind, clusters, self.lags),
            measures,
            tuple(self.design.columns[factor.column].name for factor in factors),
        )

    def joint_tests(self, groups: dict[str, Ints]) -> pd.DataFrame:
        """Return an F test for each named group of positions in the design."""
        first = int(self.design.intercept)
        if self.absorbed is not None:  # an absorbed column has no terms to test
            groups = {name: terms for name, terms in groups.items() if len(terms)}
        tests = [wald_test(self.fit, self.covariance, terms + first) for terms in groups.values()]
        return pd.DataFrame(tests, pd.Index(list(groups), name="column"), FTest._fields)


def fit_linear(
    training: TrainingParts,
    design: Design,
    errors: ErrorOptions,
    level: float,
    positions: Sequence[int] = (),
) -> LinearState:
    """Fit a design, and absorb the fixed effects of the columns at `positions` in the schema."""
    kind, absorbed = errors.kind, None
    if positions:
        fit, moments, absorbed, meat = fit_absorbed(training, design, positions, errors)
    else:
        fit, moments, meat = _fit_plain(training, design, errors)
    covariance = classical_covariance(fit)
    if meat is not None:
        errors.warn_of_meat(training, meat, fit.root[int(fit.intercept) :], design.names, fit.sigma)
        covariance = sandwich_covariance(fit, meat)
    fit_warnings.warn_of_covariance(training, design, fit, covariance)

    if weighted := training.weighting.uneven:
        training.remark(
            "The weights of the rows are precisions: a row of weight w has variance σ²/w. "
            f"The degrees of freedom count the {counted(fit.n_rows, 'row')} of positive weight."
        )
    checks: tuple[Check, ...] = ()
    small = training.rows <= min(MOST_ROWS_CHECKED, MOST_CELLS_CHECKED / (fit.rank or 1))
    sources = training.parts.map(partial(ols_fit.chunks_of, design))
    if small and isinstance(sources, Whole) and not (fit.exact or positions):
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
        () if meat is None else meat.clusters,
        errors.lags,
        absorbed,
    )


def _fit_plain(
    training: TrainingParts, design: Design, errors: ErrorOptions
) -> tuple[LeastSquares, ols_fit.Moments, Meat | None]:
    kind, check_clusters = errors.kind, errors.check_clusters(training)
    fit, moments = ols_fit.solve(design, training.parts)
    check_clusters()
    fit_warnings.warn_of_fit(training, design, fit)
    if kind == "classical" or fit.exact:
        return fit, moments, None
    meat = errors.meat(
        training,
        lambda part: least_squares_scores(fit, ols_fit.chunks_of(design, part), kind),
        fit.rank,
        small_sample_factor(kind, fit.n_rows, fit.rank),
    )
    return fit, moments, meat
