"""The sizes past which input is refused, before the work or the memory that it would take."""

from glassfit.errors import GlassfitError

MAX_COLUMNS = 200_000
# Of any one matrix that is made whole: 2 GB of doubles.
MAX_CELLS = 250_000_000
# Between these sizes, the squares of a target and their sums neither overflow nor vanish.
SMALLEST_TARGET, LARGEST_TARGET = 1e-120, 1e120
# Up to this size, the sum of a column cannot overflow.
LARGEST_CELL = 1e290


def check_columns(count: int) -> None:
    """Refuse a table of too many columns."""
    if count > MAX_COLUMNS:
        raise GlassfitError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some out, "
            "such as the rarest words."
        )


def check_cells(rows: int, width: int, what: str, cure: str) -> None:
    """Refuse a matrix that is too large; `what` says whose it is, and `cure` the way round."""
    if rows * width > MAX_CELLS:
        raise GlassfitError(
            f"{what} would take {rows:,} × {width:,} numbers, which is over the limit of "
            f"{MAX_CELLS:,} cells. {cure}"
        )
