"""Tests, intervals and fit statistics for least squares, in R's conventions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from glassfit.models.linear.covariance import Covariance
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.fit_statistics import fit_statistics, gaussian_log_likelihood
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.sandwich import sandwich_std

# A robust standard error this much smaller than the classical one is zero, apart from rounding.
# This happens for the mean of a group with no residual variance, and for combinations of
# coefficients whose variance cannot be estimated because there are too few clusters.
_NEGLIGIBLE = 1e-8


class FTest(NamedTuple):
    """An F statistic on (df, df_residual) degrees of freedom; NaN if there is nothing to test."""

    statistic: float
    df: int
    df_residual: int
    p_value: float


def standard_errors(fit: LeastSquares, covariance: Covariance) -> Floats:
    """Return each coefficient's standard error, or NaN where it cannot be estimated."""
    negative = fit.root[:, :0] if covariance.negative is None else fit.root @ covariance.negative
    error = sandwich_std(fit.uncentre(covariance.root), fit.uncentre(negative))
    classical = fit.sigma * lengths(fit.uncentre(fit.root).T)
    return np.where(error > _NEGLIGIBLE * classical, error, np.nan)


def coefficient_table(estimate: Floats, error: Floats, df: float, level: float) -> pd.DataFrame:
    """Return `coefficients_` without its index: each term's test against zero, and its interval.

    These are t tests, or z tests if `df` is infinite.
    """
    statistic, half_width = estimate / error, critical_t(level, df) * error
    tail = -np.abs(statistic)
    columns = {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * (special.ndtr(tail) if np.isinf(df) else special.stdtr(df, tail)),
        "lower": estimate - half_width,
        "upper": estimate + half_width,
    }
    return pd.DataFrame(columns)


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
            scaled = directions / singular_values
            statistic = _mean_square(effects @ scaled, (q @ scaled).T, covariance.negative)
    p_value = float(stats.f.sf(statistic, len(terms), covariance.df))
    return FTest(statistic, len(terms), covariance.df, p_value)


def _mean_square(effects: Floats, loadings: Floats, negative: Floats | None) -> float:
    """Return F for effects that have unit covariance until the negative part is subtracted.

    If that leaves a negative variance, it is not subtracted, as in `sandwich_std`.
    """
    if negative is not None:
        lost = loadings @ negative
        variances, directions = np.linalg.eigh(np.eye(len(effects)) - lost @ lost.T)
        if variances[0] > 0:
            effects = effects @ directions / np.sqrt(variances)
    return float(np.mean(effects**2))


def ols_statistics(
    fit: LeastSquares, covariance: Covariance, total: float | None = None
) -> dict[str, float]:
    """Return `LinearRegression.statistics_`.

    `f` tests all the slopes under the given covariance. For an exact fit it is NaN, as are the log
    likelihood, AIC and BIC. R² is uncentred without an intercept, and NaN for a constant target.
    With fixed effects, pass the `total` sum of squares about the mean.
    """
    first, explained = int(fit.intercept), fit.explained if total is None else total - fit.rss
    total = fit.rss + explained
    overall = wald_test(fit, covariance, np.arange(first, len(fit.kept)))
    rss = np.nan if fit.exact else fit.rss
    found = fit_statistics(
        rows=fit.n_rows,
        parameters=fit.rank + fit.absorbed,
        null_parameters=int(fit.intercept or fit.absorbed > 0),
        deviance=fit.rss,
        null_deviance=total,
        log_likelihood=gaussian_log_likelihood(rss, fit.n_rows, fit.log_weight_sum),
    )
    r2 = explained / (total or np.nan)  # 1 − rss / total loses the digits of a tiny R²
    return found | {"r2": r2, "f": overall.statistic, "f_p_value": overall.p_value}
