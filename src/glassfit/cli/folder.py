"""Fit a folder of Parquet files without reading it into memory."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glassfit.cli.console import remark
from glassfit.cli.problem import (
    find_column,
    infer_task,
    kinds_of_column,
    possible_tasks,
    unused_columns,
)
from glassfit.errors import GlassfitError, counted, listing
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.tables.target import Task


def fits_partitions(name: str) -> bool:
    """Whether the model of that name can be fitted a partition at a time."""
    return registry.by_name(name, registry.tasks_of(name)[0])._fits_partitions


def open_folder(
    folder: str,
    model: str,
    target: str,
    task: "Task | None",
    columns: Sequence[str],
    drop: Sequence[str],
    **reading: Any,
) -> "tuple[Any, str, Task]":
    """Return a Dask frame of the rows that have a target, the target's name, and the task."""
    from glassfit.tables.partitions.parquet_folder import ParquetFolder

    if given := [name for name, value in reading.items() if value not in (None, {})]:
        flag = "--type" if given[0] == "types" else f"--{given[0].replace('_', '-')}"
        raise GlassfitError(
            f"{flag} does not apply to a Parquet folder, whose columns keep their stored types. To "
            'take numbers as a category, use --set formula=". - x + C(x)".'
        )
    files = ParquetFolder(folder)
    like = files.like
    target = find_column(target, like)
    unused = unused_columns(like, target, columns, drop)
    task = task or infer_task(like[target], possible_tasks([model]))
    registry.by_name(model, task)
    counts = files.frame([target])[target].map_partitions(_count, meta=_count(like[target]))
    rows, gaps, fractions = map(int, counts.compute().sum())
    if gaps == rows:
        raise GlassfitError(f"The target {target!r} is missing in every row.")

    table = files.frame([name for name in like.columns if name not in unused])
    size = f"{counted(rows, 'row')} and {counted(like.shape[1], 'column')}"
    remark(f"Found {size} in {counted(table.npartitions, 'partition')}.")
    if unused:
        remark(f"Left out as asked: {listing(unused)}.")
    if gaps:
        remark(f"Left out {counted(gaps, 'row')} where {target!r} is missing.")
        table = table.dropna(subset=[target])
        if like[target].dtype.kind in "iuf" and not fractions:
            table = table.astype({target: "int64"})  # only the gaps made the class 1 into 1.0
    for text in kinds_of_column(like.drop(columns=[*unused, target])):
        remark(text)
    remark("A folder is not searched for columns that give the target away.")
    return table, target, task


def _count(y: "pd.Series[Any]") -> "pd.DataFrame":
    """Count the rows, the gaps, and the values that are not whole numbers."""
    import pandas as pd

    known = y.dropna()
    inexact = ((known % 1 != 0) | (known.abs() >= 2**53)).sum() if y.dtype.kind == "f" else 0
    return pd.DataFrame([[len(y), len(y) - len(known), inexact]])
