"""The largest tables that are read. A small file may claim a table that fills any memory."""

from glassfit.errors import GlassfitError

MAX_COLUMNS = 100_000
MAX_SHEET_CELLS = 50_000_000
MAX_WHOLE_PARQUET_BYTES = 16 * 2**30
# What the process that opens a workbook may take: so much, and so much for each MB of the file.
WORKBOOK_MEGABYTES = (1_024, 200)
WORKBOOK_SECONDS = (60, 10)


def check_width(columns: int, hint: str = "") -> None:
    """Refuse a table that is too wide, before any work is done for each column."""
    if columns > MAX_COLUMNS:
        raise GlassfitError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.{hint}"
        )
