"""Limits on the size of the input, which are checked before the time or memory is spent."""

from glassfit.errors import GlassfitError, counted

MAX_COLUMNS = 200_000
# The limit for any one dense matrix: 2 GB of float64.
MAX_CELLS = 250_000_000
# Between these sizes, the squares of a target and their sums neither overflow nor underflow.
SMALLEST_TARGET, LARGEST_TARGET = 1e-120, 1e120
# Up to this size, the sum of a column cannot overflow.
LARGEST_CELL = 1e290


def check_rows(count: int, noun: str = "row") -> None:
    """Raise an error if a table has too few rows to fit on."""
    if count < 2:
        raise GlassfitError(
            f"A model needs at least 2 rows, and the table has {counted(count, noun)}."
        )


def check_columns(count: int) -> None:
    """Raise an error if a table has too many columns."""
    if count > MAX_COLUMNS:
        raise GlassfitError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some out. "
            "For word counts, for example, drop the rarest words."
        )


def check_cells(rows: int, width: int, what: str, remedy: str) -> None:
    """Raise an error if a matrix would be too large. `what` names it in the message."""
    if rows * width > MAX_CELLS:
        raise GlassfitError(
            f"{what} would take {rows:,} × {width:,} numbers, which is over the limit of "
            f"{MAX_CELLS:,} cells. {remedy}"
        )
