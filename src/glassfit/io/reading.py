"""Reading a table from a file as people save it. The steps are in `glassfit.io.tables`."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from glassfit.errors import GlassfitError, warn
from glassfit.io.tables import formats
from glassfit.io.tables.cells import Grid
from glassfit.io.tables.column_types import convert_columns
from glassfit.io.tables.decoding import read_blocks, to_utf8
from glassfit.io.tables.delimited import read_delimited
from glassfit.io.tables.names import name_columns
from glassfit.io.tables.parquet import read_parquet
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.read_state import ReadState
from glassfit.io.tables.standard_csv import to_standard_csv
from glassfit.io.tables.statistical_files import read_statistical
from glassfit.io.tables.totals import add_to_totals, drop_totals, remarks_on_totals
from glassfit.io.tables.workbooks import read_workbook

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

_BLOCK_BYTES = 1 << 20


class Chunk(NamedTuple):
    """Some rows, indexed by their positions in the whole table, and the remarks about them."""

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
    header_row: int | None = None,
    skip_rows: Collection[int] | None = None,
) -> pd.DataFrame:
    """Read a table from delimited text, a workbook, or a Parquet, Stata, SAS or SPSS file.

    Every option that you leave out is inferred from the file. Titles, footnotes and rows of totals
    are left out, and numbers and dates are understood in the usual ways of writing them. The reader
    tells you what it changed or left out with a `GlassfitWarning`.

    Parameters
    ----------
    source : str, path or file object
        A file, or a folder of Parquet files. The format is recognised from the content.
    sheet : str or int, default=None
        The sheet of a workbook, by name or by position counted from 0. `None` reads the first
        visible sheet that has more than one row and more than one column.
    separator : str, default=None
        The character between cells, or "tab", or "space" for any run of spaces.
    decimal : {".", ","}, default=None
        The decimal mark. It is needed only if the file does not show what 1.200 means.
    date_order : {"dmy", "mdy", "ymd"}, default=None
        The order of day, month and year. It is needed only if the file does not show what
        03/04/2024 means.
    encoding : str, default=None
        The encoding of a text file. It is needed only if that is not UTF-8, UTF-16 with a
        byte-order mark, or Windows-1252.
    header : bool, default=None
        Whether the table starts with a row of names. With `False`, the columns are named
        `column_1`, `column_2` and so on.
    types : mapping of str to str, default=None
        The types of some columns, by name: "number", "text", "date", "duration" or "boolean". A
        cell that does not have its column's type becomes a missing value.
    header_row : int, default=None
        The row that holds the names, counted from 1 as a text editor or a spreadsheet shows it.
        Everything above it is left out.
    skip_rows : list of int, default=None
        The rows to leave out, counted in the same way, such as `[2]` for a row of units or
        questions below the names.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers, booleans, dates or strings. Missing values are as usual in pandas.

    Raises
    ------
    GlassfitError
        If the file cannot be read, or can be read in more than one way. The message names the
        line, the value and the option that resolves the ambiguity.

    See Also
    --------
    load : Open a saved model.

    Examples
    --------
    A file with semicolons, decimal commas, dates with the day first, and postal codes:

    >>> import io
    >>> import glassfit as gf
    >>> text = "zip;price;sold\\n01234;1.250,5;31.01.2024\\n99501;980;01.02.2024\\n"
    >>> gf.read_table(io.StringIO(text))
         zip   price       sold
    0  01234  1250.5 2024-01-31
    1  99501   980.0 2024-02-01

    Nothing in the next file shows whether 1.200 is 1.2 or 1200, so it needs `decimal`:

    >>> gf.read_table(io.StringIO("town;price\\nBonn;1.200\\n"), decimal=",")
       town  price
    0  Bonn   1200
    """
    skipped = () if skip_rows is None else skip_rows
    options = Options(
        sheet, separator, decimal, date_order, encoding, header, types or {}, header_row, skipped
    )
    ((table, remarks, _),) = read_table_chunks(source, options, whole=True)
    for remark in remarks:
        warn(remark)
    return table


def read_table_chunks(
    source: Source,
    options: Options,
    needed: Collection[str] | None = None,
    whole: bool = False,
    unreadable: dict[str, GlassfitError] | None = None,
) -> Iterator[Chunk]:
    """Read a table in chunks of bounded size, or `whole` as one chunk. Some formats are always one.

    The `needed` columns get the same values as if the table were read whole. If that is not
    possible, an error names the option to pass. All columns count as needed if `needed` is None or
    names a column that the table lacks. Any other column whose cells are invalid or ambiguous is
    read as text, with a remark, or with its error in `unreadable` if that is given.
    """
    state = ReadState(options, needed, unreadable)
    with ExitStack() as stack:
        for table, is_last in _read_any_format(source, state, whole, stack):
            table.index = pd.RangeIndex(state.rows, state.rows + len(table))
            state.rows += len(table)
            yield Chunk(table, state.remarks.copy(), is_last)
            state.remarks.clear()


def check_start(file: IO[bytes], options: Options, size: int) -> None:
    """Refuse text whose first `size` bytes are over a limit. This parses no cells, and is quick."""
    blocks = read_blocks(file, _BLOCK_BYTES)
    first = next(blocks, b"")
    formats.refuse_compressed(first)
    if first.startswith((formats.PARQUET, *formats.WORKBOOKS)) or formats.statistical_kind(first):
        return

    def start() -> Iterator[bytes]:
        for count, block in enumerate(chain([first], blocks), 1):
            yield block
            if count * _BLOCK_BYTES >= size:
                raise EOFError  # a normal end would be taken for the end of the file

    with suppress(EOFError):
        for _ in to_standard_csv(to_utf8(start(), options.encoding, []), options)[1]:
            pass


def _read_any_format(
    source: Source, state: ReadState, whole: bool, stack: ExitStack
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Choose the reader from the start of the file. `stack` closes the files that are opened."""
    path = None
    file: Any
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        if os.fspath(source) and path.is_dir():
            return read_parquet(path, state, whole)
        file = stack.enter_context(_open(os.fspath(source)))
    elif hasattr(source, "read"):
        file = source
    else:
        raise GlassfitError(
            f"A table is read from a path or a file, not a {type(source).__name__}."
        )
    blocks = read_blocks(file, _BLOCK_BYTES)
    first = next(blocks, b"")
    start = first[:16] if isinstance(first, bytes) else b""
    formats.refuse_compressed(start)

    def rewound() -> IO[bytes]:
        """Return the file from its start. These formats are not read in order, as a pipe is."""
        if path and path.is_file():
            file.seek(0)
            return file
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.writelines(chain([first], blocks))
        copy.seek(0)
        return copy

    if start.startswith(formats.PARQUET):
        return read_parquet(path if path and path.is_file() else rewound(), state, whole)
    if kind := formats.statistical_kind(start):
        return iter([(read_statistical(rewound(), kind, state), True)])
    grids: Iterable[Grid]
    if start.startswith(formats.WORKBOOKS):
        formats.check_archive(workbook := rewound())
        workbook.seek(0)
        grids = [read_workbook(workbook.read(), state.options, state.remarks)]
    else:
        grids = read_delimited(chain([first], blocks), state.options, state.remarks, whole)
    return ((_to_frame(grid, state), grid.is_last) for grid in grids)


def _to_frame(grid: Grid, state: ReadState) -> pd.DataFrame:
    if grid.is_last:
        grid = drop_totals(grid, state.totals, state.remarks)
    state.begin_chunk(grid)
    grid = name_columns(grid, state)
    if not set(state.needed or ()) <= set(grid.names):
        state.needed = None  # a model may still match the columns by their order
    table = pd.DataFrame(convert_columns(grid, state), copy=False)
    state.remarks += remarks_on_totals(table, grid, state.rows, state.totals)
    if not grid.is_last:
        add_to_totals(table, state.totals)
    return table


def _open(name: str) -> IO[bytes]:
    try:
        return open(os.path.expanduser(name), "rb")
    except FileNotFoundError:
        raise GlassfitError(f"There is no file {name!r}.") from None
    except OSError as error:
        raise GlassfitError(f"Cannot read {name!r}: {error.strerror}.") from None
