"""How a delimited file separates and quotes its cells, and conversion to standard CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.io.tables import numbers

_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_LONG_WORD = re.compile(r"[\w.-]{41,}")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 50_000


class Dialect(NamedTuple):
    """The characters that separate, quote and escape the cells of a file."""

    separator: str
    quote: str
    escape: str | None


def find_dialect(data: bytes, separator: str | None) -> tuple[bytes, Dialect]:
    """Return the start of a file, with a first line such as `sep=;` emptied, and its dialect."""
    text = data[: 4 * _SAMPLE_CHARACTERS].decode(errors="ignore")
    if declared := _SEPARATOR_LINE.match(text):
        text, data = text[declared.end() - 1 :], data[data.index(b"\n") :]
        separator = separator or declared[1]
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            message = f"separator={separator!r} must be one character, as in separator=';'."
            raise GlassfitError(message, option="separator")
    return data, Dialect(*_sniff(text, separator))


def to_standard_csv(
    data: bytes, dialect: Dialect, first_line: int, is_last: bool
) -> tuple[bytes, str]:
    """Return whole lines as standard CSV, and its separator. Every row keeps its line number.

    Text in any other dialect is rewritten by the csv module. Unless `is_last`, a last row that is
    not complete is left out.
    """
    separator, quote, escape = dialect
    is_plain = quote == '"' and not escape and separator.isascii() and separator != " "
    if is_plain and _quotes_enclose_cells(data, separator):
        return data, separator
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter="\t", lineterminator="\n")
    writer.writerows(_split_rows(data.decode(), dialect, first_line, is_last))
    return rewritten.getvalue().encode(), "\t"


def _sniff(text: str, separator: str | None) -> tuple[str, str, str | None]:
    """Return the separator, the quote and the escape character."""
    lines = text[:_SAMPLE_CHARACTERS].split("\n")
    lines = [line for line in lines[:-1] or lines if line.strip()][:_SAMPLE_LINES]
    candidates = [separator] if separator else _candidates(lines)
    sample = "\n".join(lines)
    if len(candidates) == 1 and "'" not in sample and "\\" not in sample:
        return candidates[0], '"', None
    import clevercsv  # slow to import, and not needed for most files

    try:
        # Its search for URLs takes minutes on a long word, such as a DNA sequence.
        dialect = clevercsv.Sniffer().sniff(_LONG_WORD.sub("x", sample), delimiters=candidates)
    except clevercsv.Error:
        dialect = None
    if dialect is None or dialect.delimiter not in candidates:
        return candidates[0], '"', None
    # A backslash before anything but a quote is more often part of a path than an escape.
    quote = "'" if dialect.quotechar == "'" else '"'
    escaped = dialect.escapechar == "\\" and any("\\" + quote in line for line in lines)
    return dialect.delimiter, quote, "\\" if escaped else None


def _candidates(lines: list[str]) -> list[str]:
    """Return the separators that split the most lines, so that titles do not mislead CleverCSV."""
    unquoted = re.sub(r'"[^"]*"', "0", "\n".join(lines)).split("\n")
    split = {mark: sum(mark in line for line in unquoted) for mark in _SEPARATORS}
    most = max(split.values())
    if not any(mark in unquoted[0] for mark in _SEPARATORS):
        if all(map(numbers.parse, lines[1:])):
            return [";" if most else ","]  # one column, so any commas are inside its numbers
        if not most and _are_aligned(unquoted, has_row_names=lines[0].startswith('"')):
            return [" "]
        if most < 2:
            return ["\t" if split[","] else ","]
    ranked = sorted(_SEPARATORS, key=lambda mark: -split[mark])
    if ranked[0] != ",":
        # Commas occur in numbers and names, but the other marks are seldom on every line by chance.
        ranked.remove(",")
    return [mark for mark in ranked if 2 * split[mark] > most]


def _are_aligned(lines: list[str], has_row_names: bool) -> bool:
    """Return whether spaces separate columns of numbers, and not just the words of one column."""
    header, *rows = (line.split() for line in lines)
    sizes = {len(row) for row in rows}
    return (
        len(sizes) == 1
        and len(rows[0]) - len(header) in (0, has_row_names)
        and sum(numbers.parse(cell) is not None for cell in rows[-1]) > 1
    )


def _quotes_enclose_cells(data: bytes, separator: str) -> bool:
    """Return whether quotes only enclose whole cells, as they do in standard CSV."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    # The byte "before" the first is the last, which is a line feed.
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, [ord(separator), *b'"\n']).all())


def _split_rows(text: str, dialect: Dialect, first_line: int, is_last: bool) -> Iterator[list[str]]:
    """Split text with irregular quotes. Refuse a stray quote that would join the rows below it."""
    padding = " " if dialect.separator == " " else ""
    lines = [line.strip(padding) + "\n" for line in text.split("\n")[:-1]]
    count = len(lines)
    if not is_last:
        lines.append("\n")  # a row that reaches this line continues in the next chunk

    def split(lines: Iterable[str], strict: bool) -> Any:
        return csv.reader(
            lines,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            skipinitialspace=True,
            strict=strict,
        )

    reader, done = split(lines, strict=False), 0
    try:
        for cells in reader:
            if reader.line_num > count:
                return
            if reader.line_num > done + 1:
                spanned = lines[done : reader.line_num]
                list(split((line.rstrip(" \n") + "\n" for line in spanned), strict=True))
            yield cells if lines[done].strip(" \n") else []
            done = reader.line_num
    except csv.Error:
        message = f"A quotation mark on line {done + first_line} opens a cell that is never closed."
        raise GlassfitError(f"{message} Close it or remove it.") from None
