"""The `interactions` command."""

from typing import Any

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.console import showing_progress
from glassfit.cli.effect_options import read_rows, show
from glassfit.cli.inputs import find_listed, load_model
from glassfit.cli.outputs import check_outputs, file_name, write_plot


@click.command()
@flags.model_and_data
@flags.columns("Rank the pairs among only these.")
@effect_options.target_class
@effect_options.scale
@flags.output("Write every pair as CSV to this file, instead of printing the strongest.")
@flags.level
@flags.json
@flags.plot
@flags.reading
def interactions(
    model: str,
    data: str,
    columns: tuple[str, ...],
    label: str | None,
    scale: str | None,
    output: str | None,
    level: float,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Rank the pairs of columns that interact in a MODEL.

    DATA holds typical rows, such as the training rows. --plot also draws the strongest pair.
    """
    import glassfit as gf

    check_outputs([file_name(output)], [model, data], plot)
    fitted = load_model(model)
    rows = read_rows(data, reading, fitted)
    with showing_progress():
        found = gf.interactions(
            fitted.estimator,
            rows,
            columns=find_listed(columns, rows) or None,
            scale=scale,
            target_class=label,
            level=level,
        )
    show(found, found.table, output, as_json)
    write_plot(found.plot, plot)
