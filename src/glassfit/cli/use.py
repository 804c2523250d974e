"""The commands that use a saved model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import working
from glassfit.cli.inputs import STANDARD_STREAM, read_data_pieces, reading_options
from glassfit.cli.outputs import check_outputs, json_option, plot_option, write_plot, write_summary
from glassfit.cli.scheduler import scheduler_option
from glassfit.cli.streaming import Stream, slices_of, write_slices

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator
    from glassfit.core.explanation import Explanation

_level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The share of cases that an interval should cover.",
)
_output = click.option("--output", metavar="CSV", help="Write to this file, not standard output.")


@click.command()
@click.argument("model")
@click.argument("data")
@_output
@_level
@json_option
@click.option(
    "--kind",
    type=click.Choice(["prediction", "mean"]),
    default="prediction",
    show_default=True,
    help="An interval for a new row, or for the average of such rows.",
)
@scheduler_option
@reading_options
def predict(
    model: str,
    data: str,
    output: str | None,
    level: float,
    kind: Any,
    as_json: bool,
    **reading: Any,
) -> None:
    """Predict each row of DATA, as CSV: prediction, lower, upper, notes.

    A classifier gives each class's probability in place of the bounds.
    """
    from glassfit.io.writing import as_records

    fitted, stream = _open(model, data, output, reading)

    def work(table: "pd.DataFrame") -> "pd.DataFrame":
        return fitted._prediction_table(table, level, kind).assign(notes=fitted.notes(table))

    def slices(result: "pd.DataFrame") -> Iterator[Any]:
        for rows in slices_of(len(result), result.shape[1]):
            yield as_records(result.iloc[rows]) if as_json else result.iloc[rows]

    stream.write(work, slices, output, as_json)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--row", type=int, metavar="N", help="Explain only this row, counted from 0.")
@click.option(
    "--top",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="K",
    help="Print this many columns of the row, and the rest as one.",
)
@click.option(
    "--class", "target_class", metavar="CLASS", help="The class to explain, for a classifier."
)
@_output
@_level
@json_option
@plot_option
@scheduler_option
@reading_options
def explain(
    model: str,
    data: str,
    row: int | None,
    top: int,
    target_class: str | None,
    output: str | None,
    level: float,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Break predictions down by column.

    With --row, print that row's breakdown, and --plot draws it. Without --row, or with --output,
    write CSV with a line for each row and column; --plot then draws the rows' contributions.
    """
    from glassfit.cli.explained import Sample, long_table, records

    fitted, stream = _open(model, data, output, reading, plot)
    sample = Sample()

    def work(table: "pd.DataFrame") -> "Explanation":
        explanation = fitted.explain(table, target_class=target_class)
        if plot is not None:
            sample.add(explanation)
        return explanation

    def slices(explanation: "Explanation") -> Iterator[Any]:
        # Each contribution is a line of ten cells.
        for rows in slices_of(len(explanation), 10 * explanation.contributions.shape[1]):
            yield (records if as_json else long_table)(explanation, rows, level)

    if row is None:
        stream.write(work, slices, output, as_json)
        if plot is not None:
            write_plot(sample.plot(top), plot)
        return
    table = stream.row(row)
    with working():
        explanation = work(table)
    if output is None and not as_json:
        print_explanation(fitted, table, explanation, level, top)
    else:
        write_slices(slices(explanation), output, as_json)
    if plot is not None:
        write_plot(explanation.plot(top=top, level=level), plot)


@click.command()
@click.argument("model")
@json_option
def summary(model: str, as_json: bool) -> None:
    """Print what a saved MODEL learned and what was done to its data."""
    from glassfit.io.saving import load

    write_summary(load(model), as_json)


@click.command()
def models() -> None:
    """List the models, from the simplest to explain, with what each can represent."""
    from glassfit.core.summary import Grid
    from glassfit.models.registry import catalogue

    header, *rows = catalogue()
    click.echo(Grid("Models", header, tuple(rows)).text_form())


def print_explanation(
    model: "Estimator[Any]",
    row: "pd.DataFrame",
    explanation: "Explanation",
    level: float,
    top: int | None,
) -> None:
    """Print the breakdown of a table of one row."""
    from glassfit.display.terminal import explanation_text

    predicted = model._prediction_table(row, level, "prediction").iloc[0]
    click.echo(explanation_text(explanation, 0, predicted, level, top))


def _open(
    model: str, data: str, output: str | None, reading: dict[str, Any], plot: str | None = None
) -> "tuple[Estimator[Any], Stream]":
    from glassfit.io.saving import load

    check_outputs([None if output == STANDARD_STREAM else output], [model, data], plot)
    fitted = load(model)
    return fitted, Stream(read_data_pieces(data, reading, fitted))
