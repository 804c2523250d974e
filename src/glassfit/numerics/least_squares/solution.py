"""Solve a weighted least-squares problem whose rows are read in chunks."""

from dataclasses import dataclass, replace

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.aliasing import drop_aliased
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.least_squares.precision import EPS, relative_rounding
from glassfit.numerics.least_squares.qr import (
    QRFactor,
    Source,
    factor_source,
    lengths,
    merge_factors,
    triangularise,
)
from glassfit.numerics.least_squares.refinement import refine
from glassfit.numerics.parts import Parts

# Up to this many cells, a pass in double-double takes about a millisecond.
_SMALL_PROBLEM = 20_000


@dataclass(frozen=True)
class LeastSquares(Basis):
    """A least-squares fit.

    Attributes
    ----------
    coefficients : (q,)
        The coefficients of the uncentred columns, with NaN for an aliased term. After refinement
        the intercept has more correct digits than could be recovered from `solution`.
    solution : (q,)
        The coefficients of the centred terms, for the target minus `target_origin`, with zero for
        an aliased term. Their covariance is σ² root root'.
    n_rows, log_weight_sum
        The number of rows of positive weight, and the sum of the logarithms of their weights.
    rss, explained
        The weighted residual and model sums of squares. Without an intercept, the model sum of
        squares is measured from zero instead of the mean. Both are 0 for a constant target.
    exact
        Whether the residuals are only rounding error, so that no inference is possible.
    absorbed
        The number of fixed effects that were removed from the columns and the target beforehand.
    """

    saved_name = "LeastSquares"

    coefficients: Floats
    solution: Floats
    target_origin: float
    n_rows: int
    log_weight_sum: float
    rss: float
    explained: float
    exact: bool
    absorbed: int = 0

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self.n_rows - self.rank - self.absorbed

    @property
    def sigma(self) -> float:
        """The residual standard deviation for a row of weight 1. It is NaN for an exact fit."""
        return np.nan if self.exact else float(np.sqrt(self.rss / self.df_residual))

    def predict(self, X: Floats) -> Floats:
        """Return the fitted mean (m,) at columns (m, p)."""
        return self.centred(X) @ self.solution + self.target_origin


def fit_least_squares(
    sources: Parts[Source], *, intercept: bool = True, precision: Floats | float = EPS
) -> tuple[LeastSquares, QRFactor]:
    """Return the fit and its factor, after one pass, or a few more if refinement is needed.

    `precision` (p,) is the relative rounding error of each column's original data type.
    """
    factor = sources.fold(factor_source, merge_factors)
    return _refine_if_needed(solve_factor(factor, intercept, precision), sources), factor


def solve_factor(
    factor: QRFactor,
    intercept: bool = True,
    precision: Floats | float = EPS,
    target_precision: float = EPS,
) -> LeastSquares:
    """Fit from a factor alone, without refinement."""
    if factor.n_rows == 0:
        raise ValueError("Least squares needs at least one row of positive weight.")
    zeros = np.zeros_like(factor.origin)
    unshifted = factor.about(zeros)[:, 1:]
    origin = factor.origin if intercept else zeros
    with one_blas_thread():
        triangle = factor.triangle if intercept else triangularise(unshifted)

    # Rounding error in the data is relative to their distance from zero. In the factor, it is
    # relative to their distance from the origin.
    declared = np.append(np.broadcast_to(precision, len(zeros) - 1), target_precision)
    rounding = relative_rounding(factor.digits, declared)
    noise = 4 * np.sqrt(factor.n_rows) * EPS * lengths(triangle)
    first = int(intercept)
    noise[first:] += rounding * lengths(unshifted)
    with one_blas_thread():
        triangle, aliases = drop_aliased(triangle, noise[:-1], factor.n_rows, intercept)

    rank = len(triangle) - 1
    columns = origin[:-1], rounding[:-1], factor.digits.magnitude[:-1]
    basis = Basis(intercept, triangle[:rank, :rank], aliases, *columns)
    effects = triangle[:, -1].copy()
    if lengths(effects[first:]) <= noise[-1]:
        effects[first:] = 0.0
    solution = basis.root @ effects[:rank]
    coefficients = np.where(basis.kept, solution, np.nan)
    if intercept:
        coefficients[0] += origin[-1] - origin[:-1] @ solution[1:]
    # The target is exactly fitted if it would count as aliased.
    exact = rank == factor.n_rows or abs(effects[-1]) <= np.append(np.abs(solution), 1) @ noise
    return LeastSquares(
        intercept,
        basis.triangle,
        aliases,
        *columns,
        coefficients=coefficients,
        solution=solution,
        target_origin=float(origin[-1]),
        n_rows=factor.n_rows,
        log_weight_sum=factor.log_weight_sum,
        rss=float(effects[-1] ** 2),
        explained=float(effects[first:rank] @ effects[first:rank]),
        exact=bool(exact),
    )


def _refine_if_needed(fit: LeastSquares, sources: Parts[Source]) -> LeastSquares:
    """Refine a fit from `solve_factor` if its error bound is larger than the accuracy required.

    Factorising perturbs entry (j, k) of A'A by about ε‖aⱼ‖‖aₖ‖, which moves the solution by at most
    ε |(A'A)⁻¹| ‖a‖ (‖y‖ + Σ|bₖ|‖aₖ‖). A small problem requires 13 digits of every coefficient. In a
    large problem extra passes are slow, so it requires 11 digits of each slope or of ‖y‖ / ‖aⱼ‖,
    whichever is larger. A slope that happens to be near zero then does not cause extra passes.
    """
    target_length = np.sqrt(fit.rss + fit.explained)
    if fit.rank == 0 or target_length == 0:
        return fit
    norms = lengths(fit.triangle)
    scale = target_length + np.abs(fit.solution[fit.kept]) @ norms
    sensitivity = fit.uncentre(fit.root) @ (fit.root[fit.kept].T * norms)
    error = EPS * scale * np.abs(sensitivity[fit.kept]).sum(axis=1)
    size = np.abs(fit.coefficients[fit.kept])
    if fit.n_rows * fit.rank <= _SMALL_PROBLEM:
        error[0] += EPS * abs(fit.target_origin)
        allowed = 1e-13 * size
    else:
        allowed = 1e-11 * np.maximum(size, target_length / norms)
        allowed[: int(fit.intercept)] = np.inf
    if np.all(error <= allowed):
        return fit

    # Refinement always has a column of ones, whose coefficient stays zero if it is not a term.
    extra = int(not fit.intercept)
    limits = np.full(len(fit.kept) + extra, np.inf)
    limits[extra:][fit.kept] = allowed
    solution, coefficients, rss = refine(
        sources,
        np.append(fit.origin, fit.target_origin),
        np.pad(fit.solution, (extra, 0)),
        np.pad(fit.root, ((extra, 0), (0, 0))),
        limits,
    )
    coefficients = np.where(fit.kept, coefficients[extra:], np.nan)
    return replace(fit, solution=solution[extra:], coefficients=coefficients, rss=rss)
