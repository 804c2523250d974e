"""The `models` command."""

import click

from glassfit.models import registry


@click.command()
def models() -> None:
    """List the models and what each is for, starting with the simplest to explain."""
    from glassfit.core.summary import Grid

    header, *rows = registry.catalogue()
    click.echo(Grid("Models", header, tuple(rows)).text_form())
