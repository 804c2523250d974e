"""The `predict` command."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import flags, row_flags
from glassfit.cli.inputs import find_column, load_model
from glassfit.cli.kept_columns import KeptColumns, keep_flag, with_kept
from glassfit.cli.outputs import check_outputs, file_name
from glassfit.cli.streaming import Stream, row_slices
from glassfit.errors import GlassfitError

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pandas as pd


@click.command()
@flags.model_and_data
@flags.output("Write to this file instead of standard output.")
@flags.level
@flags.json
@click.option(
    "--kind",
    type=click.Choice(["prediction", "mean"]),
    default="prediction",
    show_default=True,
    help="A prediction interval for a new row, or a confidence interval for the mean of such rows.",
)
@click.option(
    "--weights",
    metavar="COLUMN",
    help="Each row's number of trials, or its sample weight. It sets the interval's width.",
)
@row_flags.threshold
@keep_flag
@flags.scheduler
@flags.reading
def predict(
    model: str,
    data: str,
    output: str | None,
    level: float,
    kind: str,
    weights: str | None,
    threshold: float | None,
    keep: tuple[str, ...],
    as_json: bool,
    **reading: Any,
) -> None:
    """Predict each row of DATA with a saved MODEL.

    The result is CSV with the columns prediction, lower, upper and notes. For a classifier, the
    probability of each class replaces lower and upper.
    """
    from glassfit.evaluation.thresholds import check_two_classes, checked_threshold, decide
    from glassfit.io.writing import as_records

    check_outputs([file_name(output)], [model, data])
    fitted = load_model(model)
    kept = KeptColumns(keep, fitted)
    if threshold is not None:
        check_two_classes(fitted.target, "threshold")
        checked_threshold(threshold)
    if weights is not None and fitted.model_class.task == "classification":
        raise GlassfitError("--weights sets the width of intervals, and a classifier has none.")

    def predict_chunk(rows: "pd.DataFrame") -> "pd.DataFrame":
        if weights is None:
            table = fitted.prediction_table(rows, level, kind)
        else:
            own = rows[find_column(weights, rows)]
            table = fitted.estimator.predict_interval(rows, level, kind, sample_weight=own)
        if threshold is not None:
            table["prediction"] = decide(table, fitted.target, threshold)
        return with_kept(table.assign(notes=fitted.estimator.notes(rows)), kept.of(rows))

    def slices(result: "pd.DataFrame") -> "Iterator[Any]":
        for rows in row_slices(*result.shape):
            yield as_records(result.iloc[rows]) if as_json else result.iloc[rows]

    with kept.reading(reading) as with_text:
        Stream(data, with_text, fitted).write(predict_chunk, slices, output, as_json)
