"""The files that commands read and write, and the options that say how to read a table."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark
from glassfit.core.errors import GlassfitError
from glassfit.io.atomic import check_writable, replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from glassfit.core.estimator import Estimator
    from glassfit.io.reading import Piece

STANDARD_STREAM = "-"
_IMAGE_FORMATS = ("png", "svg", "pdf")


json_option = click.option("--json", "as_json", is_flag=True, help="Write the result as JSON.")
plot_option = click.option(
    "--plot", metavar="IMAGE", help="Draw the result as a .png, .svg or .pdf file."
)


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
    from glassfit.io.tables.options import Options

    source = sys.stdin.buffer if path == STANDARD_STREAM else path
    if model is None:
        yield from read_pieces(source, Options(**reading), whole=whole)
        return
    schema, options = model._fitted.schema, Options(**reading, hints=_hints(model, target))
    # A file's names are text even where the model's, from a pandas frame, were numbers.
    names = {str(name): name for name in schema.names}
    for piece in read_pieces(source, options, set(map(str, schema.used)), whole):
        yield piece._replace(table=piece.table.rename(columns=names))


def _hints(model: "Estimator[Any]", target: str | None) -> dict[str, str]:
    from glassfit.core.columns import Numeric
    from glassfit.core.target import Classes

    hints, described = {}, model._fitted.target
    if target and isinstance(described, Classes) and described.array.dtype == object:
        hints[target] = "text"
    for column in model._fitted.schema.columns:
        if isinstance(column, Numeric):
            if column.unit != "duration":
                hints[str(column.name)] = "number" if column.unit == "number" else "date"
        elif any(isinstance(level, str) for level in column.levels):
            hints[str(column.name)] = "text"
    return hints


def check_outputs(
    outputs: Iterable[str | None], inputs: Iterable[str], plot: str | None = None
) -> None:
    """Refuse at once an output that cannot be written or would replace another file in use."""
    if plot is not None and _extension(plot) not in _IMAGE_FORMATS:
        raise GlassfitError(f"The plot's name must end in .png, .svg or .pdf, and {plot} does not.")
    taken = list(inputs)
    for output in [*outputs, plot]:
        if output is None:
            continue
        if output == STANDARD_STREAM:
            raise GlassfitError("This output needs a file's name, not -.")
        check_writable(output)
        for other in taken:
            if os.path.isdir(other) and Path(other).resolve() in Path(output).resolve().parents:
                raise GlassfitError(f"{output} is inside {other}, which is read; write elsewhere.")
            linked = (
                os.path.exists(output) and os.path.exists(other) and os.path.samefile(output, other)
            )
            if linked or os.path.realpath(output) == os.path.realpath(other):
                raise GlassfitError(
                    f"Writing {output} would overwrite {other}; choose another name."
                )
        taken.append(output)


def write_result(result: Any, path: str | None = None, as_json: bool = False) -> None:
    """Write a table as CSV, or anything as JSON, to a file or to standard output."""
    from glassfit.io.writing import write_csv, write_json

    with writing_to(path) as file:
        (write_json if as_json else write_csv)(result, file)


@contextmanager
def writing_to(path: str | None) -> Iterator[IO[bytes]]:
    """Open standard output, or a file that takes its name only once it is complete."""
    if path is None or path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(path) as file:
        yield file
    remark(f"Wrote {path}.")


def write_summary(model: "Estimator[Any]", as_json: bool) -> None:
    """Print a model's summary."""
    summary, fitted = model.summary(), model._fitted
    if not as_json:
        click.echo(summary)
        return
    facts = {
        "model": type(model).__name__,
        "parameters": model.get_params(),
        "target": fitted.target.name,
        "rows": fitted.rows,
        "columns": fitted.schema.used,
    }
    write_result(facts | {"summary": summary._blocks}, as_json=True)


def write_plot(figure: "Figure", path: str) -> None:
    """Write a picture in the format that its name ends in."""
    with replacing(path) as file:
        figure.savefig(file, format=_extension(path), dpi=150)
    remark(f"Wrote {path}.")


def _extension(path: str) -> str:
    return path.rpartition(".")[2].lower()
