"""Prediction intervals from the errors that a procedure made on rows left out of its fit."""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t

_MOST_KEPT = 2_000


@dataclass(frozen=True)
class Errors:
    """Absolute out-of-fold errors in ascending order, each with the share of all that it tops.

    `distinct` counts the different rows behind them, and `rms` is their root mean square.
    """

    saved_name = "Errors"

    sizes: Floats
    shares: Floats
    distinct: int
    rms: float

    def reach(self, level: float) -> float:
        """Return the half-width that holds a new row at this level (cross-conformal prediction).

        A level too high for so few rows to show falls back on Student's t.
        """
        if not len(self.sizes):
            return np.nan
        share = np.ceil(level * (self.distinct + 1) - 1e-9) / self.distinct
        if share <= 1:
            return float(self.sizes[np.searchsorted(self.shares, share - 1e-12)])
        return max(float(self.sizes[-1]), critical_t(level, self.distinct - 1) * self.rms)


def summarise_errors(residuals: Floats, distinct: int) -> Errors:
    """Keep a bounded number of quantiles of the residuals' sizes, most finely in the upper tail."""
    sizes, count = np.sort(np.abs(residuals)), len(residuals)
    if count <= _MOST_KEPT:
        ranks = np.arange(1, count + 1)
    else:
        ranks = np.unique(count + 1 - np.geomspace(1, count, _MOST_KEPT).astype(np.int64))
    rms = float(np.sqrt(np.mean(sizes**2))) if count else np.nan
    return Errors(sizes[ranks - 1], ranks / max(1, count), distinct, rms)
