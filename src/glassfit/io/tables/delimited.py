"""Delimited text. pandas parses the columns of plain numbers, and returns the others as text."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables import numbers
from glassfit.io.tables.cells import MISSING, MISSING_OR_LEVEL, Cells, Grid, Row
from glassfit.io.tables.chunking import fraction_of_chunk, join_into_chunks
from glassfit.io.tables.decoding import to_utf8
from glassfit.io.tables.dialect import find_dialect, to_standard_csv
from glassfit.io.tables.layout import HEAD_ROWS, TAIL_ROWS, Layout, find_layout, remark_on_blanks
from glassfit.io.tables.read_limits import check_width
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.row_index import RowIndex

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
    blocks: Iterable[bytes | str], options: Options, remarks: list[str]
) -> Iterator[Grid]:
    """Split text into the names and cells of a table, one chunk at a time."""
    head: list[Row] = []
    is_quoted, width = None, sys.maxsize
    for index, end, separator in _index_chunks(to_utf8(blocks, options.encoding), options):
        check_width(int(index.sizes.max()), " Are the line breaks missing?")
        filled, is_last = np.flatnonzero(~index.blank), end == len(index.lines)
        head = head or index.filled_rows(filled[:HEAD_ROWS])
        tail = (index.filled_rows(filled[-TAIL_ROWS:]) or head) if is_last else None
        layout = find_layout(head, tail, options, "line", remarks)
        body = _find_body(index, end, layout, head[0].line, remarks)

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


def _index_chunks(blocks: Iterable[bytes], options: Options) -> Iterator[tuple[RowIndex, int, str]]:
    """Yield each chunk's rows, how many of them to read now, and the file's separator.

    The other rows come again at the start of the next chunk.
    """
    data, line, dialect = b"", 1, None
    for chunk, is_last in join_into_chunks(blocks, _fraction_of_chunk, b"".join):
        data += chunk
        del chunk
        # The first chunk must hold all the rows from which the layout is found.
        min_rows = _HELD_ROWS + (HEAD_ROWS if line == 1 else 0)
        if is_last:
            data = data.removesuffix(b"\x1a")  # the end-of-file mark of DOS
            data += b"" if data.endswith(b"\n") else b"\n"
        elif data.count(b"\n") <= min_rows:
            continue
        if dialect is None:
            data, dialect = find_dialect(data, options.separator)
        index = RowIndex(
            *to_standard_csv(data[: data.rfind(b"\n") + 1], dialect, line, is_last), line
        )
        if is_last:
            yield index, len(index.lines), dialect.separator
        elif len(filled := np.flatnonzero(~index.blank)) > min_rows:
            end = int(filled[-_HELD_ROWS])
            next_line = int(index.lines[end])
            data, line = data.split(b"\n", next_line - line)[-1], next_line
            yield index, end, dialect.separator
        del index


def _fraction_of_chunk(block: bytes) -> float:
    rows = block.count(b"\n")
    separators = max(map(block.count, b",;\t|")) or block.count(b" ")
    return fraction_of_chunk(rows, rows + separators, len(block))


def _find_body(
    index: RowIndex, end: int, layout: Layout, top_line: int, remarks: list[str]
) -> NDArray[np.intp]:
    """Return the positions, before `end`, of the rows that hold the table's data."""
    inside = (index.lines >= layout.first_line) & (index.lines <= layout.last_line)
    if len(layout.names) == 1:
        # In a table of one column, "" is a missing value and not a blank line.
        missing = index.starts_with_quote & index.blank
        inside |= missing & (index.lines > top_line)
        index.blank &= ~missing
    inside[end:] = False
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
                f"{counted(width, 'column')}. Correct the line, or name the separator if it is "
                f"not separator={separator!r}.",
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
