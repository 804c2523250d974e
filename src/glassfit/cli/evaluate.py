"""The `evaluate` command."""

from typing import Any

import click

from glassfit.cli import flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import load_model_and_rows
from glassfit.cli.outputs import check_outputs, print_result, write_plot, write_table


@click.command()
@flags.model_and_data
@flags.actual_target
@flags.output("Write each row's scores to this file.")
@flags.json
@flags.plot
@flags.scheduler
@flags.reading
def evaluate(
    model: str, data: str, output: str | None, as_json: bool, plot: str | None, **options: Any
) -> None:
    """Score a saved MODEL and its explanations on test rows.

    DATA must contain the target, and should be rows that the model was not fitted on.
    """
    from glassfit.evaluation.scores import evaluate

    check_outputs([output], [model, data], plot)
    fitted, X, y = load_model_and_rows(model, data, **options)
    with showing_progress():
        result = evaluate(fitted.estimator, X, y)
    print_result(result, as_json, scores=result.scores, baselines=result.baselines, rows=len(y))
    write_table(result.rows.reset_index(names="row"), output)
    write_plot(result.plot, plot)
