"""From the bytes of a delimited file to UTF-8 with regular quotes and line ends."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import charset_normalizer
import clevercsv
import numpy as np

from glassfit.core.errors import GlassfitError
from glassfit.io.tables import numbers
from glassfit.io.tables.records import NEWLINE, QUOTE

_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c\x1d]")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 50_000


def _decode(data: bytes, encoding: str | None) -> str:
    """Turn a file's bytes into text."""
    if encoding is None:
        match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"])
        best = match.best()
        if best is None:
            raise _not_text()
        return str(best)
    try:
        return data.decode(encoding)
    except LookupError:
        message = f"encoding={encoding!r} is not a known encoding, as 'utf-8' and 'cp1252' are."
        raise GlassfitError(message, option="encoding") from None
    except UnicodeError as error:
        message = f"The file is not written in encoding={encoding!r}: {error}."
        raise GlassfitError(message, option="encoding") from None


def _not_text() -> GlassfitError:
    return GlassfitError(
        "The file is not a workbook, a Parquet file, or text in UTF-8, UTF-16 or Windows-1252. "
        "If it is text, name its encoding, as in encoding='shift_jis'.",
        option="encoding",
    )


def regularise(
    content: bytes | str, separator: str | None, encoding: str | None
) -> tuple[bytes, str, str]:
    """Return the text with every line in its place, its separator now, and the one it had."""
    text = decoded = _decode(content, encoding) if isinstance(content, bytes) else content
    start = text[:4096]
    if len(_CONTROL.findall(start)) > 2 + len(start) // 20:
        raise _not_text()
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        text = text.replace("\0", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    if declared := _SEPARATOR_LINE.match(text):
        text = text[declared.end() - 1 :]
        separator = separator or declared[1]
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            message = f"separator={separator!r} must be one character, as in separator=';'."
            raise GlassfitError(message, option="separator")

    separator, quote, escape = _sniff(text, separator)
    if quote == '"' and not escape and separator.isascii() and separator != " ":
        # Most large files are ASCII and need no change, and a copy of one is slow.
        is_same = (
            text is decoded and encoding is None and text.isascii() and len(text) == len(content)
        )
        data = content if is_same and isinstance(content, bytes) else text.encode(errors="replace")
        if _quotes_are_regular(data, separator):
            return data, separator, separator
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter="\t", lineterminator="\n")
    writer.writerows(_records(text, separator, quote, escape))
    return rewritten.getvalue().encode(errors="replace"), "\t", separator


def _sniff(text: str, separator: str | None) -> tuple[str, str, str | None]:
    """Return the separator, the quote and the escape character."""
    lines = text[:_SAMPLE_CHARACTERS].split("\n")
    lines = [line for line in lines[:-1] or lines if line.strip()][:_SAMPLE_LINES]
    candidates = [separator] if separator else _candidates(lines)
    try:
        dialect = clevercsv.Sniffer().sniff("\n".join(lines), delimiters=candidates)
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


def _records(text: str, separator: str, quote: str, escape: str | None) -> Iterator[list[str]]:
    """Split loosely quoted text, without letting a stray quote swallow the rows below it."""
    lines = [line.strip(" ") + "\n" for line in text.split("\n")[:-1]]

    def split(lines: list[str], strict: bool) -> Any:
        return csv.reader(
            lines,
            delimiter=separator,
            quotechar=quote,
            escapechar=escape,
            skipinitialspace=True,
            strict=strict,
        )

    reader, done = split(lines, strict=False), 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                list(split(lines[done : reader.line_num], strict=True))
            done = reader.line_num
            yield cells
    except csv.Error:
        message = f"A quotation mark on line {done + 1} opens a cell that is never closed."
        raise GlassfitError(f"{message} Close it or remove it.") from None
