"""The `report` command."""

from typing import Any

import click

from glassfit.cli import flags, report_flags, row_flags
from glassfit.cli.console import remark, showing_progress
from glassfit.cli.inputs import load_model_and_rows
from glassfit.cli.outputs import check_outputs


@click.command()
@flags.model_and_data
@flags.actual_target
@click.option(
    "--output", metavar="HTML", default="report.html", show_default=True, help="The file to write."
)
@report_flags.declare
@flags.weights
@row_flags.groups
@row_flags.time
@flags.scheduler
@flags.reading
def report(model: str, data: str, output: str, **options: Any) -> None:
    """Write an HTML report on a saved MODEL, using test rows.

    DATA must contain the target, and should be rows that the model was not fitted on.
    """
    from glassfit.display.html_report import report

    check_outputs([output], [model, data])
    names = {flag: options.pop(flag) for flag in ("weights", "groups", "time")}
    contents = {flag: options.pop(flag) for flag in report_flags.NAMES}
    fitted, X, y = load_model_and_rows(model, data, **options)
    weights, groups, time = (row_flags.role_column(v, k, X, y.name) for k, v in names.items())
    with showing_progress():
        report(
            fitted.estimator,
            X,
            y,
            output,
            sample_weight=weights,
            groups=groups,
            time=time,
            **report_flags.with_columns(contents, X, y.name),
        )
    remark(f"Wrote the report to {output}.")
