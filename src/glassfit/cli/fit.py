"""The command that fits a model to a table."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark, working
from glassfit.cli.files import check_outputs, pairs, read_data, reading_options
from glassfit.core.errors import GlassfitError, counted, did_you_mean
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.estimator import Estimator
    from glassfit.core.target import Task

task_option = click.option(
    "--task",
    type=click.Choice(["regression", "classification"]),
    help="Whether the target is an amount or a class; words or two values are classes.",
)


@click.command()
@click.argument("data")
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--model",
    "name",
    default=registry.DEFAULT,
    show_default=True,
    metavar="NAME",
    help=f"One of: {', '.join(registry.NAMES)}.",
)
@task_option
@click.option("--output", metavar="MODEL", help="Save the model to this file.")
@click.option("--report", metavar="HTML", help="Write a report to this file.")
@click.option(
    "--examples/--no-examples", default=True, help="Whether the report shows a few single rows."
)
@click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out. Repeatable.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=pairs,
    help="Set a parameter of the model, to text or to JSON. Repeatable.",
)
@reading_options
def fit(
    data: str,
    target: str,
    name: str,
    task: "Task | None",
    output: str | None,
    report: str | None,
    examples: bool,
    drop: tuple[str, ...],
    settings: dict[str, str],
    **reading: Any,
) -> None:
    """Fit a model to the table DATA and print its summary."""
    check_outputs([output, report], [data])
    registry.tasks_of(name)
    X, y = split_target(read_data(data, reading), target, drop)
    model = configured(name, task or infer_task(y, [name]), settings)
    fit_and_write(model, X, y, output, report, examples)
    click.echo(model.summary())
    if output is None:
        remark("The model was not saved; add --output MODEL to keep it.")


def infer_task(y: "pd.Series[Any]", names: Sequence[str]) -> "Task":
    """Take words or two values as classes and other numbers as amounts, if the models can."""
    possible = {"regression", "classification"}.intersection(*map(registry.tasks_of, names))
    if (
        y.dtype.kind in "iuf"
        and (y.nunique() != 2 or possible == {"regression"})
        and possible != {"classification"}
    ):
        return "regression"
    if y.dtype.kind in "mM":
        raise GlassfitError(f"The target {y.name!r} holds dates; predict a number of days instead.")
    if "classification" in possible:
        other_way = "; --task regression takes them as amounts" * (y.dtype.kind in "iuf")
        remark(f"Taking the {y.nunique():,} values of {y.name!r} as classes{other_way}.")
    return "classification"


def configured(name: str, task: "Task", settings: dict[str, str]) -> "Estimator[Any]":
    """Make the model called `name`, with parameters as they were typed."""
    model = registry.by_name(name, task)()
    for key, text in settings.items():
        parameter = key.replace("-", "_")
        if parameter not in model.get_params():
            raise GlassfitError(
                f"{name} has no parameter {key!r}. {did_you_mean(key, model.get_params())}"
            )
        try:
            value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except json.JSONDecodeError:
            value = text
        model.set_params(**{parameter: value})
    return model


def split_target(
    table: "pd.DataFrame", target: str, drop: tuple[str, ...]
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Part the columns from the target, leaving out the rows where that is missing."""
    remark(f"Read {counted(len(table), 'row')} and {counted(table.shape[1], 'column')}.")
    target, *dropped = (_find(name, table) for name in (target, *drop))
    if gaps := int(table[target].isna().sum()):
        remark(f"Left out {counted(gaps, 'row')} where {target!r} is missing.")
        table = table[table[target].notna()]
    return table.drop(columns=[target, *dropped]), table[target]


def _find(name: str, table: "pd.DataFrame") -> str:
    for spelling in (name, name.strip()):
        if spelling in table.columns:
            return spelling
    raise GlassfitError(f"The table has no column {name!r}. {did_you_mean(name, table.columns)}")


def fit_and_write(
    model: "Estimator[Any]",
    X: "pd.DataFrame",
    y: "pd.Series[Any]",
    output: str | None,
    report: str | None,
    examples: bool = True,
) -> None:
    """Fit on all rows, save the model, and write a report whose accuracy comes from refits."""
    from glassfit.io.saving import save

    with working():
        model.fit(X, y)
        if output is not None:
            save(model, output)
            remark(f"Saved the model to {output}.")
        if report is not None:
            from glassfit.display.report import write_report
            from glassfit.evaluation.held_out import by_refitting

            write_report(model, X, by_refitting(model, X, y), report, examples)
            remark(f"Wrote the report to {report}.")
