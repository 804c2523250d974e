"""Reading a command's inputs: a saved model and a table."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark
from glassfit.cli.flags import DEVICE
from glassfit.cli.read_ahead import standard_input
from glassfit.errors import GlassfitError, counted, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.fitted_model import FittedModel
    from glassfit.io.reading import Chunk

STANDARD_STREAM = "-"


def load_model(path: str) -> "FittedModel":
    """Open a saved model, on the device that --device names."""
    from glassfit.core.fitted_model import FittedModel
    from glassfit.io.saving import load

    model = FittedModel(load(path, click.get_current_context().meta.get(DEVICE)))
    if model.scale_note:
        remark(model.scale_note)
    return model


def load_model_and_rows(
    path: str, data: str, target: str | None, **reading: Any
) -> "tuple[FittedModel, pd.DataFrame, pd.Series[Any]]":
    """Open a saved model, and read the rows of `data` that have a target, as X and y."""
    model = load_model(path)
    counts = getattr(model.target, "counts", None)  # the other count of a cbind stays in X
    target = target or (counts.names[0] if counts else model.target.name)
    ((table, remarks, _),) = read_chunks(data, reading, model, target, whole=True)
    remark(*remarks)
    X, y, remarks = split_target(table, find_column(target, table))
    remark(*remarks)
    return model, X, y


def read_chunks(
    path: str,
    reading: dict[str, Any],
    model: "FittedModel | None" = None,
    target: str | None = None,
    whole: bool = False,
    unreadable: dict[str, GlassfitError] | None = None,
) -> "Iterator[Chunk]":
    """Read a table one chunk at a time or, with `whole`, as a single chunk.

    With a `model`, each column is read as the type that it had in training. The caller prints the
    remarks that come with each chunk. Without a model, `unreadable` collects the errors of single
    columns, so that the caller can raise only those of the columns that it uses.
    """
    from glassfit.io.reading import read_table_chunks
    from glassfit.io.tables.read_options import Options

    source = standard_input() if path == STANDARD_STREAM else path
    if model is None:
        needed: set[str] | None = None if unreadable is None else set()
        yield from read_table_chunks(source, Options(**reading), needed, whole, unreadable)
        return
    options = Options(**reading, **_training_types(model, target))
    # A file's column names are text, even where the training frame's were numbers.
    names = {str(name): name for name in model.schema.names}
    needed = {*map(str, model.schema.used), *filter(None, [target])}
    for chunk in read_table_chunks(source, options, needed, whole):
        yield chunk._replace(table=chunk.table.rename(columns=names))


def _training_types(model: "FittedModel", target: str | None) -> dict[str, Any]:
    """Return the reader's `hints` and `levels`, which make it read columns as in training."""
    from glassfit.tables.columns import Categorical
    from glassfit.tables.target import Classes

    hints, levels = {}, {}
    categories: dict[str, tuple[Any, ...]] = {}
    if target and isinstance(model.target, Classes):
        categories[target] = model.target.labels
    for column in model.schema.columns:
        if isinstance(column, Categorical):
            categories[str(column.name)] = column.levels
        else:
            hints[str(column.name)] = column.unit.removeprefix("zoned ")
    for name, values in categories.items():
        if texts := [value for value in values if isinstance(value, str)]:
            hints[name], levels[name] = "text", texts
        elif all(isinstance(value, bool | None) for value in values):
            hints[name] = "boolean"
    return {"hints": hints, "levels": levels}


def find_column(name: str, table: "pd.DataFrame") -> str:
    """Return the column with this name, ignoring differences in white space."""
    if name in table.columns:
        return name
    for column in table.columns:
        if str(column).split() == name.split():
            return column
    raise GlassfitError(f"The table has no column {name!r}. {did_you_mean(name, table.columns)}")


def find_listed(given: Sequence[str], table: "pd.DataFrame") -> list[str]:
    """Return the columns that a repeated flag names. Commas separate names, unless part of one."""
    lists = ([text] if text in table.columns else text.split(",") for text in given)
    return [find_column(name, table) for names in lists for name in names]


def split_target(
    table: "pd.DataFrame", target: str
) -> "tuple[pd.DataFrame, pd.Series[Any], list[str]]":
    """Return X and y without the rows whose target is missing, and a remark about those rows."""
    missing = table[target].isna()
    remarks = missing_target_remarks(target, int(missing.sum()), len(table))
    if remarks:
        table = table[~missing]
    y = table[target]
    if remarks and y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53:
        y = y.astype("int64")  # it was only the missing values that turned the class 1 into 1.0
    return table.drop(columns=target), y, remarks


def missing_target_remarks(target: str, missing: int, rows: int) -> list[str]:
    """Say how many rows have no target, if any. Refuse a table in which no row has one."""
    if missing == rows:
        raise GlassfitError(f"The target {target!r} is missing in every row.")
    return [f"Left out {counted(missing, 'row')} where {target!r} is missing."] if missing else []
