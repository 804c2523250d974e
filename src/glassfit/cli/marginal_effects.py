"""The `marginal-effects` command."""

from typing import Any

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.console import showing_progress
from glassfit.cli.effect_options import frame_text, read_rows, show
from glassfit.cli.inputs import find_column, find_listed, load_model
from glassfit.cli.outputs import check_outputs, file_name


@click.command("marginal-effects")
@flags.model_and_data
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Average within each group. Can be repeated."
)
@flags.columns("Give the effects of only these.")
@effect_options.target_class
@flags.weights
@flags.output("Write CSV to this file instead of printing a table.")
@flags.level
@flags.json
@flags.reading
def marginal_effects(
    model: str,
    data: str,
    by: tuple[str, ...],
    columns: tuple[str, ...],
    label: str | None,
    weights: str | None,
    output: str | None,
    level: float,
    as_json: bool,
    **reading: Any,
) -> None:
    """Give each column's average effect over DATA.

    A number's effect is its mean slope, and a level's is its mean difference from the first level.
    Both are in the target's units, or in probability.
    """
    from glassfit.explanation.column_values import class_position, output_name

    check_outputs([file_name(output)], [model, data])
    fitted = load_model(model)
    rows = read_rows(data, reading, fitted)
    with showing_progress():
        effects = fitted.estimator.marginal_effects(
            rows,
            [find_column(name, rows) for name in by],
            columns=find_listed(columns, rows) or None,
            target_class=label,
            level=level,
            sample_weight=None if weights is None else rows[find_column(weights, rows)],
        )
    quantity = "the probability of each class"
    if effects.index.nlevels == 1 + len(by):
        quantity = output_name(fitted, fitted.output(None, class_position(fitted, label)))
    title = f"Average marginal effects on {quantity}, over {effects.attrs['rows']:,} rows"
    names = [f"by {n}" if n in ("term", *effects) else n for n in effects.index.names[1:]]
    frame = effects.rename_axis(["term", *names]).reset_index()
    show(frame_text(title, frame), frame, output, as_json)
