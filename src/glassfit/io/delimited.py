"""Delimited text. pandas parses it; an index of its cells checks what pandas would let pass."""

import io
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.core.errors import GlassfitError, counted
from glassfit.io import numbers
from glassfit.io.cells import GAPS, GAPS_OR_LEVELS, Grid, Row, tidy
from glassfit.io.dialect import NEWLINE, QUOTE, regularise
from glassfit.io.layout import HEAD_ROWS, TAIL_ROWS, Layout, find_layout, remark_on_blanks
from glassfit.io.options import Options

_GAPS = GAPS | GAPS_OR_LEVELS
# Before 3.1, pandas' default parser of floats could be wrong in the last digit.
_EXACT: dict[str, Any] = (
    {"float_precision": "round_trip"}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    else {}
)


class _Records:
    """Where each record and cell of regular delimited text lies."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.data, self.separator = data, separator
        self.codes = codes = np.frombuffer(data, np.uint8)
        # In blocks that stay in the processor's cache.
        block = 1 << 18
        ends = np.concatenate(
            [
                at + np.flatnonzero((part == ord(separator)) | (part == NEWLINE))
                for at in range(0, len(codes), block)
                for part in [codes[at : at + block]]
            ]
        )
        is_newline = codes[ends] == NEWLINE
        newlines = ends[is_newline]
        if b'"' in data:
            outside = np.searchsorted(np.flatnonzero(codes == QUOTE), ends) % 2 == 0
            ends, is_newline = ends[outside], is_newline[outside]
        last_cells = np.flatnonzero(is_newline)
        self._cell_ends = ends
        self.sizes = np.diff(last_cells, prepend=-1)
        self._first_cells = last_cells - self.sizes + 1
        self.stops = ends[last_cells] + 1
        self.starts = np.concatenate([[0], self.stops[:-1]])
        self.lines = np.arange(1, len(self.starts) + 1)
        if len(newlines) > len(self.starts):
            self.lines = np.searchsorted(newlines, self.starts) + 1
        self.blank = self._find_blanks()

    def _find_blanks(self) -> NDArray[np.bool_]:
        filler = f'{self.separator} \t"\n'.encode()
        is_filler = np.isin(np.arange(256), list(filler))
        second = np.minimum(self.starts + 1, self.stops - 1)
        blank = is_filler[self.codes[self.starts]] & is_filler[self.codes[second]]
        for at in np.flatnonzero(blank):
            blank[at] = not self.data[self.starts[at] : self.stops[at]].strip(filler)
        return blank

    def row(self, at: int) -> Row:
        """Return one record."""
        first = self._first_cells[at]
        ends = self._cell_ends[first : first + self.sizes[at]].tolist()
        starts = [self.starts[at], *(end + 1 for end in ends[:-1])]
        cells = [self.data[start:end].decode() for start, end in zip(starts, ends, strict=True)]
        cells = [cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell for cell in cells]
        return Row(int(self.lines[at]), list(map(tidy, cells)), bool(at and self.blank[at - 1]))

    def rows(self, chosen: NDArray[np.intp]) -> list[Row]:
        """Return those of some records that hold anything."""
        return [row for row in map(self.row, chosen) if row.filled]

    def join(self, chosen: NDArray[np.intp]) -> bytes:
        """Return the text of some records."""
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        view = memoryview(self.data)
        return b"".join(view[self.starts[run[0]] : self.stops[run[-1]]] for run in runs)

    def has_leading_zero(self, chosen: NDArray[np.intp], column: int) -> bool:
        """Tell whether a column has a cell such as 01234."""
        cells = self._first_cells[chosen] + column
        at = self._cell_ends[cells - 1] + 1 if column else self.starts[chosen]
        while (padded := np.isin(first := self.codes[at], list(b' "'))).any():
            at = at + padded
        following = self.codes[at[first == ord("0")] + 1]
        return bool(((following >= ord("0")) & (following <= ord("9"))).any())


def read_delimited(text: str, options: Options, remarks: list[str]) -> Grid:
    """Split text into the names and cells of a table."""
    data, separator, written_separator = regularise(text, options.separator)
    records = _Records(data, separator)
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

    marks = {numbers.proven_mark(map(numbers.parse, cells)) for cells in map(_if_numbers, sample)}
    known = {mark for mark in marks if mark} | ({"."} if written_separator == "," else set())
    mark = options.decimal or (min(known) if len(known) == 1 else None)
    wanted = [options.kind_of(name or f"column_{at + 1}") for at, name in enumerate(names)]
    plain = [
        at
        for at, cells in enumerate(sample)
        if wanted[at] in (None, "number") and _are_plain(cells, mark)
    ]
    columns = _parse_columns(records, body, len(names), plain, mark)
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
    records: _Records, body: NDArray[np.intp], names: list[str], options: Options, separator: str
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


def _if_numbers(cells: list[str]) -> list[str]:
    """Return a column's values if all are numbers: one 1.5 among words proves nothing."""
    values = [cell for cell in set(cells) if cell not in _GAPS]
    return values if all(map(numbers.parse, values)) else []


def _are_plain(cells: list[str], mark: str | None) -> bool:
    fraction = rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?" if mark else ""
    plain = re.compile(rf"-?(?:0|[1-9][0-9]*){fraction}")
    return all(cell in _GAPS or plain.fullmatch(cell) for cell in cells)


def _parse_columns(
    records: _Records, body: NDArray[np.intp], width: int, plain: list[int], mark: str | None
) -> list[NDArray[np.generic]]:
    """Parse the columns that start as plain numbers, and return the rest as text."""
    data = records.join(body)

    def parse(columns: Collection[int], numeric: Collection[int]) -> dict[int, NDArray[np.generic]]:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=records.separator,
            decimal=mark or ".",
            header=None,
            usecols=list(columns),
            dtype=dict.fromkeys(set(columns).difference(numeric), object),
            keep_default_na=False,
            na_values={at: list(_GAPS) for at in numeric},
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT,
        )
        return {at: frame[at].to_numpy() for at in columns}

    def is_faithful(at: int) -> bool:
        values = columns[at]
        if values.dtype == np.float64:
            if not mark or (np.abs(values) >= 2**53).any():
                return False
            if (np.floor(values) < values).any():
                return True
        elif values.dtype != np.int64:
            return False
        return not records.has_leading_zero(body, at)

    columns = parse(range(width), plain)
    if doubtful := [at for at in plain if not is_faithful(at)]:
        columns |= parse(doubtful, [])
    return list(columns.values())
