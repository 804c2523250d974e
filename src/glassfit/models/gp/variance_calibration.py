"""How much wider than the model's own its error bars must be, to hold on new rows.

The posterior takes the hyperparameters as known, and the noise as normal and alike for high and
low predictions. The leave-one-out residuals show how far that is so.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.critical_values import critical_t

_LEVEL = 0.95
# The prior deviation of `tilt`, which keeps a small table from tilting by chance.
_TILT_SD = 0.25


@dataclass(frozen=True)
class Calibration:
    """Factors for standard deviations; the defaults change nothing.

    `overall` is for means, weights and contributions. A new row's is `level` × exp(`tilt` × m),
    where m is its prediction, held between `low` and `high`.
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
    """Return by how much leave-one-out squared errors are flattered, as a factor.

    The rows left out still chose the p hyperparameters that the data `determined`. The factor is
    (n + p) / (n − p), as in Akaike's final prediction error.
    """
    fitted = min(determined, rows - 1)
    return (rows + fitted) / (rows - fitted)


def within_reach(y: Floats, residuals: Floats) -> Bools:
    """Mark the rows whose leave-one-out predictions a real refit could have made.

    The closed form follows a column's line all the way to a wild value, where a fit without that
    row would have levelled off.
    """
    return np.abs(y - residuals - (y.max() + y.min()) / 2) <= 1.5 * np.ptp(y) + np.abs(y).min()


def calibrate(y: Floats, residuals: Floats, variances: Floats, determined: float) -> Calibration:
    """Learn the factors from a standardised target and its leave-one-out residuals.

    Error bars are never narrowed overall. They are widened until no more than 5% of the rows fall
    outside their leave-one-out 95% intervals, and then once more for `optimism`.
    """
    sound = within_reach(y, residuals)
    y, residuals = y[sound], residuals[sound]
    sizes = np.abs(residuals) / np.sqrt(variances[sound])
    if not sizes.any():
        return Calibration()
    low, high = np.quantile(y - residuals, [0.01, 0.99]).tolist()
    held = np.clip(y - residuals, low, high)
    tilt = _tilt(sizes, held - held.mean())
    shape = np.exp(tilt * held)
    norm = 1 / np.sqrt(np.mean(shape**2))
    unflattered = np.sqrt(optimism(len(y), determined))
    level = norm * _tail(sizes / (norm * shape)) * unflattered
    return Calibration(float(_tail(sizes) * unflattered), float(level), tilt, low, high)


def _tilt(sizes: Floats, centred: Floats) -> float:
    """Fit log E|size| as a line by Laplace's likelihood, which a few wild rows do not sway."""

    def slope(tilt: float) -> float:
        share = sizes * np.exp(-tilt * centred)
        return tilt / _TILT_SD**2 - len(sizes) * float(np.sum(share * centred) / share.sum())

    return optimize.brentq(slope, -2, 2) if slope(-2) < 0 < slope(2) else 0.0


def _tail(sizes: Floats) -> float:
    rank = min(1.0, _LEVEL * (len(sizes) + 1) / len(sizes))
    return max(1.0, float(np.quantile(sizes, rank) / critical_t(_LEVEL)))
