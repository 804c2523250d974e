"""Statistical tests of the assumptions of a least-squares fit.

With enough rows any p-value is small, so each test also reports an effect size that converges to a
constant as rows are added. All the tests use the residuals times √w, for the rows of positive
weight. A test that is not possible, as for an exact fit, returns NaN.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from glassfit.models.linear.influence import Influence, whiten, with_rows
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.qr import Chunk, Source, factor_source, lengths, triangularise
from glassfit.numerics.least_squares.solution import LeastSquares, solve_factor

_SHAPIRO_LIMIT = 5000
# The relative precision assumed for fitted values and residuals, which lose digits to cancellation.
_DERIVED = 1e-10


@dataclass(frozen=True)
class Outcome:
    """The result of a test. `df` is set only by the tests that add terms to a regression."""

    statistic: float = np.nan
    p_value: float = np.nan
    effect_size: float = np.nan
    df: int = 0


@dataclass(frozen=True)
class Normality(Outcome):
    """A test of normality. Its effect size is 1 − r² of the normal quantile plot."""

    method: str = "Shapiro-Wilk"
    skewness: float = np.nan
    excess_kurtosis: float = np.nan


def reset_test(fit: LeastSquares, source: Source) -> Outcome:
    """Test whether the square and cube of the fitted values improve the fit, in one pass.

    This is Ramsey's RESET. Its effect size is the share of residual variance that the powers
    explain (partial R²).

    The powers are those of the fitted values minus the target's origin. Together with the model's
    own terms they span the same space as the raw powers, and they lose no digits to cancellation.
    """
    if fit.exact or fit.explained <= _DERIVED**2 * fit.rss:
        return Outcome()
    scale = np.abs(fit.solution[int(fit.intercept) :]) @ fit.magnitude

    def extended() -> Iterator[Chunk]:
        for X, y, weights in source():
            with one_blas_thread():
                fitted = fit.centred(X) @ fit.solution
            unit = fitted / scale
            columns = np.vstack([X.T, unit * unit, unit * unit * unit]).T
            yield columns, (y - fit.target_origin) - fitted, weights

    precision = np.append(fit.rounding, [_DERIVED, _DERIVED])
    wider = solve_factor(factor_source(extended), intercept=fit.intercept, precision=precision)
    df = wider.rank - fit.rank
    if df < 1 or wider.df_residual == 0:
        return Outcome()
    statistic = wider.explained / df / (wider.rss / wider.df_residual) if wider.rss else np.inf
    p_value = float(stats.f.sf(statistic, df, wider.df_residual))
    share = wider.explained / (wider.explained + wider.rss)
    return Outcome(statistic, p_value, share, df)


def breusch_pagan_test(fit: LeastSquares, source: Source, rows: Influence) -> Outcome:
    """Regress the squared residuals on a constant and the columns, in one pass.

    This is Koenker's studentised version of the Breusch-Pagan χ² test. Its effect size is the
    coefficient of variation, over the rows, of the residual variance that the columns predict. That
    is 0.5 if half the rows have three times the variance of the others.
    """
    if fit.exact:
        return Outcome()
    squares = rows.residual**2 * (fit.n_rows / fit.rss)

    def auxiliary() -> Iterator[Chunk]:
        for place, (X, _, weights) in with_rows(source):
            counted = slice(None) if weights is None or weights.all() else weights > 0
            yield X[counted], squares[place][counted], None

    trend = solve_factor(
        factor_source(auxiliary), precision=fit.rounding, target_precision=_DERIVED
    )
    df, total = trend.rank - 1, trend.explained + trend.rss
    if df == 0 or total == 0:
        return Outcome()
    statistic = fit.n_rows * trend.explained / total
    variation = float(np.sqrt(trend.explained / fit.n_rows))
    return Outcome(statistic, float(stats.chi2.sf(statistic, df)), variation, df)


def normality_test(fit: LeastSquares, rows: Influence) -> Normality:
    """Apply Shapiro-Wilk up to 5,000 rows, where its p-value is valid, and then D'Agostino's K²."""
    n = fit.n_rows
    if fit.exact or n < 3:
        return Normality()
    values = np.sort(rows.residual)[:n] / fit.sigma  # rows of zero weight sort last
    if values[-1] - values[0] < _DERIVED:
        return Normality()
    values = (values - values.mean()) / values.std()
    small = n <= _SHAPIRO_LIMIT
    statistic, p_value = stats.shapiro(values) if small else stats.normaltest(values)
    squares = values * values
    return Normality(
        method="Shapiro-Wilk" if small else "D'Agostino-Pearson",
        statistic=float(statistic),
        p_value=float(p_value),
        skewness=float(np.mean(squares * values)),
        excess_kurtosis=float(np.mean(squares * squares) - 3),
        effect_size=float(1 - np.corrcoef(values, normal_quantiles(n))[0, 1] ** 2),
    )


def normal_quantiles(count: int) -> Floats:
    """Return the expected order statistics of `count` standard normal draws (Blom's formula)."""
    return special.ndtri((np.arange(count) + 0.625) / (count + 0.25))


def durbin_watson_test(fit: LeastSquares, source: Source, rows: Influence) -> Outcome:
    """Test for correlation between successive residuals, in one pass.

    The statistic is e'Ae / e'e, with A = D'D for the differencing matrix D. Under independence its
    mean and variance follow from tr(MA) and tr((MA)²), where M = I − UU'. The p-value is from the
    beta distribution on (0, 4) with those moments, and is two-sided. The effect size is the lag-1
    autocorrelation.
    """
    if fit.exact or fit.df_residual < 2:
        return Outcome()
    e = rows.residual[~np.isnan(rows.residual)] / fit.sigma
    statistic = float(np.sum(np.diff(e) ** 2) / (e @ e))
    autocorrelation = float(e[1:] @ e[:-1] / (e @ e))

    inner, lagged = _differenced_design(fit, source)
    n, df = fit.n_rows, fit.df_residual
    trace = 2 * (n - 1) - np.trace(inner)
    # DD' is tridiagonal (−1, 2, −1), so tr(A²) = 6n − 8 and ‖AU‖² = 2 tr(U'AU) − 2 × lagged.
    trace_of_square = 6 * n - 8 - 4 * (np.trace(inner) - lagged) + np.sum(inner**2)
    mean = trace / df
    variance = 2 * (trace_of_square - trace * mean) / (df * (df + 2))
    if variance < _DERIVED / n:  # the statistic has only one possible value for this design
        return Outcome(statistic, np.nan, autocorrelation)
    concentration = mean * (4 - mean) / variance - 1
    null = stats.beta(concentration * mean / 4, concentration * (1 - mean / 4), scale=4)
    p_value = 2 * float(min(null.cdf(statistic), null.sf(statistic)))
    return Outcome(statistic, p_value, autocorrelation)


def variance_inflation(fit: LeastSquares) -> Floats:
    """Return the VIF of each term (q,): NaN for the intercept and aliased terms.

    Without an intercept the columns are not centred, here or in the generalised form.
    """
    first = int(fit.intercept)
    norms = np.full(len(fit.kept), np.nan)
    norms[fit.kept] = lengths(fit.triangle[first:])
    norms[:first] = np.nan
    return (norms * lengths(fit.root.T)) ** 2


def generalised_inflation(fit: LeastSquares, terms: Ints) -> tuple[float, int]:
    """Return the GVIF of the slopes at positions `terms`, and the number k that are not aliased.

    For the centred Gram matrix G, the generalised VIF of a group g is det(G[g, g]) det(G⁻¹[g, g]).
    Its kth root is on the scale of a VIF.
    """
    terms = terms[fit.kept[terms]]
    if len(terms) == 0:
        return np.nan, 0
    columns = fit.triangle[int(fit.intercept) :, np.cumsum(fit.kept)[terms] - 1]
    pivots = triangularise(columns).diagonal() * triangularise(fit.root[terms].T).diagonal()
    with np.errstate(over="ignore"):
        return float(np.exp(2 * np.log(np.abs(pivots)).sum())), len(terms)


def _differenced_design(fit: LeastSquares, source: Source) -> tuple[Floats, float]:
    """Return (DU)'(DU), and the sum of the inner products of successive rows of DU."""
    inner, lagged = np.zeros((fit.rank, fit.rank)), 0.0
    tail = np.empty((0, fit.rank))
    for chunk in whiten(fit, source):
        design = np.vstack([tail, chunk.design])
        steps = np.diff(design, axis=0)
        fresh = steps[max(len(tail) - 1, 0) :]
        with one_blas_thread():
            inner += fresh.T @ fresh
        lagged += float(np.einsum("ij,ij->", steps[1:], steps[:-1]))
        tail = design[-2:]
    return inner, lagged
