"""An index of regular delimited text, to find what pandas would let pass in silence.

pandas pads a short row, reads 01234 as 1234, and does not say which line a row came from.
"""

import io
import re
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glassfit.io.tables.cells import Row, tidy
from glassfit.io.tables.threads import in_threads

QUOTE, NEWLINE, SPACE, ZERO, NINE = b'"\n 09'

# Large enough that threads rarely wait for each other, small enough to reuse the same memory.
_BLOCK = 1 << 21


class Records:
    """Where each record lies, the line on which it starts, and how many cells it has."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.data, self.separator = data, separator
        self.codes = np.frombuffer(data, np.uint8)
        newlines, ends_record, cells_before, self._zero_led = self._scan()
        self.stops = newlines[ends_record] + 1
        self.starts = np.concatenate([[0], self.stops[:-1]])
        self.lines = np.concatenate([[1], np.flatnonzero(ends_record)[:-1] + 2])
        self._first_cells = np.concatenate([[0], cells_before[ends_record] + 1])
        self.sizes = np.diff(self._first_cells)
        self.blank = self._find_blanks()
        mark = re.escape(separator)
        self._cell = re.compile(rf"""(?:"((?:[^"]|"")*+)"|([^{mark}\n]*))[{mark}\n]""")

    def _scan(self) -> list[NDArray[np.intp]]:
        """Find the line ends, and the cells (counted from the file's first) that start like 01."""
        starts = range(0, len(self.codes), _BLOCK)
        quoted = QUOTE in self.data
        quotes = [
            np.count_nonzero(self.codes[at : at + _BLOCK] == QUOTE) if quoted else 0
            for at in starts
        ]
        in_quotes = ((np.cumsum(quotes) - quotes) % 2 == 1).tolist()
        blocks = in_threads(
            lambda block: self._scan_block(*block),
            list(zip(starts, in_quotes, quotes, strict=True)),
        )
        found, cells = [], 0
        for newlines, ends_record, before, zero_led, count in blocks:
            found.append((newlines, ends_record, cells + before, cells + zero_led))
            cells += count
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def _scan_block(self, at: int, in_quotes: bool, quotes: int) -> tuple[Any, ...]:
        """Do so for one block, counting cells from its own first, and return also their number."""
        part = self.codes[at : at + _BLOCK]
        is_newline = part == NEWLINE
        is_end = is_newline | (part == ord(self.separator))
        opens_cell = is_end | (part == SPACE)
        if in_quotes or quotes:
            is_quote = part == QUOTE
            opens_cell |= is_quote
            is_end &= np.logical_xor.accumulate(is_quote) == in_quotes
        newlines = np.flatnonzero(is_newline)
        ahead = self.codes[at + 1 : at + _BLOCK + 2]
        zero_led = opens_cell[: max(len(ahead) - 1, 0)]
        zero_led &= ahead[:-1] == ZERO
        zero_led &= ahead[1:] - ZERO <= NINE - ZERO  # bytes below ZERO wrap round
        counts = _count_before(is_end, newlines, np.flatnonzero(zero_led) + 1)
        return at + newlines, is_end[newlines], *counts, int(np.count_nonzero(is_end))

    def _find_blanks(self) -> NDArray[np.bool_]:
        filler = f'{self.separator} \t"\n'.encode()
        is_filler = np.isin(np.arange(256), list(filler))
        blank = is_filler[self.codes[self.starts]]
        blank[blank] = is_filler[self.codes[np.minimum(self.starts + 1, self.stops - 1)[blank]]]
        for at in np.flatnonzero(blank):
            blank[at] = not self.data[self.starts[at] : self.stops[at]].strip(filler)
        return blank

    def row(self, at: int) -> Row:
        """Return one record."""
        found = self._cell.findall(self.data[self.starts[at] : self.stops[at]].decode())
        cells = [tidy(quoted.replace('""', '"') or bare) for quoted, bare in found]
        return Row(int(self.lines[at]), cells, bool(at and self.blank[at - 1]))

    def rows(self, chosen: NDArray[np.intp]) -> list[Row]:
        """Return those of some records that hold anything."""
        return [row for row in map(self.row, chosen) if row.filled]

    def stream(self, chosen: NDArray[np.intp]) -> io.BytesIO:
        """Return text that starts with some records, and may run on past them."""
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        if len(runs) == 1:
            stream = io.BytesIO(self.data)
            stream.seek(self.starts[chosen[0]])
            return stream
        parts = (self.data[self.starts[run[0]] : self.stops[run[-1]]] for run in runs)
        return io.BytesIO(b"".join(parts))

    @cached_property
    def zero_led_columns(self) -> set[int]:
        """Return the positions of the columns that may have a cell such as 01234."""
        records = np.searchsorted(self._first_cells, self._zero_led, side="right") - 1
        return set(
            np.flatnonzero(np.bincount(self._zero_led - self._first_cells[records])).tolist()
        )


def _count_before(flags: NDArray[np.bool_], *places: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return `flags[:place].sum()` for each place, counting 64 flags at a time."""
    packed = np.packbits(flags, bitorder="little")
    words = np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view("<u8")
    through = np.cumsum(np.bitwise_count(words), dtype=np.intp)
    return [
        through[at >> 6] - np.bitwise_count(words[at >> 6] >> (at & 63).astype(np.uint64))
        for at in places
    ]
