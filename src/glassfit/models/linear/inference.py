"""Tests, intervals and fit statistics for least squares, in R's conventions."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from glassfit.models.linear.covariance import Covariance
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.fit_statistics import fit_statistics, gaussian_log_likelihood
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.least_squares.solution import LeastSquares

# A robust standard error this much smaller than the classical one is zero, apart from rounding.
# This happens for the mean of a group with no residual variance, and for combinations of
# coefficients whose variance cannot be estimated because there are too few clusters.
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class CoefficientTable:
    """The columns of `coefficients_`, with one entry for each term. An aliased term has NaN."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class FTest:
    """An F statistic on (df, df_residual) degrees of freedom; NaN if there is nothing to test."""

    statistic: float
    df: int
    df_residual: int
    p_value: float


def coefficient_table(
    fit: LeastSquares, covariance: Covariance, level: float = 0.95
) -> CoefficientTable:
    """Return each coefficient's t test against zero and its confidence interval."""
    error = lengths(fit.uncentre(covariance.root).T)
    classical = fit.sigma * lengths(fit.uncentre(fit.root).T)
    error[~(error > _NEGLIGIBLE * classical)] = np.nan
    estimate = fit.coefficients
    statistic = estimate / error
    p_value = 2 * stats.t.sf(np.abs(statistic), covariance.df)
    margin = critical_t(level, covariance.df) * error
    return CoefficientTable(
        estimate, error, statistic, p_value, estimate - margin, estimate + margin
    )


def wald_test(fit: LeastSquares, covariance: Covariance, terms: Ints) -> FTest:
    """Test that the coefficients at positions `terms` are all zero, skipping aliased terms.

    Write those rows of R⁻¹ as T'Q' with Q orthonormal. The coefficients' covariance is then
    T'(Q'M)(Q'M)'T. This separates any ill-conditioning of the design, which is in the triangle T,
    from any rank deficiency of the covariance, which is in Q'M.
    """
    terms = terms[fit.kept[terms]]
    statistic = np.nan
    if len(terms) and np.isfinite(covariance.meat).all():
        q, triangle = np.linalg.qr(fit.uncentre(fit.root)[terms].T)
        effects = linalg.solve_triangular(triangle, fit.coefficients[terms], trans="T")
        directions, singular_values, _ = np.linalg.svd(q.T @ covariance.meat, full_matrices=False)
        if singular_values[-1] > _NEGLIGIBLE * fit.sigma:
            statistic = float(np.mean((effects @ directions / singular_values) ** 2))
    p_value = float(stats.f.sf(statistic, len(terms), covariance.df))
    return FTest(statistic, len(terms), covariance.df, p_value)


def confined_slopes(fit: LeastSquares, covariance: Covariance) -> Bools:
    """Return a mask (p,) of the terms in any linear combination that is zero outside one cluster.

    The residuals are orthogonal to such a combination within that cluster, so no cluster's score
    shows its sampling error. The meat of the sandwich then has a lower rank than the G − 1 that G
    clusters allow.
    """
    first = int(fit.intercept)
    confined = np.zeros(len(fit.kept), dtype=bool)
    if fit.rank and np.isfinite(covariance.meat).all():
        directions, singular_values, _ = np.linalg.svd(covariance.meat)
        unseen = singular_values <= _NEGLIGIBLE * fit.sigma
        if np.count_nonzero(~unseen) < covariance.df:
            confined = lengths((fit.root @ directions[:, unseen]).T) > 1e-6 * lengths(fit.root.T)
    return confined[first:]


def ols_statistics(fit: LeastSquares, covariance: Covariance) -> dict[str, float]:
    """Return `LinearRegression.statistics_`.

    `f` tests all the slopes under the given covariance. For an exact fit it is NaN, as are the log
    likelihood, AIC and BIC. R² is uncentred without an intercept, and NaN for a constant target.
    """
    first, total = int(fit.intercept), fit.rss + fit.explained
    overall = wald_test(fit, covariance, np.arange(first, len(fit.kept)))
    rss = np.nan if fit.exact else fit.rss
    found = fit_statistics(
        rows=fit.n_rows,
        parameters=fit.rank,
        null_parameters=first,
        deviance=fit.rss,
        null_deviance=total,
        log_likelihood=gaussian_log_likelihood(rss, fit.n_rows, fit.log_weight_sum),
    )
    return {
        "sigma": found.sigma,
        "r2": fit.explained / (total or np.nan),  # 1 − rss / total loses the digits of a tiny R²
        "adj_r2": found.adj_r2,
        "f": overall.statistic,
        "f_p_value": overall.p_value,
        "log_likelihood": found.log_likelihood,
        "aic": found.aic,
        "bic": found.bic,
        "df_model": overall.df,
        "df_residual": found.df_residual,
    }
