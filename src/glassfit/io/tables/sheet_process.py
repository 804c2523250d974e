"""Opening a workbook in a process of its own, with bounded memory and time.

calamine allocates all the cells that a sheet spans as soon as it opens the sheet. With a damaged
file, or a stray cell far from the table, it may fill the memory or abort the interpreter. The
second process runs this module, so the module imports nothing that is slow to load.
"""

import io
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from glassfit.errors import GlassfitError, did_you_mean, listing
from glassfit.io.tables import read_limits
from glassfit.io.tables.sheet_errors import cells_without_values

Corner = tuple[int, int]


class Sheet(NamedTuple):
    """The cells of a sheet. A `Corner` is a row and a column of the sheet, counted from 0."""

    name: str
    start: Corner
    rows: list[list[str | float]]
    merged: list[tuple[Corner, Corner]]
    without_values: dict[Corner, str]  # what the cells hold in place of a value
    remarks: list[str]


def open_sheet(data: bytes, wanted: str | int | None) -> Sheet:
    """Return the wanted sheet of a workbook, or else the first that holds a table."""
    megabytes, seconds = (
        fixed + each * len(data) // 2**20
        for fixed, each in (read_limits.WORKBOOK_MEGABYTES, read_limits.WORKBOOK_SECONDS)
    )
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path))),
        "RUST_BACKTRACE": "0",  # writing a backtrace hangs when the memory is full
    }
    try:
        finished = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((data, wanted, megabytes)),
            capture_output=True,
            timeout=seconds,
            check=True,
            env=os.environ | settings,
        )
    except subprocess.SubprocessError as error:
        raise GlassfitError(
            f"The workbook is damaged, or needs more than the limit of {megabytes:,} MB and "
            f"{seconds:,} seconds. Delete any stray cells far from the table, or save it as CSV."
        ) from error
    # This is safe: the pickle was written by `_serve`, and is not a part of the workbook.
    result = pickle.loads(finished.stdout)
    if isinstance(result, GlassfitError):
        raise result
    return Sheet(*result)


def _serve() -> None:
    data, wanted, megabytes = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
    result: tuple[Any, ...] | GlassfitError
    try:
        result = tuple(_read(data, wanted))  # in this process, the class has another module
    except GlassfitError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


def _read(data: bytes, wanted: str | int | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    remarks: list[str] = []
    try:
        sheet = _choose(CalamineWorkbook.from_filelike(io.BytesIO(data)), wanted, remarks)
    except CalamineError as error:
        message = f"The workbook is damaged, too large, or protected by a password ({error})."
        raise GlassfitError(message) from None
    if sheet.height * sheet.width > read_limits.MAX_SHEET_CELLS:
        raise GlassfitError(
            f"Sheet {sheet.name!r} spans {sheet.height:,} rows and {sheet.width:,} columns, and "
            f"the limit is {read_limits.MAX_SHEET_CELLS:,} cells. Delete any stray cells far "
            "from the table, or save it as CSV."
        )
    rows = sheet.to_python() if sheet.height else []
    for at, row in enumerate(rows):
        rows[at] = [float(cell) if type(cell) in (int, float) else str(cell) for cell in row]
    merged, without_values = sheet.merged_cell_ranges or [], cells_without_values(data, sheet.name)
    return Sheet(sheet.name, sheet.start or (0, 0), rows, merged, without_values, remarks)


def _choose(book: Any, wanted: str | int | None, remarks: list[str]) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    if wanted in names:
        return book.get_sheet_by_name(str(wanted))
    if wanted is not None:
        if str(wanted).isdecimal() and int(wanted) < len(names):
            return book.get_sheet_by_index(int(wanted))
        message = f"The workbook has no sheet={wanted!r}. {did_you_mean(wanted, names)}"
        raise GlassfitError(message, option="sheet")
    sheets = [
        book.get_sheet_by_name(about.name)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise GlassfitError("The workbook is empty.")
    # A cover or a page of notes often comes first.
    chosen = max(sheets, key=lambda sheet: min(sheet.height, sheet.width, 2))
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        remarks.append(
            f"Read sheet {chosen.name!r}, and not {listing(others)}; "
            f"pass sheet={others[0]!r} to read that instead."
        )
    return chosen


if __name__ == "__main__":
    _serve()
