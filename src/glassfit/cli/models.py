"""The `models` command."""

import click

from glassfit.models import registry


@click.command()
def models() -> None:
    """List the models and their uses, simplest first."""
    from glassfit.core.summary import Grid

    header, *rows = registry.catalogue()
    click.echo(Grid("Models", header, tuple(rows)).text_form())
