"""The classical and sandwich covariances of a least-squares fit.

With the orthonormal design U = √W A R⁻¹, the error of the solution is R⁻¹U'e. Each estimator
computes a square root M of the covariance of U'e, so R⁻¹M is a square root of the solution's
covariance. Variances are then sums of squares, which are never negative and avoid the cancellation
in a'Σa.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.models.linear.influence import whiten
from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.qr import Source, lengths
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.sandwich import Meat, Scores, ScoreSource

# Each squared residual is divided by this power of 1 − leverage.
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}
_NEARLY_ONE = 1 - 1e-9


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
    negative : (rank, j) or None
        N, if clustering in several ways gave MM' − NN' instead of MM'. The coefficients' tests
        subtract it, as R does. Predictions and contributions use `root` alone, which is cautious.
    """

    root: Floats
    meat: Floats
    df: int
    n_pooled: int = 0
    negative: Floats | None = None

    def std(self, combinations: Floats) -> Floats:
        """Return the standard errors (m,) of linear combinations (m, q) of the solution.

        Pass `fit.centred(X)` for the standard errors of the fitted mean.
        """
        return lengths((combinations @ self.root).T)


def classical_covariance(fit: LeastSquares) -> Covariance:
    """Return σ²(A'WA)⁻¹, or NaN for an exact fit."""
    return Covariance(fit.sigma * fit.root, fit.sigma * np.eye(fit.rank), fit.df_residual)


def sandwich_covariance(fit: LeastSquares, meat: Meat) -> Covariance:
    """Return the covariance with this meat. With G clusters, it has G − 1 degrees of freedom."""
    df = min(meat.clusters) - 1 if meat.clusters else fit.df_residual
    negative = meat.negative if meat.negative.size else None
    return Covariance(fit.root @ meat.root, meat.root, df, meat.n_pooled, negative)


def small_sample_factor(kind: str, rows: float, parameters: int) -> float:
    """Return the factor by which Stata and R's sandwich multiply a least-squares covariance."""
    if kind in ("HC1", "HAC", "cluster"):
        return (rows - (kind == "cluster")) / (rows - parameters)
    return 1.0


def least_squares_scores(
    fit: LeastSquares, source: Source, kind: str, absorbed: Floats | None = None
) -> ScoreSource:
    """Return the rows of U times their residuals. A row of leverage 1 gets σ instead.

    `absorbed` has the leverage that each row gets from fixed effects.
    """
    power = _LEVERAGE_POWER.get(kind, 0)

    def scores() -> Iterator[Scores]:
        for chunk in whiten(fit, source):
            rows, leverage = chunk.rows.start + np.flatnonzero(chunk.counted), chunk.leverage
            if absorbed is not None:
                leverage = np.where(
                    leverage + absorbed[rows] < _NEARLY_ONE, leverage + absorbed[rows], 1
                )
            free = leverage < 1
            residuals = free * chunk.residuals / np.where(free, 1 - leverage, 1) ** (power / 2)
            yield Scores(rows, chunk.design * residuals[:, None], fit.sigma * chunk.design[~free])

    return scores
