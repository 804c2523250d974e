"""The commands that use a saved model."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import working
from glassfit.cli.files import check_outputs, read_data, reading_options, write_table
from glassfit.core.errors import GlassfitError, counted

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator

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
@click.option(
    "--kind",
    type=click.Choice(["prediction", "mean"]),
    default="prediction",
    show_default=True,
    help="An interval for a new row, or for the average of such rows.",
)
@reading_options
def predict(
    model: str, data: str, output: str | None, level: float, kind: Any, **reading: Any
) -> None:
    """Predict each row of DATA, as CSV: prediction, lower, upper, notes.

    A classifier gives each class's probability in place of the bounds.
    """
    fitted, table = _open(model, data, output, reading)
    with working():
        result = fitted._prediction_table(table, level, kind).assign(notes=fitted.notes(table))
    write_table(result, output)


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
@reading_options
def explain(
    model: str,
    data: str,
    row: int | None,
    top: int,
    target_class: str | None,
    output: str | None,
    level: float,
    **reading: Any,
) -> None:
    """Break predictions down by column.

    With --row, print that row's breakdown. Without it, or with --output, write CSV with a line for
    each row and column.
    """
    import numpy as np

    fitted, table = _open(model, data, output, reading)
    if row is not None:
        if not 0 <= row < len(table):
            raise GlassfitError(
                f"There is no row {row}: DATA has {counted(len(table), 'row')}, counted from 0."
            )
        table = table.iloc[[row]]
        if output is None:
            print_explanation(fitted, table, level, top, target_class)
            return
    with working():
        explanation = fitted.explain(table, target_class=target_class)
    width = explanation.contributions.shape[1]
    whole_row = {
        "of": np.array([explanation.subject(i) for i in range(len(table))], dtype=object),
        "base": explanation.base,
        "output": explanation.output,
        "notes": explanation.notes.to_numpy(),
    }
    long = explanation.to_frame(level)
    write_table(
        long.assign(**{key: cells.repeat(width) for key, cells in whole_row.items()}), output
    )


@click.command()
@click.argument("model")
def summary(model: str) -> None:
    """Print what a saved MODEL learned and what was done to its data."""
    from glassfit.io.saving import load

    click.echo(load(model).summary())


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
    level: float,
    top: int | None,
    target_class: str | None = None,
) -> None:
    """Print the breakdown of a table of one row."""
    from glassfit.display.terminal import explanation_text

    with working():
        predicted = model._prediction_table(row, level, "prediction").iloc[0]
        explanation = model.explain(row, target_class=target_class)
    click.echo(explanation_text(explanation, 0, predicted, level, top))


def _open(
    model: str, data: str, output: str | None, reading: dict[str, Any]
) -> "tuple[Estimator[Any], pd.DataFrame]":
    from glassfit.io.saving import load

    check_outputs([output], [model, data])
    fitted = load(model)
    return fitted, read_data(data, reading, fitted)
