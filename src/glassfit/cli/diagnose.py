"""The `diagnose` command."""

from typing import Any

import click

from glassfit.cli import flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import load_model_and_rows
from glassfit.cli.outputs import check_outputs, write_plot
from glassfit.errors import GlassfitError


@click.command()
@flags.model_and_data
@flags.actual_target
@flags.plot
@flags.reading
def diagnose(model: str, data: str, plot: str | None, **options: Any) -> None:
    """Check the assumptions of a saved linear MODEL.

    DATA must be the rows that the model was fitted on.
    """
    check_outputs([], [model, data], plot)
    fitted, X, y = load_model_and_rows(model, data, **options)
    if not fitted.model_class.has_diagnosis:
        raise GlassfitError(
            f"A {fitted.model_class.name} has no assumption checks. Try glassfit evaluate instead."
        )
    with showing_progress():
        diagnosis = fitted.estimator.diagnose(X, y)
    click.echo(diagnosis)
    write_plot(diagnosis.plot, plot)
