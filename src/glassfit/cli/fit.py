"""The command that fits a model to a table."""

import json
import os
import warnings
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark, working
from glassfit.cli.folder import fits_partitions, open_folder
from glassfit.cli.inputs import pairs
from glassfit.cli.outputs import check_outputs, json_option, write_summary
from glassfit.cli.problem import Problem, problem_options, read_problem, warn_of_leaks
from glassfit.cli.scheduler import scheduler_option
from glassfit.errors import GlassfitError, GlassfitWarning, did_you_mean
from glassfit.models import registry

if TYPE_CHECKING:
    from glassfit.core.estimator import Estimator
    from glassfit.tables.target import Task

AUTO = "auto"


@click.command()
@click.argument("data")
@click.option(
    "--model",
    "name",
    default=registry.DEFAULT,
    show_default=True,
    metavar="NAME",
    help=f"One of {', '.join(registry.NAMES)}; or {AUTO} for the simplest that ties with the best.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=pairs,
    help="Set a parameter of the model, to text or to JSON. Repeatable.",
)
@click.option("--output", metavar="MODEL", help="Save the model to this file.")
@click.option("--report", metavar="HTML", help="Write a report to this file.")
@click.option(
    "--examples/--no-examples", default=True, help="Whether the report shows a few single rows."
)
@json_option
@scheduler_option
@problem_options
def fit(
    data: str,
    name: str,
    settings: dict[str, str],
    output: str | None,
    report: str | None,
    examples: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model to the table DATA, or - for standard input, and print its summary.

    DATA may be a folder of Parquet files, which the models linear, ridge, glm and logistic fit
    without reading it into memory.
    """
    check_outputs([output, report], [data])
    if name == AUTO and settings:
        raise GlassfitError("--set needs a named model, and --model auto tries several.")
    if os.path.isdir(data) and name != AUTO and fits_partitions(name):
        model = _fit_folder(data, name, settings, report, options)
        _save(model, output)
    else:
        problem = read_problem(data, [] if name == AUTO else [name], **options)
        named = None if name == AUTO else configured(name, problem.task, settings)
        warn_of_leaks(problem)
        with working():
            model = _fit_simplest(problem) if named is None else named.fit(problem.X, problem.y)
            write_outputs(model, problem, output, report, examples)
    write_summary(model, as_json)
    if output is None:
        remark("The model was not saved; add --output MODEL to keep it.")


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
        except (ValueError, RecursionError):
            value = text
        model.set_params(**{parameter: value})
    return model


def _fit_folder(
    folder: str, name: str, settings: dict[str, str], report: str | None, options: dict[str, Any]
) -> "Estimator[Any]":
    if report is not None:
        raise GlassfitError(
            "--report refits the model on rows in memory, so it cannot take a folder. Fit with "
            "--output MODEL, then run glassfit report MODEL TESTFILE on rows kept out of it."
        )
    table, target, task = open_folder(folder, name, **options)
    with working():
        return configured(name, task, settings).fit(table, target)


def _fit_simplest(problem: Problem) -> "Estimator[Any]":
    """Compare the usual candidates, and fit the simplest of the best."""
    from glassfit.evaluation.comparison import compare
    from glassfit.evaluation.held_out import FOLDS, MOST_ROWS_FOR_ALL_FOLDS
    from glassfit.tables.formatting import format_number

    candidates = {
        name: configured(name, problem.task, {}) for name in registry.COMPARED[problem.task]
    }
    folds = FOLDS if len(problem.y) <= MOST_ROWS_FOR_ALL_FOLDS else 2
    with warnings.catch_warnings():
        # Only what concerns the chosen model matters, and its own fit will say that.
        warnings.simplefilter("ignore", GlassfitWarning)
        comparison = compare(candidates, problem.X, problem.y, folds)
    remark(comparison.table.iloc[:, :-1].to_string(float_format=format_number, na_rep=""))
    problem.remarks.append(
        f"Of the models tried ({', '.join(candidates)}), {comparison.simplest} was the simplest "
        f"model that tied with the best in {folds}-fold cross-validation. Being chosen flatters "
        "its accuracy a little."
    )
    remark(problem.remarks[-1])
    return candidates[comparison.simplest].fit(problem.X, problem.y)


def write_outputs(
    model: "Estimator[Any]",
    problem: Problem,
    output: str | None,
    report: str | None,
    examples: bool = True,
) -> None:
    """Save a model fitted on all the rows, and write a report whose accuracy is by refits."""
    _save(model, output)
    if report is not None:
        from glassfit.display.html_report import write_report
        from glassfit.evaluation.findings import investigate

        findings = investigate(model, model._code(problem.X), problem.y, refit=True)
        write_report(model, findings, report, examples, problem.remarks)
        remark(f"Wrote the report to {report}.")


def _save(model: "Estimator[Any]", output: str | None) -> None:
    if output is not None:
        from glassfit.io.saving import save

        save(model, output)
        remark(f"Saved the model to {output}.")
