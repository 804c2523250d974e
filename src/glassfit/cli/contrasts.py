"""The `contrasts` command."""

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.effect_options import frame_text, show
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name


@click.command()
@click.argument("model")
@click.argument("column")
@click.option(
    "--adjust",
    type=click.Choice(["tukey", "holm", "bonferroni", "none"]),
    default="tukey",
    show_default=True,
    help="The correction for the number of pairs.",
)
@flags.output("Write CSV to this file instead of printing a table.")
@effect_options.own_level
@flags.json
def contrasts(
    model: str, column: str, adjust: str, output: str | None, level: float | None, as_json: bool
) -> None:
    """Compare each pair of the levels of COLUMN."""
    from glassfit.models.linear.post_estimation.level_contrasts import pairwise_table

    check_outputs([file_name(output)], [model])
    frame = pairwise_table(load_model(model).estimates(), column, adjust, level).reset_index()
    show(frame_text(f"Pairwise contrasts (correction: {adjust})", frame), frame, output, as_json)
