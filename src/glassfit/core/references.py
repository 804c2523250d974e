"""One row or a table of rows, as users give them for a comparison."""

from typing import Any

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical
from glassfit.tables.schema import Schema


def as_rows(rows: Any) -> Any:
    """Return a table as it is, and a Series, a dictionary or a flat list as a table of one row."""
    if isinstance(rows, pd.Series | dict):
        return pd.DataFrame([dict(rows)])
    dimensions = len(rows.shape) if hasattr(rows, "shape") else np.ndim(rows)
    return [list(rows)] if dimensions == 1 else rows


def average_row(schema: Schema, rows: Floats) -> Floats:
    """Return the mean of each number in some coded rows, and each category's commonest level."""
    if len(rows) == 1:
        return rows[0]
    columns = zip(schema.columns, (pd.Series(cells, dtype=float) for cells in rows.T), strict=True)
    return np.array([s.mode()[0] if isinstance(c, Categorical) else s.mean() for c, s in columns])
