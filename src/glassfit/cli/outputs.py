"""Writing a command's results, without ever overwriting its inputs."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark
from glassfit.cli.inputs import STANDARD_STREAM
from glassfit.cli.overwriting import check_streams, refuse_overwriting
from glassfit.errors import GlassfitError
from glassfit.io.atomic import check_writable, replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from glassfit.core.fitted_model import FittedModel


def file_name(output: str | None) -> str | None:
    """Return the file that --output names, or `None` if it means standard output."""
    return None if output == STANDARD_STREAM else output


def check_outputs(
    outputs: Iterable[str | None], inputs: Iterable[str], plot: str | None = None
) -> None:
    """Before any work, refuse an output that cannot be written or would replace a file in use."""
    if plot is not None and _extension(plot) not in ("png", "svg", "pdf"):
        raise GlassfitError(f"The plot's name must end in .png, .svg or .pdf, but it is {plot}.")
    inputs = list(inputs)
    check_streams(inputs)
    in_use = list(inputs)
    for output in (name for name in [*outputs, plot] if name is not None):
        if output == STANDARD_STREAM:
            raise GlassfitError("This output must be a file, so it cannot be - (standard output).")
        check_writable(output)
        for other in in_use:
            refuse_overwriting(output, other)
        in_use.append(output)


@contextmanager
def open_output(path: str | None) -> Iterator[IO[bytes]]:
    """Open standard output, or a file that gets its name only when it is complete."""
    if path is None or path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(path) as file:
        yield file
    remark(f"Wrote {path}.")


def print_result(result: object, as_json: bool, **fields: Any) -> None:
    """Print a result as text or, with `as_json`, print the `fields` as a JSON object."""
    from glassfit.io.writing import write_json

    if not as_json:
        click.echo(result)
        return
    with open_output(None) as file:
        write_json(fields, file)


def print_summary(model: "FittedModel", as_json: bool) -> None:
    """Print a model's summary."""
    from glassfit.core.fitted_model import summary_blocks

    summary = model.estimator.summary()
    print_result(
        summary,
        as_json,
        model=model.model_class.name,
        parameters=model.estimator.get_params(),
        target=model.target.name,
        rows=model.training_rows,
        columns=model.schema.used,
        summary=summary_blocks(summary),
    )


def write_table(table: "pd.DataFrame", path: str | None) -> None:
    """Write a table as CSV, if a path was given."""
    from glassfit.io.writing import write_csv

    if path is not None:
        with open_output(path) as file:
            write_csv(table, file)


def write_plot(draw: "Callable[[], Figure]", path: str | None) -> None:
    """Draw a figure and write it in the format of its extension, if a path was given."""
    if path is not None:
        with open_output(path) as file:
            draw().savefig(file, format=_extension(path), dpi=150)


def _extension(path: str) -> str:
    return path.rpartition(".")[2].lower()
