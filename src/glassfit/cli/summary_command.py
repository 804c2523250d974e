"""The `summary` command."""

import click

from glassfit.cli import flags
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, print_summary


@click.command()
@click.argument("model")
@flags.device
@flags.json
def summary(model: str, as_json: bool) -> None:
    """Print what a saved MODEL learned, and from which data."""
    check_outputs([], [model])
    print_summary(load_model(model), as_json)
