"""The `coefficient-table` command."""

from pathlib import Path

import click

from glassfit.cli import flags
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name, open_output

_FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".tex": "latex", ".csv": "csv"}


@click.command("coefficient-table")
@click.argument("models", nargs=-1, required=True)
@click.option(
    "--title", multiple=True, metavar="TITLE", help="A column's title. Give one for each model."
)
@click.option("--term", multiple=True, metavar="TERM", help="Show only this term. Can be repeated.")
@click.option(
    "--statistic", multiple=True, metavar="NAME", help="Show this fit statistic. Can be repeated."
)
@click.option("--star", multiple=True, type=float, help="A p-value for a star. Can be repeated.")
@click.option("--digits", type=int, default=3, show_default=True, help="The number of decimals.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(_FORMATS.values())),
    help="The default follows the extension of --output, or is text.",
)
@flags.output("Write the table to this file.", metavar="FILE")
def coefficient_table(
    models: tuple[str, ...],
    title: tuple[str, ...],
    term: tuple[str, ...],
    statistic: tuple[str, ...],
    star: tuple[float, ...],
    digits: int,
    kind: str | None,
    output: str | None,
) -> None:
    """Put saved MODELS side by side in a regression table.

    The table has standard errors and stars. In place of a model, give a .csv file that the
    marginal-effects command wrote.
    """
    from glassfit.display import side_by_side

    if title and not len(title) == len(set(title)) == len(models):
        raise click.UsageError("Give a different --title for each model, or none.")
    check_outputs([file_name(output)], models)
    sources = [_source(path) for path in models]
    table = side_by_side.coefficient_table(
        dict(zip(title, sources, strict=True)) if title else sources,
        terms=term or None,
        statistics=statistic or None,
        stars=star or (0.05, 0.01, 0.001),
        digits=digits,
    )
    kind = kind or _FORMATS.get(Path(output or "").suffix.lower(), "text")
    with open_output(output) as file:
        file.write(getattr(table, f"to_{kind}")().encode())


def _source(path: str) -> object:
    """Return a saved model, or a file of estimates indexed by the columns before `estimate`."""
    from glassfit.io.reading import read_table

    if Path(path).suffix.lower() != ".csv":
        return load_model(path).estimator
    frame = read_table(path)
    labels = list(frame.columns[: list(frame).index("estimate")]) if "estimate" in frame else []
    return frame.set_index(labels) if labels else frame
