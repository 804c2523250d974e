"""Parquet files, which carry their own types."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.api import types

from glassfit.errors import GlassfitError
from glassfit.io.tables import formats, read_limits
from glassfit.io.tables.cells import Cell, Grid
from glassfit.io.tables.column_types import convert
from glassfit.io.tables.cutting import share_of_piece
from glassfit.io.tables.file_conventions import Settled
from glassfit.io.tables.read_options import Options
from glassfit.tables.partitions.parquet_folder import open_dataset

_NAMELESS = (None, "__null_dask_index__")
_BATCHES_A_PIECE = 16
_BUFFER_BYTES = 1 << 16
_ROWS_MEASURED = 1_000
_IS_KIND: dict[str, Callable[..., bool]] = {
    "number": types.is_any_real_numeric_dtype,
    "date": types.is_datetime64_any_dtype,
    "boolean": types.is_bool_dtype,
    "text": lambda column: isinstance(column.dtype, pd.CategoricalDtype),
}


def read_parquet(
    source: Path | IO[bytes], options: Options, settled: Settled, whole: bool, remarks: list[str]
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Read a file, or a folder of them, in pieces. Tell of each whether it is the last."""
    try:
        import pyarrow
    except ImportError:
        message = "Reading Parquet needs pyarrow: pip install 'glassfit[parquet]'."
        raise GlassfitError(message) from None

    def piece() -> pd.DataFrame:
        stored = pyarrow.concat_tables(waiting, promote_options="permissive")
        waiting.clear()
        return _typed(stored.to_pandas(date_as_object=False), options, settled, remarks)

    waiting: list[Any] = []
    share = 0.0
    try:
        for batch in _batches(source, whole):
            if share >= 1 and not whole and len(batch):
                yield piece(), False
                share = 0.0
            waiting.append(batch)
            share += share_of_piece(len(batch), len(batch) * batch.num_columns, batch.nbytes)
        yield piece(), True
    except (GlassfitError, MemoryError):
        raise
    except pyarrow.ArrowTypeError as error:
        raise GlassfitError(f"The Parquet files differ in their types ({error}).") from None
    except Exception as error:  # pandas raises all sorts for damage to its part of the footer
        raise GlassfitError(f"The Parquet file is damaged ({error}).") from error


def _batches(source: Path | IO[bytes], whole: bool) -> Iterator[Any]:
    """Yield Arrow tables in the order of the rows; at least one."""
    import pyarrow
    import pyarrow.parquet

    files = _files_in(source) if isinstance(source, Path) and source.is_dir() else [(source, {})]
    sizes = [_measure(path) for path, _ in files]
    if (
        whole
        and (total := sum(rows * each for rows, each in sizes))
        > read_limits.MAX_WHOLE_PARQUET_BYTES
    ):
        raise GlassfitError(
            f"The table unpacks to about {total / 2**30:,.0f} GB, and the limit for reading it "
            f"whole is {read_limits.MAX_WHOLE_PARQUET_BYTES >> 30} GB. Use a sample of it; "
            "predict, explain, and a linear model's fit of a folder take any number of rows."
        )
    names = None
    for (path, keys), (count, row_bytes) in zip(files, sizes, strict=True):
        # Without these options Arrow holds a whole row group, which may be the whole file.
        with pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            schema = file.schema_arrow
            names = names or {*schema.names, *keys}
            if odd := names ^ {*schema.names, *keys}:
                raise GlassfitError(
                    f"Only one of {files[0][0]} and {path} has the column {min(odd)!r}. "
                    "The files of a folder must have the same columns."
                )
            size = int(1 / share_of_piece(1, len(schema), row_bytes) / _BATCHES_A_PIECE) + 1
            batches = [file.read()] if whole or not count else file.iter_batches(size)
            # pandas stores an index that counts as its ends alone, which fit no single batch.
            indexes = (schema.pandas_metadata or {}).get("index_columns", [])
            counters = [each for each in indexes if isinstance(each, dict) and each["name"]]
            done = 0
            for batch in batches:
                table = batch if isinstance(batch, pyarrow.Table) else pyarrow.table(batch)
                for each in counters:
                    if each["name"] not in schema.names:
                        values = each["start"] + each["step"] * np.arange(done, done + len(table))
                        table = table.add_column(0, str(each["name"]), [values])
                for name in [name for name in keys if name not in schema.names]:
                    table = table.append_column(name, pyarrow.repeat(keys[name], len(table)))
                done += len(table)
                yield table


def _measure(source: Any) -> tuple[int, int]:
    """Return a file's number of rows, and the bytes that each takes, judging text by the first."""
    import pyarrow.compute
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(source)
    read_limits.check_width(about.num_columns)
    groups = [about.row_group(at) for at in range(about.num_row_groups)]
    rows, row_bytes = sum(group.num_rows for group in groups), 8 * about.num_columns
    texts = [
        column.path
        for column in map(about.schema.column, range(about.num_columns))
        if column.physical_type == "BYTE_ARRAY" and column.path == column.name
    ]
    # A long text that repeats is stored once, and no size in the footer tells of the repeats.
    with pyarrow.parquet.ParquetFile(
        source, metadata=about, read_dictionary=texts, buffer_size=_BUFFER_BYTES, pre_buffer=False
    ) as file:
        first = next(file.iter_batches(_ROWS_MEASURED, columns=texts), None) if texts else None
    for cells in first.columns if first else ():
        if pyarrow.types.is_dictionary(cells.type):
            lengths = pyarrow.compute.binary_length(cells.dictionary).take(cells.indices)
            row_bytes += int(pyarrow.compute.mean(lengths.fill_null(0)).as_py())
    return rows, row_bytes


def _files_in(folder: Path) -> list[tuple[Any, dict[str, Any]]]:
    """Return a folder's files, part 2 before part 10, with the columns that their paths hold."""
    import pyarrow.dataset

    def in_order(path: Path) -> list[Any]:
        return [int(s) if at % 2 else s for at, s in enumerate(re.split("([0-9]+)", str(path)))]

    paths = [
        path
        for path in sorted(folder.rglob("[!._]*"), key=in_order)
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise GlassfitError(f"{str(folder)!r} is a folder without Parquet files.")
    for path in paths:
        with path.open("rb") as file:
            if file.read(4) != formats.PARQUET[:4]:
                raise GlassfitError(
                    f"{str(folder)!r} is a folder, so it must hold only Parquet files, "
                    f"and {path.name} is not one."
                )
    dataset = open_dataset(list(map(str, paths)), str(folder))
    return [
        (part.path, pyarrow.dataset.get_partition_keys(part.partition_expression))
        for part in dataset.get_fragments()
    ]


def _typed(
    table: pd.DataFrame, options: Options, settled: Settled, remarks: list[str]
) -> pd.DataFrame:
    """Return the table, converting only the columns that are asked to have another type."""
    named = [name for name in table.index.names if name not in _NAMELESS and name not in table]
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
    rows = np.arange(1, len(table) + 1) + settled.rows
    grid = Grid(changed, list(columns), rows, "row", marks={"."})
    settled.begin(grid)
    for name, column in convert(grid, options, settled, remarks).items():
        table[name] = column
    return table


def _cells(column: pd.Series) -> np.ndarray:
    cells: list[Cell] = [
        "" if gap else value if isinstance(value, float) else str(value)
        for value, gap in zip(column.tolist(), column.isna(), strict=True)
    ]
    return np.array(cells, dtype=object)
