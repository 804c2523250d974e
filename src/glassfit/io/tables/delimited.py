"""Delimited text: pandas parses the columns of plain numbers, and hands over the rest as text."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.arrays import ArrowStringArray

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables import numbers
from glassfit.io.tables.cells import GAPS, GAPS_OR_LEVELS, Cells, Grid, Row
from glassfit.io.tables.cutting import cut
from glassfit.io.tables.decoding import as_utf8
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, Layout, find_layout, remark_on_blanks
from glassfit.io.tables.levels import TRUTHS
from glassfit.io.tables.read_limits import check_width
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.records import QUOTE, Records
from glassfit.io.tables.threads import ROWS_FOR_THREADS, WORKERS, in_threads

_Form = Literal["numbers", "arrow", "objects"]

_PROBE = 20
_GAPS = GAPS | GAPS_OR_LEVELS
# Before 3.1, pandas' default parser of floats could be wrong in the last digit.
_EXACT: dict[str, Any] = (
    {"float_precision": "round_trip"}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    else {}
)


def read_delimited(blocks: Iterable[Any], options: Options, remarks: list[str]) -> Iterator[Grid]:
    """Split text into the names and cells of a table, a piece at a time."""
    head: list[Row] = []
    is_quoted, width = None, sys.maxsize
    for part in cut(as_utf8(blocks, options.encoding), options.separator):
        records, separator = part.records, part.written_separator
        check_width(int(records.sizes.max()), " Are its lines' ends missing?")
        filled = np.flatnonzero(~records.blank)
        head = head or records.rows(filled[:HEAD_ROWS])
        tail = (records.rows(filled[-TAIL_ROWS:]) or head) if part.is_last else None
        layout = find_layout(head, tail, options, "line", remarks)
        body = _find_body(records, part.end, layout, head[0].line, remarks)

        names = layout.names
        if is_quoted is None:
            is_quoted = records.codes[records.starts[body[0]]] == QUOTE
        if _has_row_names(layout, separator, is_quoted):
            names = ["", *names]
        names = _check_sizes(records, body, names, width, options, separator)
        width = len(names)
        sample = [[row.cells[at] for row in layout.sample] for at in range(len(names))]

        known = {mark for mark in map(_proven_mark, sample) if mark}
        if separator == ",":
            known.add(".")
        mark = options.decimal or (min(known) if len(known) == 1 else None)
        wanted = [options.kind_of(name or f"column_{at + 1}") for at, name in enumerate(names)]
        forms = [_expected_form(*each, mark) for each in zip(sample, wanted, strict=True)]
        columns = _parse_columns(records, body, forms, mark)
        lines = records.lines[body]
        yield Grid(names, columns, lines, "line", known, layout.gap_words, part.is_last, mark)
        del part, records, columns


def _find_body(
    records: Records, end: int, layout: Layout, top_line: int, remarks: list[str]
) -> NDArray[np.intp]:
    """Return the positions of the records, before `end`, that are rows of the table."""
    inside = (records.lines >= layout.first_line) & (records.lines <= layout.last_line)
    if len(layout.names) == 1:
        # Alone on its line, "" is how a gap is told from a blank line.
        gaps = (records.codes[records.starts] == QUOTE) & records.blank
        inside |= gaps & (records.lines > top_line)
        records.blank &= ~gaps
    inside[end:] = False
    remark_on_blanks(int((inside & records.blank).sum()), "line", remarks)
    return np.flatnonzero(inside & ~records.blank)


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
    records: Records,
    body: NDArray[np.intp],
    names: list[str],
    fewest: int,
    options: Options,
    separator: str,
) -> list[str]:
    """Refuse a ragged row. Return the names, less those that only a trailing separator makes."""
    sizes = records.sizes[body]
    width = len(names)
    while options.header is not False and width > min(sizes.min(), fewest) and not names[width - 1]:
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


def _expected_form(cells: list[str], wanted: str | None, mark: str | None) -> _Form:
    """Choose the quickest form in which pandas is likely to hand over a column unharmed."""
    if wanted in (None, "number") and _are_plain(cells, mark):
        return "numbers"
    values = [cell for cell in cells if cell not in _GAPS][:_PROBE]
    # pandas would convert these, and the column would have to be parsed again.
    if not values or any(numbers.parse(cell) or cell.lower() in TRUTHS for cell in values):
        return "objects"
    return "arrow" if _infers_arrow() else "objects"


def _infers_arrow() -> bool:
    return isinstance(pd.Series(["text"]).array, ArrowStringArray)


def _are_plain(cells: list[str], mark: str | None) -> bool:
    fraction = rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?" if mark else ""
    plain = re.compile(rf"-?(?:0|[1-9][0-9]*){fraction}")
    return all(cell in _GAPS or plain.fullmatch(cell) for cell in cells)


def _parse_columns(
    records: Records, body: NDArray[np.intp], forms: list[_Form], mark: str | None
) -> list[Cells]:
    """Parse the columns that start as plain numbers, and return the rest as text."""

    def parse(chosen: dict[Any, _Form]) -> dict[int, Cells]:
        large = len(body) > ROWS_FOR_THREADS
        runs = np.array_split(body, WORKERS if large else 1)
        frames = in_threads(partial(parse_run, chosen), runs)
        joined = in_threads(_joined, [[frame[at] for frame in frames] for at in chosen], large)
        return dict(zip(chosen, joined, strict=True))

    def parse_run(chosen: dict[Any, _Form], run: NDArray[np.intp]) -> pd.DataFrame:
        return pd.read_csv(
            records.stream(run),
            nrows=len(run),
            sep=records.separator,
            decimal=mark or ".",
            header=None,
            usecols=list(chosen),
            # Not "category", for which pandas may turn 01234 into a number.
            # Nor str: pandas fills Arrow's strings directly only when it infers the type.
            dtype={at: object for at in chosen if chosen[at] == "objects"},
            keep_default_na=False,
            na_values={at: list(_GAPS) for at in chosen if chosen[at] == "numbers"},
            skip_blank_lines=False,
            **_EXACT,
        )

    def is_faithful(at: int) -> bool:
        values = columns[at]
        if forms[at] == "objects":
            return True
        if isinstance(values, ArrowStringArray) or forms[at] == "arrow":
            return isinstance(values, ArrowStringArray) and forms[at] == "arrow"
        if values.dtype == np.int64:
            return at not in records.zero_led_columns
        if values.dtype != np.float64 or not mark:
            return False
        if any((np.floor(part) < part).any() for part in (values[:HEAD_ROWS], values)):
            return True
        return not (np.abs(values) >= 2**53).any() and at not in records.zero_led_columns

    with warnings.catch_warnings():
        # A column that changes its form further down is parsed again, as objects.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        columns = parse(dict(enumerate(forms)))
    if doubtful := [at for at in columns if not is_faithful(at)]:
        columns |= parse(dict.fromkeys(doubtful, "objects"))
    return list(columns.values())


def _joined(runs: list[pd.Series]) -> Cells:
    """Join a column's runs, without letting one of true and false pass for numbers."""
    if all(isinstance(run.array, ArrowStringArray) for run in runs):
        return cast(ArrowStringArray, pd.concat(runs, ignore_index=True).array)
    return np.concatenate(
        [run.to_numpy(None if run.dtype.kind in "if" else object) for run in runs]
    )
