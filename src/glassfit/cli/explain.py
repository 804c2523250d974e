"""The `explain` command."""

from typing import TYPE_CHECKING, Any, Literal

import click

from glassfit.cli import effect_options, explanation_flags, flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import STANDARD_STREAM, load_model
from glassfit.cli.kept_columns import KeptColumns, keep_flag
from glassfit.cli.outputs import check_outputs, file_name, write_plot
from glassfit.cli.streaming import Stream, write_slices
from glassfit.errors import GlassfitError, counted

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pandas as pd

    from glassfit.core.explanation import Explanation
    from glassfit.core.fitted_model import FittedModel
    from glassfit.core.scales import ScaleOption


@click.command()
@flags.model_and_data
@click.option("--row", type=int, metavar="N", help="Explain only this row. The first row is 0.")
@click.option(
    "--top",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="K",
    help="Show the K largest contributions. With --row, the others are added up in one line.",
)
@effect_options.target_class
@explanation_flags.scale
@click.option(
    "--method",
    type=click.Choice(["auto", "shapley"]),
    default="auto",
    show_default=True,
    help="The model's own explanation where it has one, or Shapley values.",
)
@click.option("--reference", metavar="TABLE", help="Measure from the rows of this table.")
@click.option(
    "--reference-row",
    type=click.IntRange(0),
    metavar="N",
    help="Measure from this row of DATA, or of the --reference table.",
)
@explanation_flags.group
@click.option(
    "--reasons",
    type=click.IntRange(1),
    metavar="K",
    help="List only each row's K strongest reasons, with a sentence for each.",
)
@click.option(
    "--direction",
    type=click.Choice(["up", "down"]),
    help="Whether the reasons push the output up, which is the default, or down.",
)
@keep_flag
@flags.output("Write to this file instead of standard output.")
@flags.level
@flags.json
@flags.plot
@flags.scheduler
@flags.reading
def explain(
    model: str,
    data: str,
    row: int | None,
    top: int,
    label: str | None,
    scale: "ScaleOption | None",
    method: Literal["auto", "shapley"],
    reference: str | None,
    reference_row: int | None,
    groups: dict[str, str],
    reasons: int | None,
    direction: Literal["up", "down"] | None,
    keep: tuple[str, ...],
    output: str | None,
    level: float,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Explain the predictions for DATA, column by column.

    With --row, print that row's contributions; --plot draws them as bars. Without --row, or with
    --output, write CSV with a line for each row and column. Without --row, --plot draws the
    distribution of each column's contributions. A log link is also shown as multipliers.
    """
    from glassfit.cli.explanation_output import (
        ContributionSample,
        output_slices,
        reason_slices,
        reasons_text,
    )
    from glassfit.display.terminal import explanation_text

    if direction and not reasons:
        raise GlassfitError("--direction needs --reasons.")
    check_outputs([file_name(output)], [model, data, *filter(None, [reference])], plot)
    fitted, sample = load_model(model), ContributionSample()
    kept, origin = (
        KeptColumns(keep, fitted),
        _reference(reference, reference_row, data, reading, fitted),
    )
    options: dict[str, Any] = {
        "method": method,
        "groups": explanation_flags.groups_of(groups, fitted),
    }

    def explain_chunk(rows: "pd.DataFrame") -> "tuple[Explanation, pd.DataFrame]":
        explanation = fitted.estimator.explain(
            rows, target_class=label, scale=scale, reference=origin, **options
        )
        if plot is not None:
            sample.add(explanation)
        return explanation, kept.of(rows)

    def slices(result: "tuple[Explanation, pd.DataFrame]") -> "Iterator[Any]":
        if reasons:
            return reason_slices(*result, reasons, direction or "up", as_json)
        return output_slices(*result, level, as_json)

    with kept.reading(reading) as with_text:
        stream = Stream(data, with_text, fitted)
        if row is None:
            stream.write(explain_chunk, slices, output, as_json)
            write_plot(lambda: sample.plot(top), plot)
            return
        table = stream.row(row)
    with showing_progress():
        explanation, identifiers = explain_chunk(table)
    if output is not None or as_json:
        write_slices(slices((explanation, identifiers)), output, as_json)
    elif reasons:
        click.echo(reasons_text(explanation, identifiers, reasons, direction or "up"))
    else:
        click.echo(explanation_text(fitted, table, explanation, level, top, identifiers, origin))
    write_plot(lambda: explanation.plot(top=top, level=level), plot)


def _reference(
    path: str | None, row: int | None, data: str, reading: dict[str, Any], model: "FittedModel"
) -> "pd.DataFrame | None":
    """Return the rows that --reference and --reference-row ask for, if any."""
    if path is None and row is None:
        return None
    if data == STANDARD_STREAM == (path or data):
        raise GlassfitError("Standard input is read only once. Name a file with --reference.")
    if path is None and row is not None:
        return Stream(data, reading, model).row(row)
    (table,) = explanation_flags.read_tables([path or data], reading, model)
    if row is not None and row >= len(table):
        raise GlassfitError(
            f"There is no row {row}: {path} has {counted(len(table), 'row')}, counted from 0."
        )
    return table if row is None else table.iloc[[row]]
