"""The `compare` command."""

from typing import Any

import click

from glassfit.cli import flags
from glassfit.cli.console import showing_progress
from glassfit.cli.outputs import check_outputs, print_result, write_plot, write_table
from glassfit.cli.training_data import read_training_data
from glassfit.models import registry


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
@flags.output("Write the table of results to this file.")
@flags.json
@flags.plot
@flags.scheduler
@flags.training
def compare(
    data: str,
    names: tuple[str, ...],
    folds: int,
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
    training = read_training_data(data, chosen, **options)
    task = training.task
    models = {name: registry.by_name(name, task)() for name in chosen or registry.COMPARED[task]}
    training.warn_of_leakage()
    with showing_progress():
        result = compare(models, training.X, training.y, folds)
    table = result.table.reset_index(names="model")
    winners = {"best": result.best, "simplest": result.simplest}
    print_result(result, as_json, **winners, models=table, failures=result.failures)
    write_table(table, output)
    write_plot(result.plot, plot)
