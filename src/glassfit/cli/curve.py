"""The `curve` command."""

from typing import Any

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.console import showing_progress
from glassfit.cli.effect_options import frame_text, listed_values, read_rows, show
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name, write_plot


@click.command()
@click.argument("model")
@click.argument("column")
@click.option("--values", metavar="A,B,...", help="The values of COLUMN. The default is a grid.")
@click.option(
    "--by", metavar="COLUMN[=A,B,...]", help="Give a curve for several values of this column."
)
@click.option("--data", metavar="DATA", help="Average over these rows, not at the reference row.")
@effect_options.target_class
@effect_options.scale
@flags.output("Write CSV to this file instead of printing a table.")
@flags.level
@flags.json
@flags.plot
@flags.device
@flags.reading
def curve(
    model: str,
    column: str,
    values: str | None,
    by: str | None,
    data: str | None,
    label: str | None,
    scale: str | None,
    output: str | None,
    level: float,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Show how one COLUMN changes a saved MODEL's output."""
    from glassfit.explanation.column_values import (
        class_position,
        column_position,
        link_option,
        output_name,
    )
    from glassfit.tables.columns import describe_cell

    check_outputs([file_name(output)], [model, *filter(None, [data])], plot)
    fitted = load_model(model)
    schema = fitted.schema
    j = column_position(schema, column, "column")
    options: dict[str, Any] = {"by": by, "scale": scale, "target_class": label, "level": level}
    options["values"] = None if values is None else listed_values(schema.columns[j], values)
    options["X"] = None if data is None else read_rows(data, reading, fitted)
    if by is not None and "=" in by and by not in schema.used:
        name, _, text = by.partition("=")
        options["by"] = {
            name: listed_values(schema.columns[column_position(schema, name, "by")], text)
        }
    with showing_progress():
        frame = fitted.estimator.curve(column, **options)
    quantity = output_name(fitted, link_option(fitted, scale, class_position(fitted, label)))
    origin = describe_cell(schema.columns[j], fitted.reference_row()[j])
    title = f"Effect of {column} on {quantity}, measured from {origin}"
    show(frame_text(title, frame), frame, output, as_json)
    write_plot(lambda: fitted.estimator.plot(column, **options), plot)
