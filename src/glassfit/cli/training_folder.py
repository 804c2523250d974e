"""Preparing a folder of Parquet files for a fit, without reading all of it into memory."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glassfit.cli.console import remark
from glassfit.cli.inputs import find_column, missing_target_remarks
from glassfit.cli.response_flags import ResponseFlags
from glassfit.cli.training_data import (
    column_type_remarks,
    infer_task,
    supported_tasks,
    unused_columns,
)
from glassfit.errors import GlassfitError, counted, listing
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.tables.target import Task


def fits_partitions(name: str) -> bool:
    """Return whether the model with this name can be fitted one partition at a time."""
    from glassfit.core.fitted_model import ModelClass

    return ModelClass.of(registry.by_name(name, registry.tasks_of(name)[0])).fits_partitions


def open_folder(
    folder: str,
    model: str,
    response: ResponseFlags,
    target: str,
    task: "Task | None",
    columns: Sequence[str],
    drop: Sequence[str],
    **reading: Any,
) -> "tuple[Any, str, Task, ResponseFlags]":
    """Return a Dask frame of the rows with a target, the target's name, the task and the flags."""
    from glassfit.tables.partitions.parquet_folder import ParquetFolder

    if given := [name for name, value in reading.items() if value not in (None, {})]:
        flag = "--type" if given[0] == "types" else f"--{given[0].replace('_', '-')}"
        raise GlassfitError(
            f"{flag} does not apply to a Parquet folder, whose columns keep their stored types. To "
            'treat a numeric column x as a category, use --set formula=". - x + C(x)".'
        )
    files = ParquetFolder(folder)
    like = files.like
    target = find_column(target, like)
    response = response.matched(like, target)
    unused = unused_columns(like, target, columns, drop, response)
    task = task or infer_task(like[target], response.supported(supported_tasks([model])))
    response.estimator(model, task)  # refuse the wrong kind of model before reading any rows
    counts = files.frame([target])[target].map_partitions(_count, meta=_count(like[target]))
    rows, missing, fractional = map(int, counts.compute().sum())
    target_remarks = missing_target_remarks(target, missing, rows)

    table = files.frame([name for name in like.columns if name not in unused])
    size = f"{counted(rows, 'row')} and {counted(like.shape[1], 'column')}"
    remark(f"Found {size} in {counted(table.npartitions, 'partition')}.")
    if unused:
        remark(f"Left out as requested: {listing(unused)}.")
    remark(*target_remarks, *column_type_remarks(like.drop(columns=[*unused, target])))
    remark("A folder is not checked for columns that give the target away (target leakage).")
    if missing:
        table = table.dropna(subset=[target])
        if like[target].dtype.kind in "iuf" and not fractional:
            # It was only the missing values that turned the class 1 into 1.0.
            table = table.astype({target: "int64"})
    return table, target, task, response


def _count(y: "pd.Series[Any]") -> "pd.DataFrame":
    """Count the rows, the missing values, and the values that are not exact whole numbers."""
    import pandas as pd

    known = y.dropna()
    fractional = ((known % 1 != 0) | (known.abs() >= 2**53)).sum() if y.dtype.kind == "f" else 0
    return pd.DataFrame([[len(y), len(y) - len(known), fractional]])
