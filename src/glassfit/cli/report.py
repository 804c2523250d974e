"""The `report` command."""

from typing import Any

import click

from glassfit.cli import flags
from glassfit.cli.console import remark, showing_progress
from glassfit.cli.inputs import load_model_and_rows
from glassfit.cli.outputs import check_outputs


@click.command()
@flags.model_and_data
@flags.actual_target
@click.option(
    "--output", metavar="HTML", default="report.html", show_default=True, help="The file to write."
)
@flags.examples
@flags.scheduler
@flags.reading
def report(model: str, data: str, output: str, examples: bool, **options: Any) -> None:
    """Write an HTML report on a saved MODEL, using test rows.

    DATA must contain the target, and should be rows that the model was not fitted on.
    """
    from glassfit.display.html_report import report

    check_outputs([output], [model, data])
    fitted, X, y = load_model_and_rows(model, data, **options)
    with showing_progress():
        report(fitted.estimator, X, y, output, examples=examples)
    remark(f"Wrote the report to {output}.")
