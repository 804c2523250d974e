"""The `drift` command."""

from typing import Any

import click

from glassfit.cli import effect_options, explanation_flags, flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, print_result, write_plot, write_table

# Errors use 1, and mistakes in the command line use 2.
_DRIFT_STATUS = 3


@click.command()
@click.argument("model")
@click.argument("before")
@click.argument("now")
@effect_options.target_class
@click.option("--check", is_flag=True, help=f"Exit with status {_DRIFT_STATUS} if a column moved.")
@flags.output("Write the table of columns to this file.")
@flags.json
@flags.plot
@flags.device
@flags.reading
def drift(
    model: str,
    before: str,
    now: str,
    label: str | None,
    check: bool,
    output: str | None,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Find the columns that moved from table BEFORE to NOW.

    Each column gets its population stability index (PSI), its new levels and missing values, and
    its part of the change in the mean prediction. The tables need no target.
    """
    from glassfit.evaluation.population_drift import drift
    from glassfit.io.writing import as_records

    check_outputs([output], [model, before, now], plot)
    fitted = load_model(model)
    tables = explanation_flags.read_tables([before, now], reading, fitted)
    with showing_progress():
        result = drift(fitted.estimator, *tables, target_class=label)
    table = result.table.reset_index()
    means = {"of": result.subject, "mean_before": result.mean_before, "mean_now": result.mean_now}
    print_result(result, as_json, drifted=result.drifted, **means, table=as_records(table))
    write_table(table.assign(new_levels=table["new_levels"].map(", ".join)), output)
    write_plot(result.plot, plot)
    if check and result.drifted:
        raise click.exceptions.Exit(_DRIFT_STATUS)
