"""The part of every summary that describes how each column was interpreted."""

from glassfit.core.summary import Block, Grid, Note
from glassfit.errors import counted, listing
from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical, Column, describe_cell
from glassfit.tables.schema import Schema

_MOST_COLUMNS_LISTED = 100


def data_blocks(schema: Schema, reference: Floats) -> list[Block]:
    """List each column's kind, number of missing values, reference value and training range."""
    rows = tuple(
        (str(column.name), _kind(column), column.gaps, describe_cell(column, cell), _seen(column))
        for column, cell in zip(schema.columns[:_MOST_COLUMNS_LISTED], reference, strict=False)
    )
    blocks: list[Block] = [
        Grid("Columns", ("column", "kind", "missing", "reference", "values seen"), rows)
    ]
    if rest := schema.columns[_MOST_COLUMNS_LISTED:]:
        missing = counted(sum(column.gaps for column in rest), "missing value")
        blocks.append(
            Note(f"There are {counted(len(rest), 'more column')}, with {missing} in all.")
        )
    if any(column.gaps for column in schema.columns):
        blocks.append(
            Note(
                "Rows with missing values were kept. Unless stated otherwise above, being missing "
                "has its own effect in a numeric column and is a level in a categorical one."
            )
        )
    return blocks


def _kind(column: Column) -> str:
    return "category" if isinstance(column, Categorical) else column.unit


def _seen(column: Column) -> str:
    if isinstance(column, Categorical):
        return listing(column.labels, 4)
    if column.constant:
        return f"always {describe_cell(column, column.low)}"
    return f"{describe_cell(column, column.low)} to {describe_cell(column, column.high)}"
