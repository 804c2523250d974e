"""The commands that say how good models are."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark, working
from glassfit.cli.files import check_outputs, read_data, reading_options, write_plot, write_table
from glassfit.cli.fit import configured, infer_task, split_target, task_option
from glassfit.core.errors import GlassfitError
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator
    from glassfit.core.target import Task

_target = click.option(
    "--target", metavar="COLUMN", help="The actual values, if not named as in fitting."
)
_plot = click.option(
    "--plot", metavar="IMAGE", help="Draw the result as a .png, .svg or .pdf file."
)


@click.command()
@click.argument("model")
@click.argument("data")
@_target
@click.option("--output", metavar="CSV", help="Write each row's scores to this file.")
@_plot
@reading_options
def evaluate(
    model: str, data: str, target: str | None, output: str | None, plot: str | None, **reading: Any
) -> None:
    """Score a model and its explanations on test rows that it was not fitted on."""
    from glassfit.evaluation.evaluate import evaluate

    check_outputs([output], [model, data], plot)
    fitted, X, y = _open(model, data, target, reading)
    with working():
        evaluation = evaluate(fitted, X, y)
    click.echo(evaluation)
    if output is not None:
        write_table(evaluation.rows.reset_index(names="row"), output)
    if plot is not None:
        write_plot(evaluation.plot(), plot)


@click.command()
@click.argument("data")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    help="A model to try. Repeatable, or several with commas; by default a few of different kinds.",
)
@task_option
@click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="Of the cross-validation."
)
@click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out. Repeatable.")
@click.option("--output", metavar="CSV", help="Write the table to this file.")
@_plot
@reading_options
def compare(
    data: str,
    target: str,
    names: tuple[str, ...],
    task: "Task | None",
    folds: int,
    drop: tuple[str, ...],
    output: str | None,
    plot: str | None,
    **reading: Any,
) -> None:
    """Cross-validate several models on DATA, and name the simplest that ties with the best."""
    from glassfit.evaluation.compare import compare

    check_outputs([output], [data], plot)
    named = [name.strip() for given in names for name in given.split(",")]
    X, y = split_target(read_data(data, reading), target, drop)
    task = task or infer_task(y, named)
    models = {name: configured(name, task, {}) for name in named or registry.COMPARED[task]}
    with working():
        comparison = compare(models, X, y, folds)
    click.echo(comparison)
    if output is not None:
        write_table(comparison.table.reset_index(names="model"), output)
    if plot is not None:
        write_plot(comparison.plot(), plot)


@click.command()
@click.argument("model")
@click.argument("data")
@_target
@click.option(
    "--output", metavar="HTML", default="report.html", show_default=True, help="Where to write it."
)
@click.option("--examples/--no-examples", default=True, help="Whether to show a few single rows.")
@reading_options
def report(
    model: str, data: str, target: str | None, output: str, examples: bool, **reading: Any
) -> None:
    """Write a report on a model, from test rows that it was not fitted on."""
    from glassfit.display.report import report

    check_outputs([output], [model, data])
    fitted, X, y = _open(model, data, target, reading)
    with working():
        report(fitted, X, y, output, examples=examples)
    remark(f"Wrote the report to {output}.")


@click.command()
@click.argument("model")
@click.argument("data")
@_target
@_plot
@reading_options
def diagnose(model: str, data: str, target: str | None, plot: str | None, **reading: Any) -> None:
    """Check a linear model's assumptions on the rows that it was fitted on."""
    check_outputs([], [model, data], plot)
    fitted, X, y = _open(model, data, target, reading)
    if not hasattr(fitted, "diagnose"):
        raise GlassfitError(f"A {type(fitted).__name__} has no assumption checks; try evaluate.")
    with working():
        diagnosis = fitted.diagnose(X, y)
    click.echo(diagnosis)
    if plot is not None:
        write_plot(diagnosis.plot(), plot)


def _open(
    model: str, data: str, target: str | None, reading: dict[str, Any]
) -> "tuple[Estimator[Any], pd.DataFrame, pd.Series[Any]]":
    from glassfit.io.saving import load

    fitted = load(model)
    table = read_data(data, reading, fitted, target or fitted._fitted.target.name)
    return fitted, *split_target(table, target or fitted._fitted.target.name, ())
