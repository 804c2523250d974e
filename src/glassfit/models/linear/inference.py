"""Tests, intervals and fit statistics for least squares, in R's conventions."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from glassfit.models.linear.covariance import Covariance
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.least_squares.solution import LeastSquares

# A robust error this far below the classical one is a zero blurred by rounding. That happens to
# the mean of a group with no scatter, and in directions that too few clusters leave unmeasured.
_VANISHING = 1e-8


@dataclass(frozen=True)
class CoefficientTable:
    """Arrays (q,), NaN throughout for an aliased term."""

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


@dataclass(frozen=True)
class FitStatistics:
    """What R's `summary`, `logLik`, `AIC` and `BIC` report. The criteria count σ as a parameter.

    `f` tests all slopes under the given covariance. For an exact fit it is NaN, as are the
    likelihood and the criteria. `r2` is uncentred without an intercept, and NaN for a constant
    target.
    """

    sigma: float
    r2: float
    adj_r2: float
    f: float
    f_p_value: float
    log_likelihood: float
    aic: float
    bic: float
    df_model: int
    df_residual: int


def coefficient_table(
    fit: LeastSquares, covariance: Covariance, level: float = 0.95
) -> CoefficientTable:
    """Test each coefficient against zero and give its interval."""
    error = lengths(fit.uncentre(covariance.root).T)
    classical = fit.sigma * lengths(fit.uncentre(fit.root).T)
    error[~(error > _VANISHING * classical)] = np.nan
    estimate = fit.coefficients
    statistic = estimate / error
    p_value = 2 * stats.t.sf(np.abs(statistic), covariance.df)
    margin = critical_t(level, covariance.df) * error
    return CoefficientTable(
        estimate, error, statistic, p_value, estimate - margin, estimate + margin
    )


def wald_test(fit: LeastSquares, covariance: Covariance, terms: Ints) -> FTest:
    """Test that the coefficients at positions `terms` are all zero, passing over aliased ones.

    Write those rows of R⁻¹ as T'Q' with Q orthonormal. Their covariance is T'(Q'M)(Q'M)'T, which
    leaves the design's conditioning in the triangle T and any lack of rank in Q'M.
    """
    terms = terms[fit.kept[terms]]
    statistic = np.nan
    if len(terms) and np.isfinite(covariance.meat).all():
        q, triangle = np.linalg.qr(fit.uncentre(fit.root)[terms].T)
        effects = linalg.solve_triangular(triangle, fit.coefficients[terms], trans="T")
        directions, spreads, _ = np.linalg.svd(q.T @ covariance.meat, full_matrices=False)
        if spreads[-1] > _VANISHING * fit.sigma:
            statistic = float(np.mean((effects @ directions / spreads) ** 2))
    p_value = float(stats.f.sf(statistic, len(terms), covariance.df))
    return FTest(statistic, len(terms), covariance.df, p_value)


def confined_slopes(fit: LeastSquares, covariance: Covariance) -> Bools:
    """Mark (p,) the terms in any combination that is zero outside one cluster.

    The residuals are orthogonal to it within that cluster, so no cluster's score shows its noise.
    The meat then has a lower rank than the G − 1 that the clusters allow.
    """
    first = int(fit.intercept)
    confined = np.zeros(len(fit.kept), dtype=bool)
    if fit.rank and np.isfinite(covariance.meat).all():
        directions, spreads, _ = np.linalg.svd(covariance.meat)
        unseen = spreads <= _VANISHING * fit.sigma
        if np.count_nonzero(~unseen) < covariance.df:
            confined = lengths((fit.root @ directions[:, unseen]).T) > 1e-6 * lengths(fit.root.T)
    return confined[first:]


def fit_statistics(fit: LeastSquares, covariance: Covariance) -> FitStatistics:
    """Summarise the fit as a whole."""
    n, first = fit.n_rows, int(fit.intercept)
    total = fit.rss + fit.explained or np.nan
    variance = fit.rss / (fit.df_residual or np.nan)
    overall = wald_test(fit, covariance, np.arange(first, len(fit.kept)))
    # Row i has variance σ²/wᵢ, and the likelihood peaks at σ² = rss/n.
    peak = np.nan if fit.exact else fit.rss / n
    log_likelihood = float(fit.log_weight_sum - n * (np.log(2 * np.pi * peak) + 1)) / 2
    return FitStatistics(
        sigma=float(np.sqrt(variance)),
        r2=fit.explained / total,
        adj_r2=1 - variance * (n - first) / total,
        f=overall.statistic,
        f_p_value=overall.p_value,
        log_likelihood=log_likelihood,
        aic=2 * (fit.rank + 1) - 2 * log_likelihood,
        bic=float(np.log(n)) * (fit.rank + 1) - 2 * log_likelihood,
        df_model=overall.df,
        df_residual=fit.df_residual,
    )
