"""The `test` command."""

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.effect_options import frame_text, show
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name


@click.command("test")
@click.argument("model")
@click.argument("hypotheses", nargs=-1, required=True)
@flags.output("Write CSV to this file instead of printing a table.")
@effect_options.own_level
@flags.json
def hypothesis(
    model: str, hypotheses: tuple[str, ...], output: str | None, level: float | None, as_json: bool
) -> None:
    """Test a hypothesis about a regression's coefficients.

    Write it as "a - b = 0". Several hypotheses are tested jointly. Put -- before one that starts
    with a minus sign.
    """
    from glassfit.models.linear.post_estimation.hypotheses import hypothesis_table

    check_outputs([file_name(output)], [model])
    result = hypothesis_table(load_model(model).estimates(), hypotheses, level)
    title, frame = f"Wald test ({result.attrs['distribution']})", result.reset_index()
    show(frame_text(title, frame), frame, output, as_json)
