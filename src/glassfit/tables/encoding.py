"""Indicator (dummy) coding of a category. Design matrices are built in `formulas/design.py`."""

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import UNSEEN, Categorical


def indicators(column: Categorical, cells: Floats) -> Floats:
    """Return a matrix of zeros and ones, with a row for each cell and a column for each level.

    The row of an unseen level holds the proportions of the levels in the training rows.
    """
    result = (cells[:, None] == np.arange(len(column.levels))).astype(float)
    result[cells == UNSEEN] = column.shares
    return result
