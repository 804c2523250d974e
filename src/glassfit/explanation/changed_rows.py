"""Write coded cells back into the user's frame, keeping each column's type where it can."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Bools, Floats
from glassfit.tables.columns import Column, Numeric
from glassfit.tables.schema import Table


def differing(new: Floats, old: Floats) -> Bools:
    """Mark the cells that differ. Two missing values are equal."""
    return (new != old) & ~(np.isnan(new) & np.isnan(old))


def with_cells(table: Table, values: Floats) -> pd.DataFrame:
    """Return a copy of the table's frame that is coded as `values`."""
    frame, changed = table.frame.copy(), differing(values, table.values())
    for j in np.flatnonzero(changed.any(axis=0)):
        column, cells = table.schema.columns[j], values[:, j]
        for series in _versions(column, frame[column.name], cells, changed[:, j]):
            with suppress(ValueError):
                if np.allclose(column.code(series), cells, rtol=1e-15, atol=0, equal_nan=True):
                    break
        frame[column.name] = series
    return frame


def _versions(
    column: Column, old: "pd.Series[Any]", cells: Floats, changed: Bools
) -> "Iterator[pd.Series[Any]]":
    """Yield the new column in its old type, and then in types that hold more values."""
    new = [column.decode(cell) for cell in cells[changed]]
    if isinstance(column, Numeric) and column.unit == "number":
        new = [int(v) if v.is_integer() and abs(v) < 2**53 else v for v in new]
    elif isinstance(column, Numeric) and pd.api.types.infer_dtype(old) == "string":
        new = [time.isoformat().removesuffix("T00:00:00") for time in new]
    elif isinstance(column, Numeric) and pd.api.types.infer_dtype(old) == "date":
        new = [time.date() if time == time.normalize() else time for time in new]
    objects = old.to_numpy(dtype=object, copy=True)
    objects[changed] = pd.Series(new, dtype=object).to_numpy()
    mixed, dtype = pd.Series(objects, old.index, dtype=object), old.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = list(dict.fromkeys([*dtype.categories, *new]))
        dtype = pd.CategoricalDtype(levels, dtype.ordered)
    # A type that cannot hold a value may refuse it, or silently change it. The caller checks.
    with suppress(ValueError, TypeError, OverflowError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mixed = mixed.astype(dtype)
    yield mixed
    yield pd.Series(objects, old.index, dtype=object).infer_objects()
    yield pd.Series([column.decode(cell) for cell in cells], old.index)
