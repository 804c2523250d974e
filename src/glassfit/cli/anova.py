"""The `anova` command."""

import click

from glassfit.cli import flags
from glassfit.cli.effect_options import frame_text, show
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name


@click.command()
@click.argument("smaller")
@click.argument("larger", nargs=-1, required=True)
@flags.output("Write CSV to this file instead of printing a table.")
@flags.json
def anova(smaller: str, larger: tuple[str, ...], output: str | None, as_json: bool) -> None:
    """Test nested regressions against each other.

    The test asks whether each LARGER model fits better than the one before it.
    """
    from glassfit.evaluation import nested_models

    paths = [smaller, *larger]
    check_outputs([file_name(output)], paths)
    result = nested_models.anova(*(load_model(path).estimator for path in paths))
    frame = result.reset_index().assign(model=paths)
    shown = frame.astype(object).where(frame.notna(), "")
    show(frame_text(f"Test: {result.attrs['test']}", shown), frame, output, as_json)
