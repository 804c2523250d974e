"""Limits on the size of a table. Even a small file can describe a table that fills the memory."""

from glassfit.errors import GlassfitError

MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 8 * 2**20
# Excel may write a million empty rows below a table, and some files have one after every row.
MAX_EXTRA_BLANK_LINES = 2_000_000
# What a workbook may unpack to: a fixed part, and a multiple of the file's size.
WORKBOOK_UNPACKED_BYTES = (64 * 2**20, 250)
MAX_SHEET_CELLS = 50_000_000
MAX_WHOLE_PARQUET_BYTES = 16 * 2**30
# The limits of the process that opens a workbook: a fixed part, and a part per MB of the file.
WORKBOOK_MEGABYTES = (1_024, 200)
WORKBOOK_SECONDS = (60, 10)


def check_width(columns: int, hint: str = "") -> None:
    """Refuse a table that is too wide, before any work is done for each column."""
    if columns > MAX_COLUMNS:
        raise GlassfitError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.{hint}"
        )
