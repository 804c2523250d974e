"""The commands that say how good models are."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark, working
from glassfit.cli.fit import configured
from glassfit.cli.inputs import read_data, reading_options
from glassfit.cli.outputs import check_outputs, json_option, plot_option, write_plot, write_result
from glassfit.cli.problem import (
    find_column,
    problem_options,
    read_problem,
    warn_of_leaks,
    with_target,
)
from glassfit.cli.scheduler import scheduler_option
from glassfit.errors import GlassfitError
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator

_target = click.option(
    "--target", metavar="COLUMN", help="The actual values, if not named as in fitting."
)


@click.command()
@click.argument("model")
@click.argument("data")
@_target
@click.option("--output", metavar="CSV", help="Write each row's scores to this file.")
@json_option
@plot_option
@scheduler_option
@reading_options
def evaluate(
    model: str,
    data: str,
    target: str | None,
    output: str | None,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Score a model and its explanations on test rows that it was not fitted on."""
    from glassfit.evaluation.scores import evaluate

    check_outputs([output], [model, data], plot)
    fitted, X, y = _open(model, data, target, reading)
    with working():
        evaluation = evaluate(fitted, X, y)
    if as_json:
        write_result(
            {"scores": evaluation.scores, "baselines": evaluation.baselines, "rows": len(y)},
            as_json=True,
        )
    else:
        click.echo(evaluation)
    if output is not None:
        write_result(evaluation.rows.reset_index(names="row"), output)
    if plot is not None:
        write_plot(evaluation.plot(), plot)


@click.command()
@click.argument("data")
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    help="A model to try. Repeatable, or several with commas; by default a few of different kinds.",
)
@click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="Of the cross-validation."
)
@click.option("--output", metavar="CSV", help="Write the table to this file.")
@json_option
@plot_option
@scheduler_option
@problem_options
def compare(
    data: str,
    names: tuple[str, ...],
    folds: int,
    output: str | None,
    as_json: bool,
    plot: str | None,
    **options: Any,
) -> None:
    """Cross-validate several models on DATA, and name the simplest that ties with the best."""
    from glassfit.evaluation.comparison import compare

    check_outputs([output], [data], plot)
    named = [name.strip() for given in names for name in given.split(",")]
    problem = read_problem(data, named, **options)
    models = {
        name: configured(name, problem.task, {})
        for name in named or registry.COMPARED[problem.task]
    }
    warn_of_leaks(problem)
    with working():
        comparison = compare(models, problem.X, problem.y, folds)
    table = comparison.table.reset_index(names="model")
    if as_json:
        write_result(
            {
                "best": comparison.best,
                "simplest": comparison.simplest,
                "models": table,
                "failures": comparison.failures,
            },
            as_json=True,
        )
    else:
        click.echo(comparison)
    if output is not None:
        write_result(table, output)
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
@scheduler_option
@reading_options
def report(
    model: str, data: str, target: str | None, output: str, examples: bool, **reading: Any
) -> None:
    """Write a report on a model, from test rows that it was not fitted on."""
    from glassfit.display.html_report import report

    check_outputs([output], [model, data])
    fitted, X, y = _open(model, data, target, reading)
    with working():
        report(fitted, X, y, output, examples=examples)
    remark(f"Wrote the report to {output}.")


@click.command()
@click.argument("model")
@click.argument("data")
@_target
@plot_option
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
    target = target or fitted._fitted.target.name
    table, _ = read_data(data, reading, fitted, target)
    remarks: list[str] = []
    X, y = with_target(table, find_column(target, table), remarks)
    for text in remarks:
        remark(text)
    return fitted, X, y
