"""Reading a command's table, and the options that say how."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator
    from glassfit.io.reading import Piece

STANDARD_STREAM = "-"


def pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Parse a repeated NAME=VALUE option. A column's name may itself hold an equals sign."""
    result = {}
    for pair in given:
        name, equals, value = pair.rpartition("=") if param.name == "types" else pair.partition("=")
        if not equals:
            raise click.BadParameter(f"write it as {param.metavar}, not {pair!r}.")
        result[name] = value
    return result


_READING_OPTIONS = [
    click.option(
        "--type",
        "types",
        multiple=True,
        metavar="COLUMN=KIND",
        callback=pairs,
        help="Read a column as number, text, date or boolean. Repeatable.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--separator", metavar="CHAR", help="The character between cells."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/2024."
    ),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
    click.option(
        "--header/--no-header", default=None, help="Whether the first row holds the names."
    ),
]


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_table`, as keyword arguments for `read_data`."""
    for option in reversed(_READING_OPTIONS):
        command = option(command)
    return command


def read_data(
    path: str,
    reading: dict[str, Any],
    model: "Estimator[Any] | None" = None,
    target: str | None = None,
) -> "tuple[pd.DataFrame, list[str]]":
    """Read a table and pass on the remarks. With a `model`, read the columns as in fitting."""
    ((table, remarks, _),) = read_data_pieces(path, reading, model, target, whole=True)
    for text in remarks:
        remark(text)
    return table, remarks


def read_data_pieces(
    path: str,
    reading: dict[str, Any],
    model: "Estimator[Any] | None",
    target: str | None = None,
    whole: bool = False,
) -> "Iterator[Piece]":
    """Read a table as `read_data` does, but a piece at a time, and leave the remarks unsaid."""
    from glassfit.io.reading import read_pieces
    from glassfit.io.tables.read_options import Options

    source = sys.stdin.buffer if path == STANDARD_STREAM else path
    if model is None:
        yield from read_pieces(source, Options(**reading), whole=whole)
        return
    schema, options = model._fitted.schema, Options(**reading, **_expected_by(model, target))
    # A file's names are text even where the model's, from a pandas frame, were numbers.
    names = {str(name): name for name in schema.names}
    for piece in read_pieces(source, options, set(map(str, schema.used)), whole):
        yield piece._replace(table=piece.table.rename(columns=names))


def _expected_by(model: "Estimator[Any]", target: str | None) -> dict[str, Any]:
    """Return the reader's `hints` and `levels`, which make it read columns as in fitting."""
    from glassfit.tables.columns import Categorical
    from glassfit.tables.target import Classes

    hints, levels, described = {}, {}, model._fitted.target
    known: dict[str, tuple[Any, ...]] = {}
    if target and isinstance(described, Classes):
        known[target] = described.labels
    for column in model._fitted.schema.columns:
        if isinstance(column, Categorical):
            known[str(column.name)] = column.levels
        elif column.unit != "duration":
            hints[str(column.name)] = "number" if column.unit == "number" else "date"
    for name, values in known.items():
        if texts := [value for value in values if isinstance(value, str)]:
            hints[name], levels[name] = "text", texts
        elif all(isinstance(value, bool | None) for value in values):
            hints[name] = "boolean"
    return {"hints": hints, "levels": levels}
