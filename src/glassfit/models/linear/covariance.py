"""Classical, heteroscedasticity-consistent and clustered covariances of a least-squares fit.

With the orthonormal design U = √W A R⁻¹, the solution's error is R⁻¹U'e. Each estimate here is a
square root M of the covariance of U'e, so R⁻¹M is one of the solution's. Variances are then sums
of squares: never negative, and free of the cancellation in a'Σa.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glassfit.models.linear.influence import whiten
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.chunks import Source
from glassfit.numerics.least_squares.qr import lengths, triangularise
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Parts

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
    n_pooled: int = 0

    def std(self, combinations: Floats) -> Floats:
        """Return standard errors (m,) of combinations (m, q) of the solution.

        Rows of ``fit.centred(X)`` give those of the fitted mean.
        """
        return lengths((combinations @ self.root).T)


def classical_covariance(fit: LeastSquares) -> Covariance:
    """Return σ²(A'WA)⁻¹, or NaN for an exact fit."""
    return Covariance(fit.sigma * fit.root, fit.sigma * np.eye(fit.rank), fit.df_residual)


def robust_covariance(fit: LeastSquares, sources: Parts[Source], kind: str) -> Covariance:
    """Return the sandwich estimate "HC0", "HC1", "HC2" or "HC3", in one pass."""
    power = _LEVERAGE_POWER[kind]
    if fit.exact:
        return classical_covariance(fit)
    inflation = np.sqrt(fit.n_rows / fit.df_residual) if kind == "HC1" else 1.0

    def scores(source: Source) -> tuple[Floats, int]:
        triangle, n_pooled = np.zeros((fit.rank, fit.rank)), 0
        for chunk in whiten(fit, source):
            free = chunk.leverage < 1
            spread = np.full(len(free), fit.sigma)
            spread[free] = chunk.residuals[free] / (1 - chunk.leverage[free]) ** (power / 2)
            spread[free] *= inflation
            n_pooled += int(np.count_nonzero(~free))
            triangle = _absorb(triangle, chunk.design * spread[:, None])
        return triangle, n_pooled

    triangle, n_pooled = sources.fold(scores, lambda a, b: (_absorb(a[0], b[0]), a[1] + b[1]))
    return Covariance(fit.root @ triangle.T, triangle.T, fit.df_residual, n_pooled)


class _Clusters(NamedTuple):
    """Some clusters' numbers (g,) and summed scores (g, rank), and rows of leverage 1."""

    numbers: Ints
    sums: Floats
    pooled: Floats


def clustered_covariance(fit: LeastSquares, parts: Parts[tuple[Source, Ints]]) -> Covariance:
    """Return CR1 on G − 1 degrees of freedom, in one pass; NaN if there is only one cluster.

    Each part comes with a number for each row's cluster, which may have rows in other parts too.
    Only clusters with some weight count in G.
    """
    if fit.exact:
        return classical_covariance(fit)

    def scores(clusters: _Clusters) -> tuple[Floats, int, Floats]:
        triangle = np.zeros((fit.rank, fit.rank))
        for sums in np.array_split(clusters.sums, 1 + len(clusters.sums) // 4096):
            triangle = _absorb(triangle, sums)
        return triangle, len(clusters.sums), clusters.pooled

    # There may be nearly as many clusters as rows, so no one place gets all their sums.
    triangle, count, pooled = parts.regroup(partial(_deal_clusters, fit), _merge_clusters).fold(
        scores, lambda a, b: (_absorb(a[0], b[0]), a[1] + b[1], np.vstack([a[2], b[2]]))
    )
    df = count - 1
    inflation = np.sqrt(count / (df or 1) * (fit.n_rows - 1) / fit.df_residual)
    triangle = _absorb(inflation * triangle, pooled)
    meat = triangle.T if df else np.full_like(triangle, np.nan)
    return Covariance(fit.root @ meat, meat, df, len(pooled))


def _deal_clusters(fit: LeastSquares, part: tuple[Source, Ints], hands: int) -> list[_Clusters]:
    numbers, clusters = np.unique(part[1], return_inverse=True)
    sums, seen = np.zeros((len(numbers), fit.rank)), np.zeros(len(numbers), dtype=bool)
    pooled = []
    for chunk in whiten(fit, part[0]):
        present, own = _by_cluster(
            clusters[chunk.rows][chunk.counted], chunk.design, chunk.residuals
        )
        sums[present] += own
        seen[present] = True
        pooled.append(fit.sigma * chunk.design[chunk.leverage == 1])
    dealt, alone = (seen & (numbers % hands == k) for k in range(hands)), np.vstack(pooled)
    return [_Clusters(numbers[own], sums[own], alone[k::hands]) for k, own in enumerate(dealt)]


def _merge_clusters(a: _Clusters, b: _Clusters) -> _Clusters:
    numbers, sums = np.append(a.numbers, b.numbers), np.vstack([a.sums, b.sums])
    numbers, sums = _by_cluster(numbers, sums, np.ones(len(sums)))
    return _Clusters(numbers, sums, np.vstack([a.pooled, b.pooled]))


def _by_cluster(clusters: Ints, rows: Floats, factors: Floats) -> tuple[Ints, Floats]:
    """Return the clusters present, and for each the sum of its rows times their factors."""
    present, position = np.unique(clusters, return_inverse=True)
    shape = len(present), len(position)
    return present, sparse.csr_array((factors, (position, np.arange(len(position)))), shape) @ rows


def _absorb(triangle: Floats, scores: Floats) -> Floats:
    with one_blas_thread():
        return triangularise(np.vstack([triangle, scores]))
