"""Classical, heteroscedasticity-consistent and clustered covariances of a least-squares fit.

With the orthonormal design U = √W A R⁻¹, the solution's error is R⁻¹U'e. Each estimate here is a
square root M of the covariance of U'e, so R⁻¹M is one of the solution's. Variances are then sums
of squares: never negative, and free of the cancellation in a'Σa.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.linear.chunks import Source, one_blas_thread
from glassfit.numerics.linear.factor import lengths, triangularise
from glassfit.numerics.linear.influence import whiten
from glassfit.numerics.linear.least_squares import LeastSquares

# Each squared residual is divided by this power of 1 − leverage.
_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True)
class Covariance:
    """The covariance of a fit's centred solution, as a square root. All NaN for an exact fit.

    Attributes
    ----------
    root : (q, rank)
        Cov(solution) = root root'. The rows after the intercept's serve the slopes as they are.
    meat : (rank, rank)
        M, such that ``root = fit.root @ meat``.
    df
        Degrees of freedom for t and F.
    n_pooled
        Rows of leverage 1. Their residual is zero whatever their noise, so a robust covariance
        cannot learn their variance and gives them the pooled σ². Errors that depend on such a row
        are not robust.
    """

    root: Floats
    meat: Floats
    df: int
    n_pooled: int

    def std(self, combinations: Floats) -> Floats:
        """Return standard errors (m,) of combinations (m, q) of the solution.

        Rows of ``fit.basis(X)`` give those of the fitted mean.
        """
        return lengths((combinations @ self.root).T)


def classical_covariance(fit: LeastSquares) -> Covariance:
    """Return σ²(A'WA)⁻¹, or NaN for an exact fit."""
    return Covariance(fit.sigma * fit.root, fit.sigma * np.eye(fit.rank), fit.df_residual, 0)


def robust_covariance(fit: LeastSquares, source: Source, kind: str) -> Covariance:
    """Return the sandwich estimate "HC0", "HC1", "HC2" or "HC3", in one pass."""
    power = _LEVERAGE_POWER[kind]
    if fit.exact:
        return classical_covariance(fit)
    inflation = np.sqrt(fit.n_rows / fit.df_residual) if kind == "HC1" else 1.0
    triangle, n_pooled = np.zeros((fit.rank, fit.rank)), 0
    for chunk in whiten(fit, source):
        free = chunk.leverage < 1
        spread = np.full(len(free), fit.sigma)
        spread[free] = inflation * chunk.residuals[free] / (1 - chunk.leverage[free]) ** (power / 2)
        n_pooled += int(np.count_nonzero(~free))
        triangle = _absorb(triangle, chunk.design * spread[:, None])
    return Covariance(fit.root @ triangle.T, triangle.T, fit.df_residual, n_pooled)


def clustered_covariance(fit: LeastSquares, source: Source, clusters: Ints) -> Covariance:
    """Return CR1 on G − 1 degrees of freedom, in one pass; NaN if there is only one cluster.

    `clusters` (n,) numbers every row's cluster from 0. Only clusters with some weight count in G.
    """
    if fit.exact:
        return classical_covariance(fit)
    sums = np.zeros((clusters.max() + 1, fit.rank))
    seen = np.zeros(len(sums), dtype=bool)
    pooled = []
    for chunk in whiten(fit, source):
        present, position = np.unique(clusters[chunk.rows][chunk.counted], return_inverse=True)
        gather = sparse.csr_array(
            (chunk.residuals, (position, np.arange(len(position)))), (len(present), len(position))
        )
        sums[present] += gather @ chunk.design
        seen[present] = True
        pooled.append(fit.sigma * chunk.design[chunk.leverage == 1])
    df = int(seen.sum()) - 1
    sums *= np.sqrt((df + 1) / (df or np.nan) * (fit.n_rows - 1) / fit.df_residual)
    triangle = _absorb(np.zeros((fit.rank, fit.rank)), np.vstack(pooled))
    for part in np.array_split(sums, 1 + len(sums) // 4096):
        triangle = _absorb(triangle, part)
    meat = triangle.T if df else np.full_like(triangle, np.nan)
    return Covariance(fit.root @ meat, meat, df, sum(map(len, pooled)))


def _absorb(triangle: Floats, scores: Floats) -> Floats:
    with one_blas_thread():
        return triangularise(np.vstack([triangle, scores]))
