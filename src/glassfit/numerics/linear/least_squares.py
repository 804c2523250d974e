"""Weighted least squares by row chunks.

A fit has q terms: the intercept, if there is one, and then the p columns. It is held in the
centred basis [1, X − origin], where predictions and their variances involve no cancellation
however far the data lie from zero. Without an intercept the basis is X itself.
"""

from dataclasses import dataclass, replace

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.linear.aliasing import Aliases, drop_aliased
from glassfit.numerics.linear.chunks import Source, one_blas_thread
from glassfit.numerics.linear.factor import (
    Factor,
    factor_source,
    invert_triangle,
    lengths,
    merge_factors,
    triangularise,
)
from glassfit.numerics.linear.precision import DOUBLE_ROUNDING, EPS, relative_rounding
from glassfit.numerics.linear.refinement import refine
from glassfit.numerics.parts import Parts

# Up to this many cells, a pass in double-double takes about a millisecond.
_SMALL_PROBLEM = 20_000


@dataclass(frozen=True)
class LeastSquares:
    """A fitted least-squares problem.

    Attributes
    ----------
    coefficients : (q,)
        For the unshifted columns; NaN for an aliased term.
    solution : (q,)
        For the centred basis and the target less `target_origin`; zero for an aliased term.
    root : (q, rank)
        R⁻¹, with a row of zeros for an aliased term: Cov(solution) = σ² root root'.
    triangle : (rank, rank)
        R of the weighted basis, over the `kept` (q,) terms.
    origin, rounding, magnitude : (p,)
        Each column's shift, relative rounding error, and largest absolute value.
    n_rows, log_weight_sum
        Over the rows of positive weight.
    rss, explained
        The weighted residual and model sums of squares; the second is about zero when there is no
        intercept. Both are 0 for a constant target.
    exact
        The residuals are rounding noise, so nothing can be inferred from them.
    refined
        The solution was corrected in extended precision.
    """

    intercept: bool
    coefficients: Floats
    solution: Floats
    root: Floats
    triangle: Floats
    kept: Bools
    aliases: Aliases
    origin: Floats
    target_origin: float
    rounding: Floats
    magnitude: Floats
    n_rows: int
    log_weight_sum: float
    rss: float
    explained: float
    exact: bool
    refined: bool

    @property
    def rank(self) -> int:
        """The number of estimated terms, the intercept included."""
        return len(self.triangle)

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self.n_rows - self.rank

    @property
    def sigma(self) -> float:
        """The noise deviation at weight 1, for use in inference: NaN for an exact fit."""
        return np.nan if self.exact else float(np.sqrt(self.rss / self.df_residual))

    def basis(self, X: Floats) -> Floats:
        """Return the centred terms (m, q) of columns (m, p)."""
        terms = np.ones((len(X), len(self.kept)), order="F")
        np.subtract(X, self.origin, out=terms[:, int(self.intercept) :])
        return terms

    def predict(self, X: Floats) -> Floats:
        """Return the fitted mean (m,) at columns (m, p)."""
        return self.basis(X) @ self.solution + self.target_origin

    def uncentre(self, centred: Floats) -> Floats:
        """Turn a matrix (q, k) with a row for each of `solution` into one for `coefficients`."""
        if not self.intercept:
            return centred
        return np.vstack([centred[0] - self.origin @ centred[1:], centred[1:]])

    def broken_aliases(self, X: Floats) -> Bools:
        """Mark (m, a) the alias relations that each row of columns (m, p) breaks.

        The prediction for such a row depends on which term was dropped, so it is not estimable.
        The allowance is the row's own rounding, plus the error in the relation: at most its
        tolerance times the square root of the row's leverage.
        """
        aliased, combinations = self.aliases.terms, self.aliases.combinations.T
        if len(aliased) == 0:
            return np.zeros((len(X), 0), dtype=bool)
        terms = self.basis(X)
        rounding = np.maximum(self.rounding, DOUBLE_ROUNDING) * (np.abs(X) + self.magnitude)
        rounding = np.pad(rounding, ((0, 0), (int(self.intercept), 0)))
        allowance = rounding[:, aliased] + rounding[:, self.kept] @ np.abs(combinations)
        allowance += np.outer(lengths((terms @ self.root).T), self.aliases.tolerance)
        return np.abs(terms[:, aliased] - terms[:, self.kept] @ combinations) > 2 * allowance


def fit_least_squares(
    sources: Parts[Source], *, intercept: bool = True, precision: Floats | float = EPS
) -> tuple[LeastSquares, Factor]:
    """Fit in one pass over the chunks, and in a few more if the solution needs refining.

    `precision` (p,) has the epsilons of the types that the columns came in.
    """
    factor = sources.fold(factor_source, merge_factors)
    return _refine_if_needed(solve_factor(factor, intercept, precision), sources), factor


def solve_factor(
    factor: Factor,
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

    # The data are rounded relative to their distance from zero, the factor to that from the origin.
    declared = np.append(np.broadcast_to(precision, len(zeros) - 1), target_precision)
    rounding = relative_rounding(factor.digits, declared)
    noise = 4 * np.sqrt(factor.n_rows) * EPS * lengths(triangle)
    first = int(intercept)
    noise[first:] += rounding * lengths(unshifted)
    with one_blas_thread():
        triangle, aliases = drop_aliased(triangle, noise[:-1], factor.n_rows, intercept)

    rank = len(triangle) - 1
    kept = np.ones(len(noise) - 1, dtype=bool)
    kept[aliases.terms] = False
    root = np.zeros((len(kept), rank))
    root[kept] = invert_triangle(triangle[:rank, :rank])
    effects = triangle[:, -1].copy()
    if lengths(effects[first:]) <= noise[-1]:
        effects[first:] = 0.0
    solution = root @ effects[:rank]
    coefficients = np.where(kept, solution, np.nan)
    if intercept:
        coefficients[0] += origin[-1] - origin[:-1] @ solution[1:]
    # The target is exactly fitted if it would count as aliased.
    exact = rank == factor.n_rows or abs(effects[-1]) <= np.append(np.abs(solution), 1) @ noise
    return LeastSquares(
        intercept=intercept,
        coefficients=coefficients,
        solution=solution,
        root=root,
        triangle=triangle[:rank, :rank],
        kept=kept,
        aliases=aliases,
        origin=origin[:-1],
        target_origin=float(origin[-1]),
        rounding=rounding[:-1],
        magnitude=factor.digits.magnitude[:-1],
        n_rows=factor.n_rows,
        log_weight_sum=factor.log_weight_sum,
        rss=float(effects[-1] ** 2),
        explained=float(effects[first:rank] @ effects[first:rank]),
        exact=bool(exact),
        refined=False,
    )


def _refine_if_needed(fit: LeastSquares, sources: Parts[Source]) -> LeastSquares:
    """Refine a fit from `solve_factor` if its error bound is above the accuracy sought.

    Factoring perturbs entry (j, k) of A'A by about ε‖aⱼ‖‖aₖ‖, which moves the solution by at most
    ε |(A'A)⁻¹| ‖a‖ (‖y‖ + Σ|bₖ|‖aₖ‖). A small problem is held to 13 digits of every coefficient.
    A large one, where extra passes are felt, is held to 11 digits of each slope or of ‖y‖ / ‖aⱼ‖,
    so that a slope which merely happens to be near zero does not set them off.
    """
    target_length = np.sqrt(fit.rss + fit.explained)
    if fit.rank == 0 or target_length == 0:
        return fit
    norms = lengths(fit.triangle)
    reach = target_length + np.abs(fit.solution[fit.kept]) @ norms
    sensitivity = fit.uncentre(fit.root) @ (fit.root[fit.kept].T * norms)
    error = EPS * reach * np.abs(sensitivity[fit.kept]).sum(axis=1)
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
    return replace(fit, solution=solution[extra:], coefficients=coefficients, rss=rss, refined=True)
