"""The `compare` command."""

from typing import Any

import click

from glassfit.cli import flags, row_flags
from glassfit.cli.console import remark, showing_progress
from glassfit.cli.outputs import check_outputs, print_result, write_plot, write_table
from glassfit.cli.response_flags import ResponseFlags
from glassfit.cli.training_data import read_training_data


@click.command()
@click.argument("data")
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    help="A model to try. Repeat the flag, or separate the names with commas. By default, a few "
    "models of different kinds are tried.",
)
@click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="The number of folds."
)
@click.option(
    "--metric",
    metavar="NAME",
    help="The score that ranks the models: rmse (the default), mae, median_absolute_error, "
    "deviance or interval_score; for classes, log_loss (the default), accuracy, auc, ks, "
    "average_precision, brier or calibration_error.",
)
@row_flags.groups
@row_flags.time
@flags.output("Write the table of results to this file.")
@flags.json
@flags.plot
@flags.scheduler
@flags.response
@flags.training
def compare(
    data: str,
    names: tuple[str, ...],
    folds: int,
    metric: str | None,
    output: str | None,
    as_json: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Compare several models on DATA by cross-validation.

    The result names the most accurate model, and the simplest one that is not clearly worse.
    """
    from glassfit.evaluation.comparison import compare

    check_outputs([output], [data], plot)
    chosen = [name.strip() for given in names for name in given.split(",")]
    response = ResponseFlags.take_from(options)
    training = read_training_data(data, chosen, response, **options)
    if chosen:
        models = {name: training.response.estimator(name, training.task) for name in chosen}
    else:
        models, remarks = training.response.candidates(training.task)
        remark(*remarks)
    training.warn_of_leakage()
    with showing_progress():
        result = compare(models, training.X, training.y, folds, metric=metric, **training.scoring)
    table = result.table.reset_index(names="model")
    winners = {"best": result.best, "simplest": result.simplest}
    print_result(result, as_json, **winners, models=table, failures=result.failures)
    write_table(table, output)
    write_plot(result.plot, plot)
