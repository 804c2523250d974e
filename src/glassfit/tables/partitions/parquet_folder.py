"""A folder of Parquet files as a Dask frame, with the columns that `read_table` would give.

Dask's own reader takes the columns from the first file only, turns numbers in paths such as
year=2024 into categories, and turns decimals into text. Each would silently change the model.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import pandas as pd

from glassfit.errors import GlassfitError

_PARTITION_BYTES = 128_000_000
_NAMELESS_INDEX = r"__index_level_\d+__|__null_dask_index__"


class ParquetFolder:
    """A folder whose file metadata has been read. `like` is an empty frame with its columns."""

    def __init__(self, path: "str | os.PathLike[str]") -> None:
        try:
            import dask.dataframe
            import pyarrow
        except ImportError as error:
            message = "Fitting a Parquet folder needs Dask: pip install 'glassfit[dask]'."
            raise GlassfitError(message) from error
        shown = os.fspath(path)
        if not os.path.exists(path):
            raise GlassfitError(f"There is no Parquet folder {shown!r}.")
        with _reading(shown):
            # The path is absolute because workers have working directories of their own.
            dataset = open_dataset(os.path.abspath(path))
            files = sorted(
                dataset.get_fragments(), key=lambda f: dask.utils.natural_sort_key(f.path)
            )
            if not files:
                raise GlassfitError(f"There are no Parquet files in {shown!r}.")
            for file in files:
                if odd := {*file.physical_schema.names} ^ {*files[0].physical_schema.names}:
                    raise GlassfitError(
                        f"The files of a folder must have the same columns, but {file.path} and "
                        f"{files[0].path} differ in {min(odd)!r}."
                    )
            schemas = [dataset.schema, *(file.physical_schema for file in files)]
            self._schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
            self._chunks = [chunk for file in files for chunk in _chunks(file)]
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        names = sorted(self._schema.names, key=lambda name: name not in index)
        names = [name for name in names if not re.fullmatch(_NAMELESS_INDEX, name)]
        self._stored = {name.strip(): name for name in names}
        if len(self._stored) < len(names):
            raise GlassfitError(f"Two columns in {shown!r} have the same name; rename one.")
        self.like = _as_frame(self._schema.empty_table().select(names))

    def frame(self, columns: Sequence[str]) -> Any:
        """Return a Dask frame that reads only these columns."""
        import dask.dataframe

        read = partial(_read, self._schema, [self._stored[name] for name in columns])
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_map(
                read, self._chunks, meta=self.like[list(columns)], enforce_metadata=False
            )


def open_dataset(source: str | list[str], base: str | None = None) -> Any:
    """Open a folder, or files under `base`. A code in a path, such as zip=01234, stays text."""
    import pyarrow.dataset

    open_as = partial(pyarrow.dataset.dataset, source, partition_base_dir=base)
    dataset = open_as(partitioning="hive")
    coded = {name for path in dataset.files for name in re.findall(r"([^/\\=]+)=0\d", path)}
    keys = dataset.partitioning.schema
    if not coded & set(keys.names):
        return dataset
    fields = [key.with_type(pyarrow.string()) if key.name in coded else key for key in keys]
    return open_as(partitioning=pyarrow.dataset.partitioning(pyarrow.schema(fields), flavor="hive"))


@contextmanager
def _reading(path: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise GlassfitError(f"Cannot read {path!r} as Parquet: {error}") from error


def _chunks(file: Any) -> list[Any]:
    """Split a large file into chunks of whole row groups."""
    starts = accumulate((group.total_byte_size for group in file.row_groups), initial=0)
    runs = groupby(zip(file.row_groups, starts, strict=False), lambda g: g[1] // _PARTITION_BYTES)
    return [(file, [group.id for group, _ in run]) for _, run in runs] or [(file, [])]


def _read(schema: Any, stored: list[str], chunk: tuple[Any, list[int]]) -> pd.DataFrame:
    file, row_groups = chunk
    with _reading(file.path):
        return _as_frame(file.subset(row_group_ids=row_groups).to_table(schema, columns=stored))


def _as_frame(table: Any) -> pd.DataFrame:
    return table.to_pandas(date_as_object=False, ignore_metadata=True).rename(columns=str.strip)
