"""How a delimited file separates and quotes its cells."""

import re
from typing import NamedTuple

from glassfit.errors import GlassfitError
from glassfit.io.tables import numbers
from glassfit.io.tables.read_options import Options

SAMPLE_BYTES = 200_000
SEPARATOR_LINE = re.compile(rb'"?sep=(.|[\x80-\xff]+)"?[,;\t]*\n', re.IGNORECASE)

_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_PADDED_NUMBERS = re.compile(r"\d {2,}[-+.]?\d")
_LONG_WORD = re.compile(r"[\w.-]{41,}")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 50_000


class Dialect(NamedTuple):
    """The characters that separate, quote and escape the cells of a file."""

    separator: str
    quote: str
    escape: str | None

    @property
    def standard_separator(self) -> str:
        """The separator after conversion to standard CSV."""
        return self.separator if self.separator.isascii() and self.separator != " " else "\t"


def find_dialect(data: bytes, options: Options) -> Dialect:
    """Return the dialect of the text with which a file starts."""
    separator = options.separator
    if declared := SEPARATOR_LINE.match(data):
        separator, data = separator or declared[1].decode(), data[declared.end() - 1 :]
    start = len(data) - len(data.lstrip(b"\n"))
    lines = enumerate(data[start : start + SAMPLE_BYTES].decode(errors="ignore").split("\n"), start)
    text = "\n".join(line for at, line in lines if at + 1 not in options.skip_rows)
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            message = f"separator={separator!r} must be one character, as in separator=';'."
            raise GlassfitError(message, option="separator")
    return Dialect(*_sniff(text, separator))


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
    if split["\t"] == most > 0 and _PADDED_NUMBERS.search(unquoted[-1]) and _are_aligned(unquoted):
        return [" "]  # spaces align most of the columns, and a tab sets off another
    ranked = sorted(_SEPARATORS, key=lambda mark: -split[mark])
    if ranked[0] != ",":
        # Commas occur in numbers and names, but the other marks are seldom on every line by chance.
        ranked.remove(",")
    return [mark for mark in ranked if 2 * split[mark] > most]


def _are_aligned(lines: list[str], has_row_names: bool = False) -> bool:
    """Return whether spaces separate columns of numbers, and not just the words of one column."""
    header, *rows = (line.split() for line in lines)
    sizes = {len(row) for row in rows}
    return (
        len(sizes) == 1
        and len(rows[0]) - len(header) in (0, has_row_names)
        and sum(numbers.parse(cell) is not None for cell in rows[-1]) > 1
    )
