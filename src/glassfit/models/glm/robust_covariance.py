"""The sandwich covariance that a fitted GLM keeps, and the standard errors and test from it."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.sandwich import sandwich_std

# A robust standard error this much smaller than the classical one is zero, apart from the error
# that the iterations leave.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class RobustCovariance:
    """The covariance bread (meat meat' − negative negative') bread'.

    `bread` is the classical `Predictor.root`. `clusters` has the number of clusters in each cluster
    column, and `df` is the degrees of freedom of the tests.
    """

    saved_name = "GLMRobustCovariance"

    kind: str
    clusters: tuple[int, ...]
    lags: int
    df: float
    bread: Floats
    meat: Floats
    negative: Floats

    def __post_init__(self) -> None:
        if not self.bread.shape[2:] == self.meat.shape[:1] == self.negative.shape[:1]:
            raise ValueError("the parts of the robust covariance do not match")

    def std(self, contrast: Floats, combinations: Floats) -> Floats:
        """Return the standard errors of combinations (m, q) of a contrast's coefficients.

        One that the rows cannot estimate, for lack of clusters or of variation, is NaN.
        """
        bread = combinations @ np.tensordot(contrast, self.bread, 1)
        std = sandwich_std(bread @ self.meat, bread @ self.negative)
        return np.where(std > _NEGLIGIBLE * lengths(bread.T), std, np.nan)

    def chi_squared(self, estimates: Floats, bread: Floats) -> float:
        """Return the Wald statistic of some estimates (m,), given their rows of the bread.

        It is NaN if their covariance is singular, as it is with too few clusters.
        """
        if not len(estimates) or not np.isfinite(self.meat).all():
            return np.nan
        axes, triangle = np.linalg.qr(bread.T)
        meat, negative = axes.T @ self.meat, axes.T @ self.negative
        variances, directions = np.linalg.eigh(meat @ meat.T - negative @ negative.T)
        if variances[0] <= _NEGLIGIBLE**2 * max(variances[-1], 1):
            return np.nan
        effects = linalg.solve_triangular(triangle, estimates, trans="T") @ directions
        return float(np.sum(effects**2 / variances))
