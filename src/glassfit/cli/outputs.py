"""Writing a command's results, never over its inputs."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark
from glassfit.cli.inputs import STANDARD_STREAM
from glassfit.errors import GlassfitError
from glassfit.io.atomic import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glassfit.core.estimator import Estimator

_IMAGE_FORMATS = ("png", "svg", "pdf")


json_option = click.option("--json", "as_json", is_flag=True, help="Write the result as JSON.")
plot_option = click.option(
    "--plot", metavar="IMAGE", help="Draw the result as a .png, .svg or .pdf file."
)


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
