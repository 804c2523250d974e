"""Reading a table from a file as people save it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import pandas as pd

from glassfit.core.errors import GlassfitError, warn
from glassfit.io.tables.columns import convert
from glassfit.io.tables.delimited import read_delimited
from glassfit.io.tables.names import settle_names
from glassfit.io.tables.options import Options
from glassfit.io.tables.parquet import read_parquet
from glassfit.io.tables.totals import drop_totals, remark_on_totals
from glassfit.io.tables.workbooks import read_workbook

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

# A zip archive (xlsx, ods) or a compound document (xls). Extensions are often wrong.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1\x15"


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
        The file. Its format is told from its content.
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
    table, remarks = read_with_remarks(
        source,
        sheet=sheet,
        separator=separator,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        header=header,
        types=types,
    )
    for remark in remarks:
        warn(remark)
    return table


def read_with_remarks(
    source: Source,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    types: Mapping[str, str] | None = None,
    hints: Mapping[str, str] | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Read a table as `read_table` does, returning the remarks instead of warning.

    Parameters
    ----------
    source, sheet, separator, decimal, date_order, encoding, header, types
        As for `read_table`.
    hints : mapping, optional
        The types that a fitted model expects, in the form of `types`. A name that the file lacks
        is ignored, a cell of another type is an error, and the row with these names is the header.

    Returns
    -------
    table : pandas.DataFrame
    remarks : list of str
        A sentence for each thing that was changed or left out.
    """
    options = Options(
        sheet, separator, decimal, date_order, encoding, header, types or {}, hints or {}
    )
    remarks: list[str] = []
    content = _load(source)
    if isinstance(content, bytes) and content.startswith(_PARQUET_SIGNATURE):
        return read_parquet(content, options, remarks), remarks
    if isinstance(content, bytes) and content.startswith(_WORKBOOK_SIGNATURES):
        grid = read_workbook(content, options, remarks)
    else:
        grid = read_delimited(content, options, remarks)
    grid = settle_names(drop_totals(grid, remarks), options, remarks)
    table = pd.DataFrame(convert(grid, options, remarks), copy=False)
    remark_on_totals(table, grid, remarks)
    return table, remarks


def _load(source: Source) -> bytes | str:
    if not isinstance(source, str | os.PathLike):
        try:
            return source.read()
        except UnicodeError as error:
            message = f"The file was opened in the wrong encoding ({error}). Open it as binary."
            raise GlassfitError(message) from None
    name = os.fspath(source)
    if os.path.isdir(name):
        raise GlassfitError(f"{name!r} is a folder, not a file.")
    try:
        return Path(os.path.expanduser(name)).read_bytes()
    except FileNotFoundError:
        raise GlassfitError(f"There is no file {name!r}.") from None
    except OSError as error:
        raise GlassfitError(f"Cannot read {name!r}: {error.strerror}.") from None
