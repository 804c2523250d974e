"""Expand coded cells into terms: a number with its gap flag, a category into indicators."""

import numpy as np

from glassfit.core.columns import UNSEEN, Categorical
from glassfit.numerics.arrays import Floats


def indicators(column: Categorical, cells: Floats) -> Floats:
    """Return rows × levels of zeros and ones. An unseen level gets the training rows' shares."""
    result = (cells[:, None] == np.arange(len(column.levels))).astype(float)
    result[cells == UNSEEN] = column.shares
    return result
