"""Parquet files, which carry their own types."""

import io
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api import types

from glassfit.core.errors import GlassfitError
from glassfit.io.tables.cells import Cell, Grid
from glassfit.io.tables.columns import convert
from glassfit.io.tables.options import Options

_IS_KIND: dict[str, Callable[..., bool]] = {
    "number": types.is_any_real_numeric_dtype,
    "date": types.is_datetime64_any_dtype,
    "boolean": types.is_bool_dtype,
    "text": lambda column: isinstance(column.dtype, pd.CategoricalDtype),
}


def read_parquet(data: bytes, options: Options, remarks: list[str]) -> pd.DataFrame:
    """Return the table, converting only the columns that are asked to have another type."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        message = "Reading Parquet needs pyarrow: pip install 'glassfit[parquet]'."
        raise GlassfitError(message) from None
    try:
        stored = pyarrow.parquet.ParquetFile(io.BytesIO(data)).read()
        table = stored.to_pandas(date_as_object=False)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise GlassfitError(f"The Parquet file is damaged ({error}).") from None
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    table.columns = names = [str(name).strip() for name in table.columns]
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise GlassfitError(f"Two columns are named {twice!r}. Rename one of them.")
    options.check_names(names)

    changed = [
        name
        for name in names
        if (kind := options.kind_of(name)) and not _IS_KIND[kind](table[name])
    ]
    columns = [_cells(table[name]) for name in changed]
    grid = Grid(changed, list(columns), np.arange(1, len(table) + 1), "row", marks={"."})
    for name, column in convert(grid, options, remarks).items():
        table[name] = column
    return table


def _cells(column: pd.Series) -> np.ndarray:
    cells: list[Cell] = [
        "" if gap else value if isinstance(value, float) else str(value)
        for value, gap in zip(column.tolist(), column.isna(), strict=True)
    ]
    return np.array(cells, dtype=object)
