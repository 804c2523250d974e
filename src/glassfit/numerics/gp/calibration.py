"""How much wider than the model's own its error bars must be, to hold on new rows."""

import numpy as np
from scipy import special

from glassfit.numerics.arrays import Floats

_LEVEL = 0.95


def widening(residuals: Floats, variances: Floats, determined: float) -> float:
    """Return the factor for standard deviations, from leave-one-out residuals and their variances.

    The posterior takes the hyperparameters as known and the noise as normal. If more than 5% of
    the rows fall outside their leave-one-out 95% intervals, the first factor takes them in. Those
    rows still chose the p `determined` hyperparameters, which flatters their squared errors by
    (n − p) / (n + p), as in Akaike's final prediction error; the second factor undoes that.
    """
    rows = len(residuals)
    rank = min(1.0, _LEVEL * (rows + 1) / rows)
    tail = np.quantile(np.abs(residuals) / np.sqrt(variances), rank) / special.ndtri(
        (1 + _LEVEL) / 2
    )
    fitted = min(determined, rows - 1)
    return float(max(1.0, tail) * np.sqrt((rows + fitted) / (rows - fitted)))
