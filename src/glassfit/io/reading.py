"""Reading a table from a file as people save it."""

import io
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from glassfit.errors import GlassfitError, warn
from glassfit.io.tables import formats
from glassfit.io.tables.cells import Grid
from glassfit.io.tables.column_types import convert
from glassfit.io.tables.decoding import read_blocks
from glassfit.io.tables.delimited import read_delimited
from glassfit.io.tables.file_conventions import Settled
from glassfit.io.tables.names import settle_names
from glassfit.io.tables.parquet import read_parquet
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.totals import add_to_tallies, drop_totals, remark_on_totals
from glassfit.io.tables.workbooks import read_workbook

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

_BLOCK_BYTES = 1 << 20


class Piece(NamedTuple):
    """Some rows, indexed by their positions in the whole table, and the remarks on them."""

    table: pd.DataFrame
    remarks: list[str]
    is_last: bool


def read_table(
    source: Source,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    types: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table from delimited text, a workbook (xlsx, xls, ods) or a Parquet file.

    Every option is inferred when it is left out. Whatever is changed or left out in reading is
    reported as a `GlassfitWarning`.

    Parameters
    ----------
    source : path or file object
        The file, whose format is told from its content, or a folder of Parquet files.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0.
    separator : str, optional
        The character between cells. A space stands for any run of spaces.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as 1.200.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of dates such as 03/04/2024.
    encoding : str, optional
        Needed only for text that is not UTF-8, UTF-16 or Windows-1252.
    header : bool, optional
        Whether the table starts with names. Without them the columns are `column_1`, `column_2`
        and so on.
    types : mapping, optional
        Column names to "number", "text", "date" or "boolean". Cells that are not of a column's
        type become gaps.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers, booleans, dates or strings, with NaN or NaT for gaps.

    Raises
    ------
    GlassfitError
        If the file cannot be read, or can be read in more than one way. The message names the
        place, and the option that settles it.
    """
    options = Options(sheet, separator, decimal, date_order, encoding, header, types or {})
    ((table, remarks, _),) = read_pieces(source, options, whole=True)
    for remark in remarks:
        warn(remark)
    return table


def read_pieces(
    source: Source, options: Options, needed: Collection[str] | None = None, whole: bool = False
) -> Iterator[Piece]:
    """Read a table in pieces of bounded size, or `whole` as one. A workbook is always one.

    The `needed` columns, or all if the table lacks one of them, get the values that they would if
    it were read whole. Where that cannot be done, an error names the option that is wanted.
    """
    remarks: list[str] = []
    settled = Settled(needed)
    with ExitStack() as stack:
        for table, is_last in _tables(source, options, settled, whole, remarks, stack):
            table.index = pd.RangeIndex(settled.rows, settled.rows + len(table))
            settled.rows += len(table)
            yield Piece(table, remarks.copy(), is_last)
            remarks.clear()


def _tables(
    source: Source,
    options: Options,
    settled: Settled,
    whole: bool,
    remarks: list[str],
    stack: ExitStack,
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Choose the reader by the start of the file. `stack` closes what is opened."""
    path = None
    file: Any
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        if os.fspath(source) and path.is_dir():
            return read_parquet(path, options, settled, whole, remarks)
        file = stack.enter_context(_open(os.fspath(source)))
    elif hasattr(source, "read"):
        file = source
    else:
        raise GlassfitError(
            f"A table is read from a path or a file, not a {type(source).__name__}."
        )
    blocks = iter([_read_all(file)]) if whole else read_blocks(file, _BLOCK_BYTES)
    first = next(blocks, b"")
    start = first[:16] if isinstance(first, bytes) else b""
    formats.refuse_compressed(start)

    grids: Iterable[Grid]
    if start.startswith(formats.PARQUET):
        stored: Path | IO[bytes]
        if whole:
            stored = io.BytesIO(first)
        elif path and path.is_file():
            stored = path
        else:
            # Parquet's index is at its end, and a pipe cannot be wound back.
            stored = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            stored.write(first)
            shutil.copyfileobj(file, stored)
        return read_parquet(stored, options, settled, whole, remarks)
    if start.startswith(formats.WORKBOOKS):
        formats.refuse_other_archives(data := b"".join([first, *blocks]))
        grids = [read_workbook(data, options, remarks)]
    else:
        grids = read_delimited(chain([first], blocks), options, remarks)
    return ((_typed(grid, options, settled, remarks), grid.is_last) for grid in grids)


def _typed(grid: Grid, options: Options, settled: Settled, remarks: list[str]) -> pd.DataFrame:
    if grid.is_last:
        grid = drop_totals(grid, settled.tallies, remarks)
    settled.begin(grid)
    grid = settle_names(grid, options, settled, remarks)
    if not set(settled.needed or ()) <= set(grid.names):
        settled.needed = None  # a model may yet take the columns by their order
    table = pd.DataFrame(convert(grid, options, settled, remarks), copy=False)
    remark_on_totals(table, grid, settled.rows, settled.tallies, remarks)
    if not grid.is_last:
        add_to_tallies(table, settled.tallies)
    return table


def _open(name: str) -> IO[bytes]:
    try:
        return open(os.path.expanduser(name), "rb")
    except FileNotFoundError:
        raise GlassfitError(f"There is no file {name!r}.") from None
    except OSError as error:
        raise GlassfitError(f"Cannot read {name!r}: {error.strerror}.") from None


def _read_all(file: IO[Any]) -> Any:
    try:
        return file.read()
    except UnicodeError as error:
        message = f"The file was opened in the wrong encoding ({error}). Open it as binary."
        raise GlassfitError(message) from None
