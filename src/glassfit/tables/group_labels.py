"""Numbering the groups that a column labels."""

from typing import Any

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Ints
from glassfit.tables.columns import distinct_levels


def group_numbers(labels: "pd.Series[Any]") -> Ints:
    """Number the groups in the order of their labels. A row without one is a group of its own."""
    numbers, levels = distinct_levels(labels)
    return np.where(numbers < 0, len(levels) + np.cumsum(numbers < 0) - 1, numbers)
