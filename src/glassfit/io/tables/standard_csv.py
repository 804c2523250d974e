"""Converting delimited text to standard CSV, one block at a time.

Text that cannot be a table is refused at the block that shows it, and the rest is never read.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.io.tables import read_limits
from glassfit.io.tables.dialect import SAMPLE_BYTES, SEPARATOR_LINE, Dialect, find_dialect
from glassfit.io.tables.read_options import Options
from glassfit.io.tables.row_index import RowIndex, count_lines, filled_lines

_UNQUOTED_TAB = re.compile(r'("[^"]*")|\t')
_LONG_LINE_BYTES = 10_000


def to_standard_csv(blocks: Iterable[bytes], options: Options) -> tuple[Dialect, Iterator[bytes]]:
    """Return the dialect of UTF-8 text, and the text as standard CSV in blocks of whole rows.

    Every row keeps its line number. The blocks use the dialect's `standard_separator`.
    """
    blocks = _limit_blank_lines(_whole_lines(blocks))
    blocks = _empty_lines_above(options.header_row or 1, blocks)
    head, size = [], 0
    for block in blocks:
        head.append(block)
        if (size := size + len(block.lstrip(b"\n"))) >= SAMPLE_BYTES:
            break
    dialect = find_dialect(b"".join(head), options)
    if head and SEPARATOR_LINE.match(head[0]):
        head[0] = head[0][head[0].index(b"\n") :]
    return dialect, _whole_rows(chain(head, blocks), dialect)


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield blocks that end with a line feed, and refuse a line that is too long."""
    rest, line = b"", 1
    for block in blocks:
        if len(rest) + len(block.partition(b"\n")[0]) > read_limits.MAX_ROW_BYTES:
            raise GlassfitError(
                f"Line {line:,} is longer than the limit of {read_limits.MAX_ROW_BYTES >> 20} MB. "
                "Is the file a table, and are its line breaks missing?"
            )
        lines, end, rest = (rest + block).rpartition(b"\n")
        if end:
            line += count_lines(block)
            yield lines + end
    if rest := rest.removesuffix(b"\x1a"):  # the end-of-file mark of DOS
        yield rest + b"\n"


def _limit_blank_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    lines = filled = 0
    for block in blocks:
        is_filled = filled_lines(block, b",;|")
        lines, filled = lines + len(is_filled), filled + int(np.count_nonzero(is_filled))
        if lines - 2 * filled > read_limits.MAX_EXTRA_BLANK_LINES:
            raise GlassfitError(
                f"Of the first {lines:,} lines, {lines - filled:,} are blank. The limit is "
                f"{read_limits.MAX_EXTRA_BLANK_LINES:,} more blank lines than lines with data. "
                "Remove the blank lines."
            )
        yield block


def _empty_lines_above(first_line: int, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Empty the lines above `first_line`, except one that declares the separator."""
    line = 1
    for block in blocks:
        if line < first_line:
            count = min(block.count(b"\n"), first_line - line)
            declared = SEPARATOR_LINE.match(block) if line == 1 else None
            kept = declared[0].rstrip(b"\n") if declared else b""
            block = kept + b"\n" * count + block.split(b"\n", count)[-1]
            line += count
        yield block


def _whole_rows(blocks: Iterable[bytes], dialect: Dialect) -> Iterator[bytes]:
    """Yield standard CSV. A row with line breaks in a cell waits for the block that ends it."""
    separator = dialect.standard_separator
    is_plain = dialect == (separator, '"', None)
    rest, line = b"", 1
    for block in blocks:
        data = rest + block
        end = None
        if is_plain:  # without another quote, a cell that was open stays open
            end = 0 if rest and b'"' not in block else _end_of_standard_rows(data, separator)
        rows, rest = _rewrite(data, dialect, line) if end is None else (data[:end], data[end:])
        count = count_lines(rows)
        if count * _LONG_LINE_BYTES < len(rows):
            widest = int(RowIndex(rows, separator).sizes.max())
            read_limits.check_width(widest, " Are the line breaks missing?")
        line += count
        if len(rest) > read_limits.MAX_ROW_BYTES:
            raise _never_closed(line, f" within the limit of {read_limits.MAX_ROW_BYTES >> 20} MB")
        yield rows
    if rest.count(b"\n") > 1:
        raise _never_closed(line)
    if rest:  # on the last line, an open quote cannot swallow another row
        yield _rewrite(rest, dialect, line, is_last=True)[0]


def _end_of_standard_rows(data: bytes, separator: str) -> int | None:
    """Return where the last complete row ends, or None if a quote does not enclose a whole cell."""
    if b'"' not in data:
        return len(data)
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    # The byte "before" the first is the last, which is a line feed.
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]]).tobytes()
    if outside.translate(None, f'{separator}"\n'.encode()):
        return None
    if len(quotes) % 2 == 0:
        return len(data)
    line_feeds = np.flatnonzero(codes[: quotes[-1]] == ord("\n"))
    return int(line_feeds[quotes.searchsorted(line_feeds) % 2 == 0].max(initial=-1)) + 1


def _rewrite(
    data: bytes, dialect: Dialect, line: int, is_last: bool = False
) -> tuple[bytes, bytes]:
    """Rewrite whole lines with the csv module, and also return the text of an incomplete last row.

    A stray quote that would join the rows below it is refused.
    """
    spanned: list[str] = []  # the lines of the row that is being read
    is_complete = True

    def lines() -> Iterator[str]:
        nonlocal is_complete
        for text in io.StringIO(data.decode(), newline="\n"):
            if dialect.separator == " ":
                text = _UNQUOTED_TAB.sub(lambda match: match[1] or " ", text).strip(" \n") + "\n"
            spanned.append(text)
            yield text
        is_complete = is_last

    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter=dialect.standard_separator, lineterminator="\n")
    try:
        for cells in _reader(lines(), dialect, strict=False):
            if not is_complete:
                break
            if len(spanned) > 1:
                list(_reader((text.rstrip(" \n") + "\n" for text in spanned), dialect, strict=True))
            writer.writerow(cells if spanned[0].strip(" \n") else [])
            line += len(spanned)
            spanned.clear()
    except csv.Error:
        if len(spanned) > 1:
            raise _never_closed(line) from None
        raise GlassfitError(
            f"Line {line} has a cell that is longer than the limit of {csv.field_size_limit():,} "
            "characters for a file that is not standard CSV."
        ) from None
    return rewritten.getvalue().encode(), "".join(spanned).encode()


def _reader(lines: Iterable[str], dialect: Dialect, strict: bool) -> Any:
    return csv.reader(
        lines,
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        escapechar=dialect.escape,
        skipinitialspace=True,
        strict=strict,
    )


def _never_closed(line: int, limit: str = "") -> GlassfitError:
    return GlassfitError(
        f"A quotation mark on line {line} opens a cell that is never closed{limit}. "
        "Close it or remove it."
    )
