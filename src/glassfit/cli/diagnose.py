"""The `diagnose` command."""

from typing import Any

import click

from glassfit.cli import flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import find_column, load_model_and_rows
from glassfit.cli.outputs import check_outputs, write_plot
from glassfit.errors import GlassfitError


@click.command()
@flags.model_and_data
@flags.actual_target
@flags.weights
@flags.plot
@flags.reading
def diagnose(model: str, data: str, weights: str | None, plot: str | None, **options: Any) -> None:
    """Check the assumptions of a saved linear MODEL.

    DATA must be the rows that the model was fitted on.
    """
    check_outputs([], [model, data], plot)
    fitted, X, y = load_model_and_rows(model, data, **options)
    if not fitted.model_class.has_diagnosis:
        raise GlassfitError(
            f"A {fitted.model_class.name} has no assumption checks. Try glassfit evaluate instead."
        )
    if fitted.weighted and weights is None:
        raise GlassfitError("The model was fitted with weights. Name their column with --weights.")
    sample_weight = None if weights is None else X[find_column(weights, X)]
    if sample_weight is not None and len(y) > fitted.training_rows:
        # The fit left out the rows of weight zero.
        kept = (sample_weight != 0).to_numpy()
        X, y, sample_weight = X[kept], y[kept], sample_weight[kept]
    with showing_progress():
        diagnosis = fitted.estimator.diagnose(X, y, sample_weight)
    click.echo(diagnosis)
    write_plot(diagnosis.plot, plot)
