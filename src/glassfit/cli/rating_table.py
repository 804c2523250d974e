"""The `rating-table` command."""

from typing import Any

import click

from glassfit.cli import effect_options, flags
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, print_result, write_table


@click.command("rating-table")
@click.argument("model")
@click.argument("data", required=False)
@click.option("--bands", default=10, show_default=True, help="The most bands for one column.")
@click.option(
    "--edges",
    multiple=True,
    callback=flags.parse_pairs,
    metavar="COLUMN=A,B,...",
    help="Your own edges for the bands of a column. Can be repeated.",
)
@effect_options.target_class
@click.option("--points-to-double", type=float, help="The points that double the odds, such as 20.")
@click.option(
    "--anchor", type=(float, float), metavar="POINTS ODDS", help="A score and its odds: 600 50."
)
@flags.output("Write the table to this file as CSV, with all its digits.")
@flags.json
@flags.reading
def rating_table(
    model: str,
    data: str | None,
    bands: int,
    edges: dict[str, str],
    label: str | None,
    points_to_double: float | None,
    anchor: tuple[float, float] | None,
    output: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write an additive MODEL as points or multipliers.

    The table has a line for each level or band, and states the error that banding adds. With DATA,
    the bands are placed and the error is measured on those rows.
    """
    from glassfit.explanation.rating import rating_table
    from glassfit.io.writing import as_records

    check_outputs([output], [model, *filter(None, [data])])
    fitted = load_model(model)
    result = rating_table(
        fitted.estimator,
        None if data is None else effect_options.read_rows(data, reading, fitted),
        bands=bands,
        edges={name: [part.strip() for part in text.split(",")] for name, text in edges.items()},
        target_class=label,
        points_to_double=points_to_double,
        anchor=anchor,
    )
    names = ("subject", "unit", "base", "typical_error", "largest_error")
    facts = {name: getattr(result, name) for name in names}
    print_result(result, as_json, **facts, table=as_records(result.table))
    write_table(result.table, output)
