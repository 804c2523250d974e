"""The `fit` command."""

import json
import os
import warnings
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import flags, report_flags, row_flags
from glassfit.cli.console import remark, showing_progress
from glassfit.cli.outputs import check_outputs, print_summary
from glassfit.cli.response_flags import ResponseFlags
from glassfit.cli.training_data import TrainingData, read_training_data, refuse_unreadable
from glassfit.cli.training_folder import fits_partitions, open_folder
from glassfit.errors import GlassfitError, GlassfitWarning, did_you_mean
from glassfit.models import registry

if TYPE_CHECKING:
    from glassfit.core.estimator import Estimator
    from glassfit.core.fitted_model import FittedModel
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
    help=f"One of {', '.join(registry.NAMES)}. With {AUTO}, several are compared, and the simplest "
    "one that is not clearly worse than the best is fitted.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=flags.parse_pairs,
    help="Set a parameter of the model. The value is text or JSON. Can be repeated.",
)
@click.option("--output", metavar="MODEL", help="Save the model to this file.")
@click.option("--report", metavar="HTML", help="Write a report to this file.")
@row_flags.groups
@row_flags.time
@report_flags.declare
@flags.json
@flags.scheduler
@flags.response
@flags.training
def fit(
    data: str,
    name: str,
    settings: dict[str, str],
    output: str | None,
    report: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model to the table DATA, and print its summary.

    DATA is a file, - for standard input, or a folder of Parquet files. The models linear, ridge,
    glm and logistic fit a folder without reading all of it into memory.
    """
    check_outputs([output, report], [data])
    contents = {flag: options.pop(flag) for flag in report_flags.NAMES}
    for flag, value in contents.items():
        if report is None and flag != "examples" and value not in (None, ()):
            raise GlassfitError(f"--{flag} is for the report, so it needs --report.")
    response = ResponseFlags.take_from(options)
    for flag in response.given.keys() & settings.keys():
        raise GlassfitError(f"Use --{flag} or --set {flag}, not both.")
    if name == AUTO and settings:
        raise GlassfitError("--set needs a named model, but --model auto tries several.")
    if os.path.isdir(data) and name != AUTO and fits_partitions(name):
        if report is not None:
            raise GlassfitError(
                "--report refits the model in memory, so it cannot be used with a folder. Fit with "
                "--output MODEL, then run glassfit report MODEL TESTFILE on held-out rows."
            )
        for flag in ("groups", "time"):
            if options.pop(flag) is not None:
                raise GlassfitError(f"No rows of a folder are held out, so --{flag} has no use.")
        table, target, task, response = open_folder(data, name, response, **options)
        folder_model = _make_estimator(name, task, response, settings)
        with showing_progress():
            model = _fit(folder_model, table, target, response.weights)
        _save(model, output)
    else:
        models, formula = [] if name == AUTO else [name], "formula" in settings
        complete = settings.get("missing") == "drop"
        training = read_training_data(
            data,
            models,
            response,
            formula=formula,
            complete=complete,
            report_contents=contents,
            **options,
        )
        task, response = training.task, training.response
        estimator = None if name == AUTO else _make_estimator(name, task, response, settings)
        if formula and estimator is not None and training.unreadable:
            from glassfit.core.fitted_model import wanted_columns

            refuse_unreadable(training.unreadable, wanted_columns(estimator, list(training.X)))
        if name != AUTO and report is None and (options["groups"] or options["time"]):
            remark("--groups and --time hold rows out only for --report and for --model auto.")
        training.warn_of_leakage()
        model = fit_and_write(estimator, training, output, report)
    print_summary(model, as_json)
    if output is None:
        remark("The model was not saved. Add --output MODEL to keep it.")


def fit_and_write(
    estimator: "Estimator[Any] | None",
    training: TrainingData,
    output: str | None,
    report: str | None,
) -> "FittedModel":
    """Fit an estimator on all the rows, save it and write its report. `None` chooses a model."""
    with showing_progress():
        estimator = _select_model(training) if estimator is None else estimator
        model = _fit(estimator, training.X, training.y, training.weights)
        _save(model, output)
        if report is not None:
            from glassfit.display.html_report import write_report
            from glassfit.display.report_options import ReportOptions
            from glassfit.evaluation.assessment import assess
            from glassfit.evaluation.scored_rows import scored_rows

            per_row = training.y, training.weights, training.groups, training.time
            X, y, *scoring = scored_rows([estimator], training.X, *per_row)
            table = model.code(X)
            options = ReportOptions.read(model, table.frame, **training.report_contents)
            assessment = assess(model, table, y, True, *scoring)
            write_report(model, assessment, report, options, training.remarks)
            remark(f"Wrote the report to {report}.")
    return model


def _fit(estimator: Any, X: Any, y: Any, weights: Any) -> "FittedModel":
    from glassfit.core.fitted_model import FittedModel

    weighting = {} if weights is None else {"sample_weight": weights}
    return FittedModel(estimator.fit(X, y, **weighting))


def _make_estimator(
    name: str, task: "Task", response: ResponseFlags, settings: dict[str, str]
) -> "Estimator[Any]":
    """Return the model called `name`, with the parameters that --set gave as text."""
    estimator = response.estimator(name, task)
    for key, text in settings.items():
        parameter, known = key.replace("-", "_"), estimator.get_params()
        if parameter not in known:
            raise GlassfitError(f"{name} has no parameter {key!r}. {did_you_mean(key, known)}")
        try:
            value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except (ValueError, RecursionError):
            value = text
        estimator.set_params(**{parameter: value})
    return estimator


def _select_model(training: TrainingData) -> "Estimator[Any]":
    """Cross-validate the default candidates, and return the simplest that ties with the best."""
    from glassfit.evaluation.comparison import compare
    from glassfit.evaluation.splitting import FOLDS, MAX_ROWS_FOR_ALL_FOLDS
    from glassfit.tables.formatting import format_number

    candidates, remarks = training.response.candidates(training.task)
    remark(*remarks)
    candidates = {
        name: estimator
        for name, estimator in candidates.items()
        if _avoid_separation(name, estimator, training)
    }
    folds = FOLDS if len(training.y) <= MAX_ROWS_FOR_ALL_FOLDS else 2
    with warnings.catch_warnings():
        # Only the chosen model's warnings matter, and its final fit will give them again.
        warnings.simplefilter("ignore", GlassfitWarning)
        comparison = compare(candidates, training.X, training.y, folds, **training.scoring)
    remark(
        comparison.table.drop(columns="seconds").to_string(float_format=format_number, na_rep="")
    )
    training.remarks.append(
        f"Of the models tried ({', '.join(candidates)}), {comparison.simplest} was the simplest "
        f"model that tied with the best in {folds}-fold cross-validation. Its measured accuracy is "
        "slightly optimistic, because the same rows were used to choose it."
    )
    remark(training.remarks[-1])
    return candidates[comparison.simplest]


def _avoid_separation(name: str, estimator: "Estimator[Any]", training: TrainingData) -> bool:
    """Give a candidate Firth's correction if it would be separated. Return whether it is usable.

    A separated fit can score well on held-out rows, but its coefficients mean nothing.
    """
    from sklearn.base import clone

    from glassfit.models.glm.separation_messages import SEPARATION

    def is_separated() -> bool:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", GlassfitWarning)
            fitted = _fit(clone(estimator), training.X, training.y, training.weights)
        return any(SEPARATION.match(note.text) for note in fitted.remarks if note.caution)

    try:
        if "firth" not in estimator.get_params() or not is_separated():
            return True
    except GlassfitError:  # the comparison reports it
        return True
    estimator.set_params(firth=True)
    try:
        usable = not is_separated()
    except GlassfitError:
        usable = False
    outcome = "was tried with Firth's correction" if usable else "was left out"
    training.remarks.append(
        f"Some outcomes never occur in part of the data (separation), so {name} {outcome}."
    )
    remark(training.remarks[-1])
    return usable


def _save(model: "FittedModel", output: str | None) -> None:
    if output is not None:
        from glassfit.io.saving import save

        save(model.estimator, output)
        remark(f"Saved the model to {output}.")
