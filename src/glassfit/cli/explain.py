"""The `explain` command."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import flags
from glassfit.cli.console import showing_progress
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name, write_plot
from glassfit.cli.streaming import Stream, write_slices

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.explanation import Explanation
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
@click.option("--class", "label", metavar="CLASS", help="The class to explain, for a classifier.")
@click.option(
    "--scale",
    type=click.Choice(["link", "target", "probability"]),
    help="What the contributions add up to: the prediction (target), a class's probability, or the "
    "model's own sum (link), such as the log-odds. A log link is also shown as multipliers.",
)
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
    output: str | None,
    level: float,
    as_json: bool,
    plot: str | None,
    **reading: Any,
) -> None:
    """Explain the predictions for DATA, column by column.

    With --row, print that row's contributions; --plot draws them as bars. Without --row, or with
    --output, write CSV with a line for each row and column. Without --row, --plot draws the
    distribution of each column's contributions.
    """
    from glassfit.cli.explanation_output import ContributionSample, output_slices
    from glassfit.display.terminal import explanation_text

    check_outputs([file_name(output)], [model, data], plot)
    fitted, sample = load_model(model), ContributionSample()
    stream = Stream(data, reading, fitted)
    slices = partial(output_slices, level=level, as_json=as_json)

    def explain_chunk(rows: "pd.DataFrame") -> "Explanation":
        explanation = fitted.estimator.explain(rows, target_class=label, scale=scale)
        if plot is not None:
            sample.add(explanation)
        return explanation

    if row is None:
        stream.write(explain_chunk, slices, output, as_json)
        write_plot(lambda: sample.plot(top), plot)
        return
    table = stream.row(row)
    with showing_progress():
        explanation = explain_chunk(table)
    if output is None and not as_json:
        click.echo(explanation_text(fitted, table, explanation, level, top))
    else:
        write_slices(slices(explanation), output, as_json)
    write_plot(lambda: explanation.plot(top=top, level=level), plot)
