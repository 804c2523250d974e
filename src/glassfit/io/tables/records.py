"""An index of regular delimited text, to find what pandas would let pass in silence.

pandas pads a short row, reads 01234 as 1234, and does not say which line a row came from.
"""

import io
import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glassfit.io.tables.cells import Row, tidy
from glassfit.io.tables.threads import in_threads

QUOTE, NEWLINE, SPACE, ZERO, NINE = b'"\n 09'

# Large enough that threads rarely wait for each other, small enough to reuse the same memory.
_BLOCK = 1 << 21


class _Found(NamedTuple):
    """What is known of the record after each record's end, and of the cells that start like 01."""

    starts: NDArray[np.intp]
    lines: NDArray[np.intp]
    first_cells: NDArray[np.intp]
    zero_led: NDArray[np.intp]
    may_be_blank: NDArray[np.bool_]


class Records:
    """Where each record lies, the line on which it starts, and how many cells it has."""

    def __init__(self, data: bytes, separator: str, first_line: int = 1) -> None:
        self.data, self.separator = data, separator
        self.codes = np.frombuffer(data, np.uint8)
        self._filler = f'{separator} \t"\n'.encode()
        self._is_filler = np.isin(np.arange(256), list(self._filler))
        bounds, lines, self._first_cells, self._zero_led, blank = self._scan(first_line)
        self.starts, self.stops = bounds[:-1], bounds[1:]
        self.lines, self.blank = lines[:-1], blank[:-1]
        self.sizes = np.diff(self._first_cells)
        for at in np.flatnonzero(self.blank):
            self.blank[at] = not data[self.starts[at] : self.stops[at]].strip(self._filler)
        mark = re.escape(separator)
        self._cell = re.compile(rf"""(?:"((?:[^"]|"")*+)"|([^{mark}\n]*))[{mark}\n]""")

    def _scan(self, first_line: int) -> list[NDArray[Any]]:
        """Join the blocks' findings, counting lines and cells from the file's first."""
        starts = range(0, len(self.codes), _BLOCK)
        quoted = QUOTE in self.data
        quotes = [
            int(np.count_nonzero(self.codes[at : at + _BLOCK] == QUOTE)) if quoted else 0
            for at in starts
        ]
        in_quotes = ((np.cumsum(quotes) - quotes) % 2 == 1).tolist()
        blocks = in_threads(
            lambda block: self._scan_block(*block),
            list(zip(starts, in_quotes, quotes, strict=True)),
        )
        zero = np.zeros(1, np.intp)
        found = [_Found(zero, zero + first_line, zero, zero[:0], self._may_be_blank(zero))]
        lines, cells = first_line, 0
        for block, line_count, cell_count in blocks:
            block.lines[:] += lines
            block.first_cells[:] += cells
            block.zero_led[:] += cells
            found.append(block)
            lines, cells = lines + line_count, cells + cell_count
        return in_threads(np.concatenate, list(zip(*found, strict=True)), len(blocks) > 1)

    def _scan_block(self, at: int, in_quotes: bool, quotes: int) -> tuple[_Found, int, int]:
        """Return the findings of one block, and its numbers of lines and of cells."""
        part = self.codes[at : at + _BLOCK]
        # One buffer for every comparison, and bits for the rest, keep the work within the cache.
        flags = np.empty(len(part), bool)

        def holds(code: int, ahead: int = 0) -> NDArray[np.uint64]:
            codes = self.codes[at + ahead : at + ahead + _BLOCK]
            flags[len(codes) :] = False
            np.equal(codes, code, out=flags[: len(codes)])
            return _packed(flags)

        ends = holds(NEWLINE)
        newlines = np.flatnonzero(flags)
        ends |= holds(ord(self.separator))
        spaced = self.data.find(SPACE, at, at + _BLOCK) >= 0
        openers = ends | holds(SPACE) if spaced else ends.copy()
        closing = np.arange(len(newlines))
        if in_quotes or quotes:
            openers |= holds(QUOTE)
            outside = np.logical_xor.accumulate(flags) == in_quotes
            ends &= _packed(outside)
            closing = closing[outside[newlines]]
        zeros = _places(openers & holds(ZERO, ahead=1)) + 1
        after = self.codes.take(at + zeros + 1, mode="clip")
        zero_led = zeros[(after >= ZERO) & (after <= NINE)]
        starts = newlines[closing] + 1
        first_cells, zero_led, total = _count_before(ends, starts, zero_led, np.array([len(part)]))
        starts += at
        found = _Found(starts, closing + 1, first_cells, zero_led, self._may_be_blank(starts))
        return found, len(newlines), int(total[0])

    def _may_be_blank(self, starts: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Tell which records have nothing in their first two characters."""
        first = self.codes.take(starts, mode="clip")
        blank = self._is_filler.take(first)
        second = self.codes.take(starts[blank] + (first[blank] != NEWLINE), mode="clip")
        blank[blank] = self._is_filler[second]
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
        if chosen[-1] - chosen[0] == len(chosen) - 1:
            stream = io.BytesIO(self.data)
            stream.seek(self.starts[chosen[0]])
            return stream
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        parts = (self.data[self.starts[run[0]] : self.stops[run[-1]]] for run in runs)
        return io.BytesIO(b"".join(parts))

    @cached_property
    def zero_led_columns(self) -> set[int]:
        """Return the positions of the columns that may have a cell such as 01234."""
        records = np.searchsorted(self._first_cells, self._zero_led, side="right") - 1
        return set(
            np.flatnonzero(np.bincount(self._zero_led - self._first_cells[records])).tolist()
        )


def _packed(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Return flags as the bits of words, with room for at least one more."""
    packed = np.packbits(flags, bitorder="little")
    return np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view("<u8")


def _places(words: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return the positions of the bits that are set."""
    used = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little").view(bool))
    return used[bits >> 6] << 6 | bits & 63


def _count_before(words: NDArray[np.uint64], *places: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return how many bits are set before each place."""
    through = np.cumsum(np.bitwise_count(words), dtype=np.intp)
    return [
        through[at >> 6] - np.bitwise_count(words[at >> 6] >> (at & 63).astype(np.uint64))
        for at in places
    ]
