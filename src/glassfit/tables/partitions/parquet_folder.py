"""A folder of Parquet files as one table: an Arrow dataset, and a Dask frame made from it.

`read_table` and the partitioned fit both use `open_folder`, so they see the same files and columns.
Dask's own reader is not used, because it would silently change the model: it takes the columns from
the first file only, makes categories of numbers in paths such as year=2024, and makes text of
decimals.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import pandas as pd

from glassfit.errors import GlassfitError
from glassfit.tables.columns import with_categories

_PARTITION_BYTES = 128_000_000
_UNNAMED_INDEX = r"__index_level_\d+__|__null_dask_index__"
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]\d+)?")


def open_folder(folder: "str | os.PathLike[str]") -> Any:
    """Return a folder's files as an Arrow dataset, in natural order: part.2 before part.10.

    Names that start with "." or "_" are ignored. A subfolder such as year=2024 or rate=0.5 gives
    a column of numbers, or of text if it has a code such as zip=01234.
    """
    import pyarrow.dataset

    # The path is absolute because Dask's workers have their own working directories.
    shown, root = os.fspath(folder), os.path.abspath(folder)
    # With a schema, Arrow lists the files without opening any.
    paths = sorted(pyarrow.dataset.dataset(root, pyarrow.schema([])).files, key=_natural_order)
    if not paths:
        raise GlassfitError(f"{shown!r} is a folder with no Parquet files in it.")
    for path in paths:
        with open(path, "rb") as file:
            if file.read(4) != b"PAR1":
                raise GlassfitError(
                    f"Cannot read {shown!r}: a folder must hold only Parquet files, and "
                    f"{os.path.basename(path)} is not one."
                )
    open_as = partial(pyarrow.dataset.dataset, paths, partition_base_dir=root)
    dataset = open_as(partitioning="hive")
    keys = dataset.partitioning.schema
    codes = {name for path in paths for name in re.findall(r"([^/\\=]+)=0\d", path)}
    types = dict.fromkeys(_fractional_keys(dataset), pyarrow.float64())
    types |= dict.fromkeys(codes & set(keys.names), pyarrow.string())
    if types:
        keys = pyarrow.schema(key.with_type(types.get(key.name, key.type)) for key in keys)
        dataset = open_as(partitioning=pyarrow.dataset.partitioning(keys, flavor="hive"))
    first, *others = map(_column_names, dataset.get_fragments())
    for path, names in zip(paths[1:], others, strict=True):
        if odd := names ^ first:
            raise GlassfitError(
                f"The files of a folder must have the same columns, but {paths[0]} and {path} "
                f"differ in {min(odd)!r}: only one of them has the column {min(odd)!r}."
            )
    return dataset


def _fractional_keys(dataset: Any) -> Iterator[str]:
    """Yield the columns in the paths that hold fractions, which Arrow takes for text."""
    import pyarrow.dataset

    files = list(dataset.get_fragments())
    keys = [pyarrow.dataset.get_partition_keys(file.partition_expression) for file in files]
    for name in keys[0].keys() - set(files[0].physical_schema.names):
        texts = {str(each[name]) for each in keys if each.get(name) is not None}
        has_fraction = not all(text.lstrip("-").isdigit() for text in texts)
        # 1.1 next to 1.10 is a version, and not a number.
        numbers = {float(text) for text in texts if _NUMBER.fullmatch(text)}
        if has_fraction and len(numbers) == len(texts):
            yield name


def restore_types(frame: pd.DataFrame, table: Any, kept: Collection[str] = ()) -> pd.DataFrame:
    """Correct the frame that was made from an Arrow `table`, except for the `kept` columns.

    Decimals become floats, and a pandas category of numbers, which Parquet stores as plain
    numbers, becomes a category again.
    """
    import pyarrow

    for field in table.schema:
        if pyarrow.types.is_decimal(field.type) and field.name in frame and field.name not in kept:
            # The direct cast can be wrong in the last digit.
            values = table[field.name].cast(pyarrow.string()).cast(pyarrow.float64()).to_numpy()
            if field.type.scale or not (abs(values) >= 2**53).any():  # long identifiers stay exact
                frame[field.name] = values.copy()
    categories = [
        column["name"]
        for column in (table.schema.pandas_metadata or {}).get("columns", [])
        if column["pandas_type"] == "categorical" and column["name"] in frame
    ]
    return with_categories(frame, categories)


class ParquetFolder:
    """A folder of which only the metadata have been read. `like` has its columns and no rows."""

    def __init__(self, path: "str | os.PathLike[str]") -> None:
        try:
            import dask.dataframe  # noqa: F401
            import pyarrow
        except ImportError as error:
            message = "Fitting a Parquet folder needs Dask: pip install 'glassfit[dask]'."
            raise GlassfitError(message) from error
        shown, path = os.fspath(path), os.path.expanduser(path)
        if not os.path.exists(path):
            raise GlassfitError(f"There is no Parquet folder {shown!r}.")
        with _reading(shown):
            dataset = open_folder(path)
            files = list(dataset.get_fragments())
            schemas = [dataset.schema, *(file.physical_schema for file in files)]
            self._schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
            self._partitions = [partition for file in files for partition in _partitions(file)]
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        names = sorted(self._schema.names, key=lambda name: name not in index)
        names = [name for name in names if not re.fullmatch(_UNNAMED_INDEX, name)]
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
                read, self._partitions, meta=self.like[list(columns)], enforce_metadata=False
            )


def _natural_order(path: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", path))]


def _column_names(file: Any) -> set[str]:
    """Return the names of the columns in a file and in its path."""
    import pyarrow.dataset

    in_path = pyarrow.dataset.get_partition_keys(file.partition_expression)
    return {*file.physical_schema.names, *in_path}


@contextmanager
def _reading(path: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise GlassfitError(f"Cannot read {path!r} as Parquet: {error}") from error


def _partitions(file: Any) -> list[Any]:
    """Split a large file between its row groups."""
    starts = accumulate((group.total_byte_size for group in file.row_groups), initial=0)
    runs = groupby(zip(file.row_groups, starts, strict=False), lambda g: g[1] // _PARTITION_BYTES)
    return [(file, [group.id for group, _ in run]) for _, run in runs] or [(file, [])]


def _read(schema: Any, stored: list[str], partition: tuple[Any, list[int]]) -> pd.DataFrame:
    file, row_groups = partition
    with _reading(file.path):
        table = file.subset(row_group_ids=row_groups).to_table(schema, columns=stored)
        return _as_frame(table.replace_schema_metadata(schema.metadata))


def _as_frame(table: Any) -> pd.DataFrame:
    frame = table.to_pandas(date_as_object=False, ignore_metadata=True)
    return restore_types(frame, table).rename(columns=str.strip)
