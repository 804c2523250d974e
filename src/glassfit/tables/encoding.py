"""Indicator (dummy) coding of a category. Design matrices are built in `formulas/design.py`."""

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import UNSEEN, Categorical


def indicators(column: Categorical, cells: Floats) -> Floats:
    """Return rows × levels of zeros and ones. An unseen level gets the training rows' shares."""
    result = (cells[:, None] == np.arange(len(column.levels))).astype(float)
    result[cells == UNSEEN] = column.shares
    return result
