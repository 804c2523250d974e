"""Delimited text: pandas parses the columns of plain numbers, and hands over the rest as text."""

import re
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.core.errors import GlassfitError, counted
from glassfit.io.tables import numbers
from glassfit.io.tables.cells import GAPS, GAPS_OR_LEVELS, Cells, Grid
from glassfit.io.tables.dialect import regularise
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, Layout, find_layout, remark_on_blanks
from glassfit.io.tables.options import Options
from glassfit.io.tables.records import QUOTE, Records
from glassfit.io.tables.threads import WORKERS, in_threads

_ROWS_FOR_THREADS = 50_000
_GAPS = GAPS | GAPS_OR_LEVELS
# Before 3.1, pandas' default parser of floats could be wrong in the last digit.
_EXACT: dict[str, Any] = (
    {"float_precision": "round_trip"}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    else {}
)


def read_delimited(content: bytes | str, options: Options, remarks: list[str]) -> Grid:
    """Split text into the names and cells of a table."""
    data, separator, written_separator = regularise(content, options.separator, options.encoding)
    records = Records(data, separator)
    filled = np.flatnonzero(~records.blank)
    head, tail = records.rows(filled[:HEAD_ROWS]), records.rows(filled[-TAIL_ROWS:])
    layout = find_layout(head, tail or head, options, "line", remarks)

    inside = (records.lines >= layout.first_line) & (records.lines <= layout.last_line)
    if len(layout.names) == 1:
        # Alone on its line, "" is how a gap is told from a blank line.
        gaps = (records.codes[records.starts] == QUOTE) & records.blank
        inside |= gaps & (records.lines > head[0].line)
        records.blank &= ~gaps
    remark_on_blanks(int((inside & records.blank).sum()), "line", remarks)
    body = np.flatnonzero(inside & ~records.blank)

    names = layout.names
    if _has_row_names(layout, written_separator, records.codes[records.starts[body[0]]] == QUOTE):
        names = ["", *names]
    names = _check_sizes(records, body, names, options, written_separator)
    sample = [[row.cells[at] for row in layout.sample] for at in range(len(names))]

    known = {mark for mark in map(_proven_mark, sample) if mark}
    if written_separator == ",":
        known.add(".")
    mark = options.decimal or (min(known) if len(known) == 1 else None)
    wanted = [options.kind_of(name or f"column_{at + 1}") for at, name in enumerate(names)]
    plain = [
        wanted[at] in (None, "number") and _are_plain(cells, mark)
        for at, cells in enumerate(sample)
    ]
    columns = _parse_columns(records, body, plain, mark)
    return Grid(names, columns, records.lines[body], "line", known, layout.gap_words)


def _has_row_names(layout: Layout, separator: str, quoted: bool) -> bool:
    """Tell whether the header lacks a cell for the first column, as R's write.table has it."""
    rows = layout.sample
    return (
        # In a comma-separated file the extra cell could be the half of a number such as 1,5.
        (quoted or separator != ",")
        and all(len(row.cells) == len(layout.names) + 1 for row in rows)
        and any(row.cells[-1] for row in rows)
        and len({row.cells[0] for row in rows}) == len(rows)
    )


def _check_sizes(
    records: Records, body: NDArray[np.intp], names: list[str], options: Options, separator: str
) -> list[str]:
    """Refuse a ragged row. Return the names, less those that only a trailing separator makes."""
    sizes = records.sizes[body]
    width = len(names)
    while options.header is not False and width > sizes.min() and not names[width - 1]:
        width -= 1
    for at in body[sizes != width]:
        row = records.row(at)
        if len(row.cells) < width or any(row.cells[width:]):
            raise GlassfitError(
                f"Line {row.line} has {counted(len(row.cells), 'cell')} where the table has "
                f"{counted(width, 'column')}. Correct the line, or name the separator if it is "
                f"not separator={separator!r}.",
                option="separator",
            )
    return names[:width]


def _proven_mark(cells: list[str]) -> str | None:
    """Return the decimal mark of a column of numbers. One 1.5 among words proves nothing."""
    parsed = [numbers.parse(cell) for cell in set(cells) - _GAPS]
    return numbers.proven_mark(parsed) if all(parsed) else None


def _are_plain(cells: list[str], mark: str | None) -> bool:
    fraction = rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?" if mark else ""
    plain = re.compile(rf"-?(?:0|[1-9][0-9]*){fraction}")
    return all(cell in _GAPS or plain.fullmatch(cell) for cell in cells)


def _parse_columns(
    records: Records, body: NDArray[np.intp], plain: list[bool], mark: str | None
) -> list[Cells]:
    """Parse the columns that start as plain numbers, and return the rest as text."""

    def parse(numeric: dict[Any, bool]) -> dict[int, Cells]:
        runs = np.array_split(body, WORKERS if len(body) > _ROWS_FOR_THREADS else 1)
        frames = in_threads(partial(parse_run, numeric), runs)
        return {at: _joined([frame[at].to_numpy() for frame in frames]) for at in numeric}

    def parse_run(numeric: dict[Any, bool], run: NDArray[np.intp]) -> pd.DataFrame:
        return pd.read_csv(
            records.stream(run),
            nrows=len(run),
            sep=records.separator,
            decimal=mark or ".",
            header=None,
            usecols=list(numeric),
            # Not "category", for which pandas may turn 01234 into a number.
            dtype={at: object for at in numeric if not numeric[at]},
            keep_default_na=False,
            na_values={at: list(_GAPS) for at in numeric if numeric[at]},
            skip_blank_lines=False,
            **_EXACT,
        )

    def is_faithful(at: int) -> bool:
        values = columns[at]
        if values.dtype == np.int64:
            return at not in records.zero_led_columns
        if values.dtype != np.float64 or not mark:
            return False
        if any((np.floor(part) < part).any() for part in (values[:HEAD_ROWS], values)):
            return True
        return not (np.abs(values) >= 2**53).any() and at not in records.zero_led_columns

    with warnings.catch_warnings():
        # A column that turns to words further down is parsed again, as text.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        columns = parse(dict(enumerate(plain)))
    if doubtful := {at: False for at in columns if plain[at] and not is_faithful(at)}:
        columns |= parse(doubtful)
    return list(columns.values())


def _joined(runs: list[Cells]) -> Cells:
    """Join a column's runs, without letting one of true and false pass for numbers."""
    return np.concatenate(
        [run if run.dtype.kind in "if" else run.astype(object, copy=False) for run in runs]
    )
