"""Delimited text. pandas parses the columns of plain numbers, and returns the others as text."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables import numbers
from glassfit.io.tables.cells import MISSING, MISSING_OR_LEVEL, Cells, Grid, Row
from glassfit.io.tables.chunking import fraction_of_chunk, join_into_chunks
from glassfit.io.tables.decoding import to_utf8
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, Layout, find_layout, remark_on_blanks
from glassfit.io.tables.read_limits import check_width
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.row_index import RowIndex
from glassfit.io.tables.standard_csv import to_standard_csv

# So many rows wait for the next chunk, so that the last chunk can recognise footnotes and totals.
_HELD_ROWS = 100
_MISSING_NUMBER = MISSING | MISSING_OR_LEVEL
# Before pandas 3.1, the default parser of floats could be wrong in the last digit.
_EXACT_FLOATS: dict[str, Any] = (
    {"float_precision": "round_trip"}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    else {}
)


def read_delimited(
    blocks: Iterable[bytes | str], options: Options, remarks: list[str], whole: bool
) -> Iterator[Grid]:
    """Split text into the names and cells of a table, one chunk at a time."""
    head: list[Row] = []
    is_quoted, width = None, sys.maxsize
    dialect, rows = to_standard_csv(to_utf8(blocks, options.encoding, remarks), options)
    separator, skipped = dialect.separator, sorted(options.skip_rows)
    for index, filled, end in _index_chunks(rows, dialect.standard_separator, skipped, whole):
        check_width(int(index.sizes.max()), " Are the line breaks missing?")
        is_last = end == len(index.lines)
        head = head or index.filled_rows(filled[:HEAD_ROWS])
        tail = (index.filled_rows(filled[-TAIL_ROWS:]) or head) if is_last else None
        layout = find_layout(head, tail, options, "line", remarks)
        body = _find_body(index, end, layout, head[0].line, skipped, remarks)

        if is_quoted is None:
            is_quoted = index.starts_with_quote[body[0]]
        names = (
            ["", *layout.names] if _has_row_names(layout, separator, is_quoted) else layout.names
        )
        names = _check_row_lengths(index, body, names, width, options, separator)
        width = len(names)

        samples = [[row.cells[at] for row in layout.sample] for at in range(width)]
        marks = {mark for mark in map(_proven_mark, samples) if mark}
        if separator == ",":
            marks.add(".")
        mark = options.decimal or (min(marks) if len(marks) == 1 else None)
        numeric = {
            at
            for at, name in enumerate(names)
            if options.kind_of(name or f"column_{at + 1}") in (None, "number")
            and _are_plain_numbers(samples[at], mark)
        }
        columns = _parse_columns(index, body, width, numeric, mark)
        yield Grid(
            names, columns, index.lines[body], "line", marks, layout.missing_words, is_last, mark
        )
        del index, columns  # frees this chunk before the next is read


def _index_chunks(
    blocks: Iterable[bytes], separator: str, skipped: list[int], whole: bool
) -> Iterator[tuple[RowIndex, NDArray[np.intp], int]]:
    """Yield each chunk's rows, the positions of those with content, and how many to read now.

    The other rows come again at the start of the next chunk.
    """
    data, line = b"", 1
    fraction = (lambda _: 0.0) if whole else _fraction_of_chunk
    for chunk, is_last in join_into_chunks(chain([b""], blocks), fraction, b"".join):
        data += chunk
        del chunk
        # The first chunk must hold all the rows from which the layout is found.
        min_rows = _HELD_ROWS + (HEAD_ROWS if line == 1 else 0)
        if not is_last and data.count(b"\n") <= min_rows:
            continue
        index = RowIndex(data or b"\n", separator, line)
        filled = np.flatnonzero(~index.blank & ~np.isin(index.lines, skipped))
        if is_last:
            yield index, filled, len(index.lines)
        elif len(filled) > min_rows:
            end = int(filled[-_HELD_ROWS])
            next_line = int(index.lines[end])
            data, line = data.split(b"\n", next_line - line)[-1], next_line
            yield index, filled, end
        del index


def _fraction_of_chunk(block: bytes) -> float:
    rows = block.count(b"\n")
    separators = max(map(block.count, b",;\t|")) or block.count(b" ")
    return fraction_of_chunk(rows, rows + separators, len(block))


def _find_body(
    index: RowIndex, end: int, layout: Layout, top_line: int, skipped: list[int], remarks: list[str]
) -> NDArray[np.intp]:
    """Return the positions, before `end`, of the rows that hold the table's data."""
    inside = (index.lines >= layout.first_line) & (index.lines <= layout.last_line)
    if len(layout.names) == 1:
        # In a table of one column, "" is a missing value and not a blank line.
        missing = index.starts_with_quote & index.blank
        inside |= missing & (index.lines > top_line)
        index.blank &= ~missing
    inside[end:] = False
    inside &= ~np.isin(index.lines, skipped)
    remark_on_blanks(int((inside & index.blank).sum()), "line", remarks)
    return np.flatnonzero(inside & ~index.blank)


def _has_row_names(layout: Layout, separator: str, is_quoted: bool) -> bool:
    """Return whether the header has no cell for the first column, as R's write.table writes it."""
    rows = layout.sample
    return (
        # In a comma-separated file, the extra cell could be half of a number such as 1,5.
        (is_quoted or separator != ",")
        and all(len(row.cells) == len(layout.names) + 1 for row in rows)
        and any(row.cells[-1] for row in rows)
        and len({row.cells[0] for row in rows}) == len(rows)
    )


def _check_row_lengths(
    index: RowIndex,
    body: NDArray[np.intp],
    names: list[str],
    earlier_width: int,
    options: Options,
    separator: str,
) -> list[str]:
    """Refuse a ragged row. Return the names, without the empty ones from trailing separators."""
    sizes, width = index.sizes[body], len(names)
    shortest = min(sizes.min(), earlier_width)
    while options.header is not False and width > shortest and not names[width - 1]:
        width -= 1
    for row in map(index.row, body[sizes != width]):
        if len(row.cells) < width or any(row.cells[width:]):
            raise GlassfitError(
                f"Line {row.line} has {counted(len(row.cells), 'cell')} where the table has "
                f"{counted(width, 'column')}. Correct the line, leave it out with "
                f"skip_rows=[{row.line}], or name the separator if it is not "
                f"separator={separator!r}.",
                option="separator",
            )
    return names[:width]


def _proven_mark(cells: list[str]) -> str | None:
    """Return the decimal mark of a column of numbers. A single 1.5 among words proves nothing."""
    parsed = [numbers.parse(cell) for cell in set(cells) - _MISSING_NUMBER]
    return numbers.proven_mark(parsed) if all(parsed) else None


def _are_plain_numbers(cells: list[str], mark: str | None) -> bool:
    fraction = rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?" if mark else ""
    plain = re.compile(rf"-?(?:0|[1-9][0-9]*){fraction}")
    return all(cell in _MISSING_NUMBER or plain.fullmatch(cell) for cell in cells)


def _parse_columns(
    index: RowIndex, body: NDArray[np.intp], width: int, numeric: set[int], mark: str | None
) -> list[Cells]:
    """Return the `numeric` columns as numbers if that loses nothing, and the others as text."""
    with warnings.catch_warnings():
        # This warns of a column whose type changes further down. Such a column is read again.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        # pandas is much faster when it infers that a column is text than when it is told so.
        frame = index.read_csv(
            body,
            usecols=range(width),
            decimal=mark or ".",
            na_values=dict.fromkeys(numeric, _MISSING_NUMBER),
            **_EXACT_FLOATS,
        )
    columns: dict[Any, Any] = {at: values.values for at, values in frame.items()}

    def is_exact(at: int) -> bool:
        values = columns[at]
        if at not in numeric:
            return pd.api.types.infer_dtype(values, skipna=False) == "string"
        if values.dtype != np.float64 or not mark:
            return values.dtype == np.int64 and not index.has_leading_zero(body, at)
        if any((np.floor(part) < part).any() for part in (values[:HEAD_ROWS], values)):
            return True
        # Whole numbers may be codes, or may have more digits than a float holds.
        return not (index.has_leading_zero(body, at) or (np.abs(values) >= 2**53).any())

    if inexact := [at for at in columns if not is_exact(at)]:
        frame = index.read_csv(body, usecols=inexact, dtype=object)
        columns |= {at: values.values for at, values in frame.items()}
    return [values.copy() for values in columns.values()]  # pandas returns read-only views
