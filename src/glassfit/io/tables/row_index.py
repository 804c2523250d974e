"""Where the rows of standard CSV text are, for the checks that pandas does not make.

pandas pads a short row silently, reads 01234 as 1234, and does not say which line a row came from.
This index only counts characters: in standard CSV, a separator or a line feed is inside a cell
exactly when an odd number of quotes comes before it. pandas and the csv module do the parsing.
"""

import csv
import io
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.io.tables.cells import Row, tidy

_PADDING = b' \t"'


def count_lines(data: bytes) -> int:
    """Return the number of line feeds. This is several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def filled_lines(data: bytes, separators: bytes) -> NDArray[np.bool_]:
    """Return whether each line has anything but separators, spaces and quotes."""
    filler, codes = separators + _PADDING, np.frombuffer(data, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)[:-1]
    # The first two characters show that most lines are not blank.
    first, second = (np.isin(codes.take(starts + at, mode="clip"), [*filler, 10]) for at in (0, 1))
    if not (first & (second | (codes[starts] == ord("\n")))).any():
        return np.ones(len(starts), dtype=bool)
    is_end = np.frombuffer(b"\n" + data.translate(None, filler), np.uint8) == ord("\n")
    return ~is_end[:-1][is_end[1:]]


class RowIndex:
    """For each row of some text: its first line, its number of cells and whether it is blank."""

    def __init__(self, data: bytes, separator: str, first_line: int = 1) -> None:
        self._data, self._separator = data, separator
        self._codes = codes = np.frombuffer(data, np.uint8)
        line_feeds = np.flatnonzero(codes == ord("\n"))
        last_lines = np.arange(len(line_feeds))
        self._separators = np.flatnonzero(codes == ord(separator))
        if b'"' in data:
            unquoted = ~np.logical_xor.accumulate(codes == ord('"'))
            last_lines = last_lines[unquoted[line_feeds]]
            self._separators = self._separators[unquoted[self._separators]]
        self._offsets = np.append(0, line_feeds[last_lines] + 1)
        self._separators_before = self._separators.searchsorted(self._offsets)
        starts = self._offsets[:-1]

        self.lines = first_line + np.append(0, last_lines + 1)[:-1]
        self.sizes = np.diff(self._separators_before) + 1
        self.starts_with_quote = codes[starts] == ord('"')
        filled_so_far = np.cumsum(filled_lines(data, separator.encode()))[last_lines]
        self.blank = np.diff(filled_so_far, prepend=0) == 0

    def has_leading_zero(self, positions: NDArray[np.intp], column: int) -> bool:
        """Return whether a column may have a code such as 01234 in the rows at some positions."""
        codes, starts = self._codes, self._offsets[positions]
        if column:
            starts = self._separators[self._separators_before[positions] + column - 1] + 1
        while len(starts):
            first = codes[starts]
            if np.isin(codes[starts[first == ord("0")] + 1], [*b"0123456789"]).any():
                return True
            starts = starts[np.isin(first, [*b' \t"'])] + 1  # look behind spaces and quotes
        return False

    def row(self, at: int) -> Row:
        """Return the row at one position, split by the csv module."""
        text = self._data[self._offsets[at] : self._offsets[at + 1]].decode()
        limit = csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        try:
            cells = next(csv.reader([text], delimiter=self._separator))
        finally:
            csv.field_size_limit(limit)  # the limit applies to the whole process
        return Row(int(self.lines[at]), list(map(tidy, cells)), bool(at and self.blank[at - 1]))

    def filled_rows(self, positions: NDArray[np.intp]) -> list[Row]:
        """Return the rows at some positions, except those whose cells are all empty."""
        return [row for row in map(self.row, positions) if row.filled]

    def read_csv(self, positions: NDArray[np.intp], **options: Any) -> pd.DataFrame:
        """Return the rows at some positions, parsed by `pandas.read_csv` with these options."""
        runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
        data = memoryview(self._data)
        text = b"".join(data[self._offsets[run[0]] : self._offsets[run[-1] + 1]] for run in runs)
        return pd.read_csv(
            io.BytesIO(text),
            sep=self._separator,
            header=None,
            keep_default_na=False,
            skip_blank_lines=False,
            **options,
        )
