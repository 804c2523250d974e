"""Cross-conformal prediction intervals, from a fitting procedure's errors on held-out rows."""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t

_MOST_KEPT = 2_000


@dataclass(frozen=True)
class Errors:
    """The empirical distribution of the absolute held-out errors.

    `sizes` holds errors in ascending order, and `shares` the cumulative share of errors up to each.
    `distinct` is the number of distinct rows, and `rms` is the root mean square error.
    """

    saved_name = "Errors"

    sizes: Floats
    shares: Floats
    distinct: int
    rms: float

    def reach(self, level: float) -> float:
        """Return the half-width of the prediction interval at this level.

        If there are too few rows to estimate so high a quantile, use the t distribution instead.
        """
        if not len(self.sizes):
            return np.nan
        share = np.ceil(level * (self.distinct + 1) - 1e-9) / self.distinct
        if share <= 1:
            return float(self.sizes[np.searchsorted(self.shares, share - 1e-12)])
        return max(float(self.sizes[-1]), critical_t(level, self.distinct - 1) * self.rms)


def summarise_errors(residuals: Floats, distinct: int) -> Errors:
    """Keep a limited number of quantiles of the absolute residuals, most of them in the tail."""
    sizes, count = np.sort(np.abs(residuals)), len(residuals)
    if count <= _MOST_KEPT:
        ranks = np.arange(1, count + 1)
    else:
        ranks = np.unique(count + 1 - np.geomspace(1, count, _MOST_KEPT).astype(np.int64))
    rms = float(np.sqrt(np.mean(sizes**2))) if count else np.nan
    return Errors(sizes[ranks - 1], ranks / max(1, count), distinct, rms)
