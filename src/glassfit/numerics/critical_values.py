"""How far a two-sided interval reaches, in standard errors."""

import numpy as np
from scipy import special


def critical_t(level: float, df: float = np.inf) -> float:
    """Return Student's multiplier for this level: the normal's if df is infinite, NaN if 0."""
    tail = (1 - level) / 2
    if np.isinf(df):
        return -float(special.ndtri(tail))
    return -float(special.stdtrit(df, tail)) if df else np.nan
