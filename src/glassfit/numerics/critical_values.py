"""Critical values for two-sided intervals."""

import numpy as np
from scipy import special


def critical_t(level: float, df: float = np.inf) -> float:
    """Return the t critical value: the normal one if `df` is infinite, and NaN if `df` is 0."""
    tail = (1 - level) / 2
    if np.isinf(df):
        return -float(special.ndtri(tail))
    return -float(special.stdtrit(df, tail)) if df else np.nan
