"""Parquet files, which store their own column types."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.io.tables import read_limits
from glassfit.io.tables.chunking import fraction_of_chunk, join_into_chunks
from glassfit.io.tables.read_state import ReadState
from glassfit.io.tables.stored_types import apply_types

_BATCHES_PER_CHUNK = 16
# Without these options Arrow holds a whole row group in memory, which may be the whole file.
_STREAMING = {"buffer_size": 1 << 16, "pre_buffer": False}
_SAMPLE_ROWS = 1_000


def read_parquet(
    source: Path | IO[bytes], state: ReadState, whole: bool
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Read a file or a folder of files in chunks, and yield each with whether it is the last."""
    state.options.refuse_rows("Parquet")
    try:
        import pyarrow
    except ImportError:
        message = "Reading Parquet needs pyarrow: pip install 'glassfit[parquet]'."
        raise GlassfitError(message) from None
    # This imports scikit-learn, which would delay the reading of every other format.
    from glassfit.tables.partitions.parquet_folder import restore_types

    def fraction(batch: Any) -> float:
        cells = len(batch) * batch.num_columns
        return 0 if whole else fraction_of_chunk(len(batch), cells, batch.nbytes)

    join = partial(pyarrow.concat_tables, promote_options="permissive")
    try:
        for chunk, is_last in join_into_chunks(_read_batches(source, whole), fraction, join):
            texts = [name for name in chunk.column_names if state.options.kind_of(name) == "text"]
            chunk = restore_types(chunk.to_pandas(date_as_object=False), chunk, texts)
            chunk = apply_types(chunk, state)
            yield chunk, is_last
            del chunk  # frees this chunk before the next is read
    except (GlassfitError, MemoryError):
        raise
    except pyarrow.ArrowTypeError as error:
        raise GlassfitError(f"The Parquet files differ in their types ({error}).") from None
    except Exception as error:  # pandas raises many kinds of error if its metadata are damaged
        raise GlassfitError(f"The Parquet file is damaged ({error}).") from error


def _read_batches(source: Path | IO[bytes], whole: bool) -> Iterator[Any]:
    """Yield at least one Arrow table, in the order of the rows."""
    import pyarrow.dataset
    import pyarrow.parquet

    from glassfit.tables.partitions.parquet_folder import open_folder

    # Each file, with the values of the columns in its path, such as year=2024.
    files: list[tuple[Any, dict[str, Any]]] = [(source, {})]
    if isinstance(source, Path) and source.is_dir():
        files = [
            (file.path, pyarrow.dataset.get_partition_keys(file.partition_expression))
            for file in open_folder(source).get_fragments()
        ]
    sizes = [_measure(path) for path, _ in files]
    total = sum(rows * row_bytes for rows, row_bytes in sizes)
    if whole and total > read_limits.MAX_WHOLE_PARQUET_BYTES:
        raise GlassfitError(
            f"The table unpacks to about {total / 2**30:,.0f} GB, and the limit for reading it "
            f"whole is {read_limits.MAX_WHOLE_PARQUET_BYTES >> 30} GB. Use a sample of it. There "
            "is no limit for predict, for explain, or for fitting a linear model to a folder."
        )
    for (path, keys), (rows, row_bytes) in zip(files, sizes, strict=True):
        with pyarrow.parquet.ParquetFile(path, **_STREAMING) as file:
            schema, start = file.schema_arrow, 0
            size = int(1 / fraction_of_chunk(1, len(schema), row_bytes) / _BATCHES_PER_CHUNK) + 1
            for batch in [file.read()] if whole or not rows else file.iter_batches(size):
                table = batch if isinstance(batch, pyarrow.Table) else pyarrow.table(batch)
                for name in [name for name in keys if name not in schema.names]:
                    table = table.append_column(name, pyarrow.repeat(keys[name], len(table)))
                yield _with_range_index(table, schema, start)
                start += len(table)


def _with_range_index(table: Any, schema: Any, start: int) -> Any:
    """Add a named `RangeIndex` as a column. pandas stores only its ends, which fit no batch."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] and index["name"] not in schema.names:
            values = index["start"] + index["step"] * np.arange(start, start + len(table))
            table = table.add_column(0, str(index["name"]), [values])
    return table


def _measure(source: Any) -> tuple[int, int]:
    """Return a file's number of rows and its bytes per row. Text is measured in the first rows."""
    import pyarrow.compute
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(source)
    read_limits.check_width(metadata.num_columns)
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    rows, row_bytes = sum(group.num_rows for group in groups), 8 * metadata.num_columns
    texts = [
        column.path
        for column in map(metadata.schema.column, range(metadata.num_columns))
        if column.physical_type == "BYTE_ARRAY" and column.path == column.name
    ]
    # A long text that repeats is stored only once, so the sizes in the metadata are too small.
    with pyarrow.parquet.ParquetFile(
        source, metadata=metadata, read_dictionary=texts, **_STREAMING
    ) as file:
        first = next(file.iter_batches(_SAMPLE_ROWS, columns=texts), None) if texts else None
    for cells in first.columns if first else ():
        if pyarrow.types.is_dictionary(cells.type):
            lengths = pyarrow.compute.binary_length(cells.dictionary).take(cells.indices)
            row_bytes += int(pyarrow.compute.mean(lengths.fill_null(0)).as_py())
    return rows, row_bytes
