"""The `to-sql` command."""

import click

from glassfit.cli import effect_options, flags, row_flags
from glassfit.cli.inputs import load_model
from glassfit.cli.outputs import check_outputs, file_name, open_output


@click.command("to-sql")
@click.argument("model")
@click.argument("table")
@click.option("--dialect", required=True, metavar="NAME", help="sqlite, duckdb or postgres.")
@click.option("--schema", metavar="NAME", help="The database schema that holds TABLE.")
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN",
    help="Copy this column of TABLE, such as an identifier, to the result. Can be repeated.",
)
@click.option("--contributions", is_flag=True, help="Add the base and each column's contribution.")
@effect_options.target_class
@row_flags.threshold
@flags.output("Write to this file instead of standard output.", metavar="SQL")
def to_sql(
    model: str,
    table: str,
    dialect: str,
    schema: str | None,
    keep: tuple[str, ...],
    contributions: bool,
    label: str | None,
    threshold: float | None,
    output: str | None,
) -> None:
    """Write a saved MODEL as a SQL query that scores TABLE.

    The query is one SELECT, with the column prediction and, for a classifier, the probability of
    each class. It is written in UTF-8, without a semicolon, so that it can be part of a larger
    statement.
    """
    from glassfit.io.sql.sql_export import to_sql

    check_outputs([file_name(output)], [model])
    query = to_sql(
        load_model(model).estimator,
        table if schema is None else (schema, table),
        dialect,
        keep=keep,
        contributions=contributions,
        target_class=label,
        threshold=threshold,
    )
    with open_output(output) as file:
        file.write(f"{query}\n".encode())
