"""Tables from the formats that store their own column types."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api import types

from glassfit.errors import GlassfitError
from glassfit.io.tables.cells import Cell, Cells, Grid
from glassfit.io.tables.column_types import convert_columns
from glassfit.io.tables.read_state import ReadState

_UNNAMED_INDEX = (None, "__null_dask_index__")
_HAS_KIND: dict[str, Callable[..., bool]] = {
    "number": types.is_any_real_numeric_dtype,
    "date": types.is_datetime64_any_dtype,
    "duration": types.is_timedelta64_dtype,
    "boolean": types.is_bool_dtype,
    "text": lambda column: isinstance(column.dtype, pd.CategoricalDtype),
}


def apply_types(table: pd.DataFrame, state: ReadState) -> pd.DataFrame:
    """Make a named index a column, and convert the columns for which another type is asked."""
    named = [name for name in table.index.names if name not in _UNNAMED_INDEX and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    table.columns = names = [str(name).strip() for name in table.columns]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise GlassfitError(f"Two columns are named {twice!r}. Rename one of them.")
    state.options.check_names(names)

    changed = [
        name
        for name in names
        if (kind := state.options.kind_of(name)) and not _HAS_KIND[kind](table[name])
    ]
    rows = np.arange(1, len(table) + 1) + state.rows
    cells = [_as_cells(table[name]) for name in changed]
    grid = Grid(changed, cells, rows, "row", marks={"."}, can_skip=False)
    state.begin_chunk(grid)
    for name, column in convert_columns(grid, state).items():
        table[name] = column
    return table


def _as_cells(column: pd.Series) -> Cells:
    cells: list[Cell] = [
        "" if is_missing else value if isinstance(value, float) else str(value)
        for value, is_missing in zip(column.tolist(), column.isna(), strict=True)
    ]
    return np.array(cells, dtype=object)
