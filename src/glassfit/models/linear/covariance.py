"""Classical, heteroscedasticity-consistent (HC) and clustered covariances of a least-squares fit.

With the orthonormal design U = √W A R⁻¹, the error of the solution is R⁻¹U'e. Each estimator here
computes a square root M of the covariance of U'e, so R⁻¹M is a square root of the solution's
covariance. Variances are then sums of squares, which are never negative and avoid the cancellation
in a'Σa.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glassfit.models.linear.influence import whiten
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.qr import Source, lengths, triangularise
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.parts import Parts

# Each squared residual is divided by this power of 1 − leverage.
_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True)
class Covariance:
    """A square root of the covariance of a fit's centred solution. It is NaN for an exact fit.

    Attributes
    ----------
    root : (q, rank)
        Cov(solution) = root root'. Centring does not change the slopes, so the rows after the
        intercept's also apply to the uncentred slopes.
    meat : (rank, rank)
        M, such that `root = fit.root @ meat`.
    df
        The degrees of freedom for t and F tests.
    n_pooled
        The number of rows of leverage 1. Their residuals are always zero, so a robust covariance
        cannot estimate their variance and uses the pooled σ² instead. Standard errors that depend
        on such a row are not robust.
    """

    root: Floats
    meat: Floats
    df: int
    n_pooled: int = 0

    def std(self, combinations: Floats) -> Floats:
        """Return the standard errors (m,) of linear combinations (m, q) of the solution.

        Pass `fit.centred(X)` for the standard errors of the fitted mean.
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
            residuals = np.full(len(free), fit.sigma)
            residuals[free] = chunk.residuals[free] / (1 - chunk.leverage[free]) ** (power / 2)
            residuals[free] *= inflation
            n_pooled += int(np.count_nonzero(~free))
            triangle = _add_scores(triangle, chunk.design * residuals[:, None])
        return triangle, n_pooled

    triangle, n_pooled = sources.fold(scores, lambda a, b: (_add_scores(a[0], b[0]), a[1] + b[1]))
    return Covariance(fit.root @ triangle.T, triangle.T, fit.df_residual, n_pooled)


class _Clusters(NamedTuple):
    """The ids (g,) and summed scores (g, rank) of g clusters, and some rows of leverage 1."""

    ids: Ints
    sums: Floats
    pooled: Floats


def clustered_covariance(fit: LeastSquares, parts: Parts[tuple[Source, Ints]]) -> Covariance:
    """Return the CR1 estimate with G − 1 degrees of freedom, in one pass.

    Each part comes with the id of each row's cluster. A cluster may have rows in several parts. G
    counts only the clusters that have positive weight, and the result is NaN if G is 1.
    """
    if fit.exact:
        return classical_covariance(fit)

    def scores(clusters: _Clusters) -> tuple[Floats, int, Floats]:
        triangle = np.zeros((fit.rank, fit.rank))
        for sums in np.array_split(clusters.sums, 1 + len(clusters.sums) // 4096):
            triangle = _add_scores(triangle, sums)
        return triangle, len(clusters.sums), clusters.pooled

    # There may be nearly as many clusters as rows, so their sums are spread over tasks.
    triangle, count, pooled = parts.regroup(partial(_split_clusters, fit), _merge_clusters).fold(
        scores, lambda a, b: (_add_scores(a[0], b[0]), a[1] + b[1], np.vstack([a[2], b[2]]))
    )
    df = count - 1
    inflation = np.sqrt(count / (df or 1) * (fit.n_rows - 1) / fit.df_residual)
    triangle = _add_scores(inflation * triangle, pooled)
    meat = triangle.T if df else np.full_like(triangle, np.nan)
    return Covariance(fit.root @ meat, meat, df, len(pooled))


def _split_clusters(fit: LeastSquares, part: tuple[Source, Ints], tasks: int) -> list[_Clusters]:
    """Sum one part's scores by cluster, and split the clusters among `tasks` by their ids."""
    ids, clusters = np.unique(part[1], return_inverse=True)
    sums, seen = np.zeros((len(ids), fit.rank)), np.zeros(len(ids), dtype=bool)
    pooled = []
    for chunk in whiten(fit, part[0]):
        present, own = _by_cluster(
            clusters[chunk.rows][chunk.counted], chunk.design, chunk.residuals
        )
        sums[present] += own
        seen[present] = True
        pooled.append(fit.sigma * chunk.design[chunk.leverage == 1])
    shares, alone = (seen & (ids % tasks == k) for k in range(tasks)), np.vstack(pooled)
    return [_Clusters(ids[own], sums[own], alone[k::tasks]) for k, own in enumerate(shares)]


def _merge_clusters(a: _Clusters, b: _Clusters) -> _Clusters:
    ids, sums = np.append(a.ids, b.ids), np.vstack([a.sums, b.sums])
    ids, sums = _by_cluster(ids, sums, np.ones(len(sums)))
    return _Clusters(ids, sums, np.vstack([a.pooled, b.pooled]))


def _by_cluster(clusters: Ints, rows: Floats, factors: Floats) -> tuple[Ints, Floats]:
    """Return the clusters present, and for each the sum of its rows times their factors."""
    present, position = np.unique(clusters, return_inverse=True)
    shape = len(present), len(position)
    return present, sparse.csr_array((factors, (position, np.arange(len(position)))), shape) @ rows


def _add_scores(triangle: Floats, scores: Floats) -> Floats:
    """Return the triangle whose R'R is that of `triangle` plus the cross-product of `scores`."""
    with one_blas_thread():
        return triangularise(np.vstack([triangle, scores]))
