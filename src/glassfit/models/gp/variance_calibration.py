"""Widen the model's error bars so that they have the stated coverage on new rows.

The posterior treats the hyperparameters as known, and the noise as normal with the same variance
for high and low predictions. The leave-one-out residuals show how well that holds.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.critical_values import critical_t

_LEVEL = 0.95
# The prior standard deviation of `tilt`, which keeps it from fitting noise in a small table.
_TILT_SD = 0.25


@dataclass(frozen=True)
class Calibration:
    """Factors that multiply standard deviations. The defaults change nothing.

    `overall` applies to means, weights and contributions. The factor for a new row's target is
    `level` × exp(`tilt` × m), where m is its prediction, clipped to between `low` and `high`.
    """

    saved_name = "Calibration"

    overall: float = 1.0
    level: float = 1.0
    tilt: float = 0.0
    low: float = 0.0
    high: float = 0.0

    def for_new_rows(self, predictions: Floats) -> Floats:
        """Return the factor for each of these predictions."""
        return self.level * np.exp(self.tilt * np.clip(predictions, self.low, self.high))


def optimism(rows: int, determined: float) -> float:
    """Return the factor by which leave-one-out squared errors are too small.

    The held-out rows still helped to estimate the hyperparameters, whose effective number is p. The
    factor is (n + p) / (n − p), as in Akaike's final prediction error.
    """
    fitted = min(determined, rows - 1)
    return (rows + fitted) / (rows - fitted)


def plausible_rows(y: Floats, residuals: Floats) -> Bools:
    """Mark the rows whose leave-one-out predictions a real refit could have made.

    The closed form extrapolates a linear term all the way to an outlier, whereas a model fitted
    without that row would have levelled off.
    """
    return np.abs(y - residuals - (y.max() + y.min()) / 2) <= 1.5 * np.ptp(y) + np.abs(y).min()


def calibrate(y: Floats, residuals: Floats, variances: Floats, determined: float) -> Calibration:
    """Learn the factors from a standardised target and its leave-one-out residuals.

    Error bars are never narrowed overall. They are widened until no more than 5% of the rows fall
    outside their leave-one-out 95% intervals, and then once more for `optimism`.
    """
    kept = plausible_rows(y, residuals)
    y, residuals = y[kept], residuals[kept]
    sizes = np.abs(residuals) / np.sqrt(variances[kept])
    if not sizes.any():
        return Calibration()
    low, high = np.quantile(y - residuals, [0.01, 0.99]).tolist()
    held = np.clip(y - residuals, low, high)
    tilt = _tilt(sizes, held - held.mean())
    shape = np.exp(tilt * held)
    norm = 1 / np.sqrt(np.mean(shape**2))
    correction = np.sqrt(optimism(len(y), determined))
    level = norm * _tail(sizes / (norm * shape)) * correction
    return Calibration(float(_tail(sizes) * correction), float(level), tilt, low, high)


def _tilt(sizes: Floats, centred: Floats) -> float:
    """Fit log E|residual| as linear in the prediction. The Laplace likelihood resists outliers."""

    def slope(tilt: float) -> float:
        share = sizes * np.exp(-tilt * centred)
        return tilt / _TILT_SD**2 - len(sizes) * float(np.sum(share * centred) / share.sum())

    return optimize.brentq(slope, -2, 2) if slope(-2) < 0 < slope(2) else 0.0


def _tail(sizes: Floats) -> float:
    rank = min(1.0, _LEVEL * (len(sizes) + 1) / len(sizes))
    return max(1.0, float(np.quantile(sizes, rank) / critical_t(_LEVEL)))
