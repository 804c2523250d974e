"""How a delimited file separates and quotes its cells, and its text with regular quotes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.io.tables import numbers
from glassfit.io.tables.records import NEWLINE, QUOTE, Records

_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_LONG_WORD = re.compile(r"[\w.-]{41,}")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 50_000


class Dialect(NamedTuple):
    """The characters that give a file its cells."""

    separator: str
    quote: str
    escape: str | None


def find_dialect(data: bytes, separator: str | None) -> tuple[bytes, Dialect]:
    """Return the start of a file with any line such as sep=; left blank, and its dialect."""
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


def regularise(data: bytes, dialect: Dialect, first_line: int, is_last: bool) -> Records | None:
    """Index the complete records of some lines, if there are any. Each line keeps its place."""
    separator, quote, escape = dialect
    is_plain = quote == '"' and not escape and separator.isascii() and separator != " "
    if is_plain and _quotes_are_regular(data, separator):
        return Records(data, separator, first_line)
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter="\t", lineterminator="\n")
    writer.writerows(_records(data.decode(), dialect, first_line, is_last))
    return Records(rewritten.getvalue().encode(), "\t", first_line) if rewritten.tell() else None


def _sniff(text: str, separator: str | None) -> tuple[str, str, str | None]:
    """Return the separator, the quote and the escape character."""
    lines = text[:_SAMPLE_CHARACTERS].split("\n")
    lines = [line for line in lines[:-1] or lines if line.strip()][:_SAMPLE_LINES]
    candidates = [separator] if separator else _candidates(lines)
    sample = "\n".join(lines)
    if len(candidates) == 1 and "'" not in sample and "\\" not in sample:
        return candidates[0], '"', None
    import clevercsv  # slow to import, and most files leave it nothing to choose

    try:
        # Its search for URLs takes minutes over a long word, such as a sequence of DNA.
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
    bare = re.sub(r'"[^"]*"', "0", "\n".join(lines)).split("\n")
    split = {mark: sum(mark in line for line in bare) for mark in _SEPARATORS}
    most = max(split.values())
    if not any(mark in bare[0] for mark in _SEPARATORS):
        if all(map(numbers.parse, lines[1:])):
            return [";" if most else ","]  # one column, so any commas are inside its numbers
        if not most and _are_aligned(bare, has_row_names=lines[0].startswith('"')):
            return [" "]
        if most < 2:
            return ["\t" if split[","] else ","]
    ranked = sorted(_SEPARATORS, key=lambda mark: -split[mark])
    if ranked[0] != ",":
        # Commas turn up in numbers and names; the other marks seldom fill a file by chance.
        ranked.remove(",")
    return [mark for mark in ranked if 2 * split[mark] > most]


def _are_aligned(lines: list[str], has_row_names: bool) -> bool:
    """Tell whether spaces separate columns of numbers, and not just the words of one column."""
    header, *rows = (line.split() for line in lines)
    sizes = {len(row) for row in rows}
    return (
        len(sizes) == 1
        and len(rows[0]) - len(header) in (0, has_row_names)
        and sum(numbers.parse(cell) is not None for cell in rows[-1]) > 1
    )


def _quotes_are_regular(data: bytes, separator: str) -> bool:
    """Tell whether quotes only ever enclose whole cells, so that counting them finds the cells."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == QUOTE)
    # The byte "before" the first is the last, which is a line end.
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, [ord(separator), QUOTE, NEWLINE]).all())


def _records(text: str, dialect: Dialect, first_line: int, is_last: bool) -> Iterator[list[str]]:
    """Split loosely quoted text, without letting a stray quote swallow the rows below it."""
    padding = " " if dialect.separator == " " else ""
    lines = [line.strip(padding) + "\n" for line in text.split("\n")[:-1]]
    count = len(lines)
    if not is_last:
        lines.append("\n")  # a record that reaches this line goes on in the next part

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
