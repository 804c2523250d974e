"""The `what-would-change` command."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.console import remark, showing_progress
from glassfit.cli.effect_options import listed_values, read_rows, show
from glassfit.cli.inputs import find_column, load_model
from glassfit.cli.outputs import check_outputs, file_name, write_plot, write_table
from glassfit.cli.streaming import Stream
from glassfit.errors import GlassfitError

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.explanation.changes import Changes
    from glassfit.tables.schema import Schema


@click.command("what-would-change")
@flags.model_and_data
@click.option("--below", type=float, help="The goal: a prediction or probability below this.")
@click.option("--above", type=float, help="The goal: a prediction or probability above this.")
@click.option(
    "--vary",
    multiple=True,
    metavar="COLUMN[=LOW..HIGH]",
    help="A column that may change: within its training range, between two bounds, or among listed "
    "values as in job=clerk,nurse. Can be repeated. The default is every column.",
)
@effect_options.target_class
@click.option("--row", type=int, metavar="N", help="Use only this row. The first row is 0.")
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN",
    help="Copy this column, such as an ID, to the output.",
)
@flags.output(
    "Write a line of CSV for each change to this file, instead of printing the first few."
)
@click.option("--changed-rows", metavar="CSV", help="Also write DATA with the changes made.")
@flags.json
@flags.plot
@flags.reading
def what_would_change(
    model: str,
    data: str,
    below: float | None,
    above: float | None,
    vary: tuple[str, ...],
    label: str | None,
    row: int | None,
    keep: tuple[str, ...],
    output: str | None,
    changed_rows: str | None,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Find what would bring each prediction to a goal.

    The answer is the fewest and smallest changes to each row of DATA. It describes the MODEL, not
    causes. --plot draws the first row that has a change.
    """
    import glassfit as gf
    from glassfit.explanation.changes import NOT_CAUSES

    check_outputs([file_name(output), changed_rows], [model, data], plot)
    fitted = load_model(model)
    allowed = dict(_parse_vary(fitted.schema, text) for text in vary) or None
    rows = (
        read_rows(data, reading, fitted) if row is None else Stream(data, reading, fitted).row(row)
    )
    kept = rows[[find_column(name, rows) for name in dict.fromkeys(keep)]]
    with showing_progress():
        changes = gf.what_would_change(
            fitted.estimator, rows, below=below, above=above, vary=allowed, target_class=label
        )
    show(changes, _lines(changes, kept), output, as_json)
    if output is not None or as_json:
        remark(NOT_CAUSES)
    write_table(changes.rows, changed_rows)
    write_plot(changes.plot, plot)


def _parse_vary(schema: "Schema", text: str) -> tuple[Any, Any]:
    """Return a column's name and its entry in `vary`."""
    from glassfit.explanation.column_values import column_position
    from glassfit.tables.columns import Categorical

    names = {str(name): name for name in schema.names}
    if text in names:
        return names[text], None
    starts = (name for name in names if text.startswith(f"{name}="))
    name = max(starts, key=len, default=text.partition("=")[0])
    column, given = schema.columns[column_position(schema, name, "vary")], text[len(name) + 1 :]
    if isinstance(column, Categorical):
        return column.name, listed_values(column, given)
    low, dots, high = given.partition("..")
    if dots:
        return column.name, (low.strip() or None, high.strip() or None)
    try:
        return column.name, set(listed_values(column, given))
    except GlassfitError as error:
        raise GlassfitError(
            f"Cannot read --vary {text}. Write bounds as {name}=LOW..HIGH, or list the values with "
            "commas."
        ) from error


def _lines(changes: "Changes", kept: "pd.DataFrame") -> "pd.DataFrame":
    """Return a line for each change, and one for each row that has none."""
    outcomes = changes.outcomes.rename_axis("row").reset_index()
    lines = outcomes.merge(changes.table[["row", "column", "old", "new"]], how="left", on="row")
    lines = lines[
        ["row", "found", "column", "old", "new", "before", "after", "probability", "note"]
    ]
    kept = kept.rename(columns=lambda name: f"kept {name}" if name in lines.columns else name)
    return lines.join(kept, on="row")[["row", *kept.columns, *lines.columns[1:]]]
