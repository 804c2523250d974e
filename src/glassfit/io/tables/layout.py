"""Finding the table among a file's rows: its header, and the titles and footnotes around it.

The main evidence is the `numeric` columns, those whose cells are mostly numbers or dates. A header
has words in them, and a row of data does not.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from glassfit.errors import GlassfitError, counted
from glassfit.io.tables import numbers
from glassfit.io.tables.cells import (
    MISSING_OR_LEVEL,
    Row,
    is_missing,
    is_number_or_date,
    is_word,
    quote,
)
from glassfit.io.tables.read_options import Options

HEAD_ROWS = 200
TAIL_ROWS = 30

_NOTE = re.compile(r"(?:sources?|notes?|quelle) ?:|[#*†]+ |```|©", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")
_UNIT = re.compile(r"\S{0,5}|[(\[].*[)\]]|\S+/\S+")


@dataclass(frozen=True)
class Layout:
    """A table's names, with "" for a column that has none, and the lines that its body spans."""

    names: list[str]
    first_line: int
    last_line: int
    sample: list[Row]  # the first rows of the body
    missing_words: set[str]


def find_layout(
    head: list[Row], tail: list[Row] | None, options: Options, place: str, remarks: list[str]
) -> Layout:
    """Find the table from the first and the last rows of a file, which may overlap.

    `tail` is None if the table continues in a later chunk. Messages call a row a `place`.
    """
    if (row := options.header_row) and not (head and head[0].line == row):
        message = (
            f"There are no names at header_row={row}: that {place} is empty or does not exist."
        )
        raise GlassfitError(message, option="header_row")
    if not head:
        raise GlassfitError("The file is empty.")
    sizes = Counter(len(row.cells) for row in head)
    width = max(sizes, key=lambda size: (size * sizes[size], size))
    columns = list(zip(*(row.cells for row in head if len(row.cells) == width), strict=True))
    numeric = [index for index, cells in enumerate(columns) if _is_mostly_numeric(cells)]

    top = 0 if options.header_row else _find_top(head, width, numeric, options, place)
    if top:
        remarks.append(_skipped(head[:top], place, "above"))
    body = head[top:]
    # Blank rows just below the header count as part of the body: they may be missing values.
    names, first_line = [""] * width, body[0].line
    if options.header is not False:
        names = [re.sub(r"\s*\n\s*", " ", name) for name in body.pop(0).cells]
        first_line += 1
        if body and (_holds_units(body, numeric) or _is_dashes(body[0])):
            first_line = body[0].line + 1
            what = "only dashes" if _is_dashes(body[0]) else "units"
            remarks.append(f"Skipped {place} {body.pop(0).line}, which holds {what}.")
        elif _holds_years(body, numeric):
            remarks.append(
                f"{place.capitalize()} {body[0].line} may be a second row of names, but was read "
                f"as data: {quote(', '.join(body[0].filled))}. Pass skip_rows=[{body[0].line}] to "
                "leave it out."
            )
    if not body:
        raise GlassfitError(f"The table has names on {place} {head[top].line}, but no rows.")

    last_line = sys.maxsize
    if tail is not None:
        tail = [row for row in tail if row.line >= body[0].line]
        end = _find_end(tail, len(names), numeric)
        if tail[end:]:
            remarks.append(_skipped(tail[end:], place, "below"))
        last_line = tail[end - 1].line
    missing_words = {
        word for index in numeric for word in MISSING_OR_LEVEL if word in columns[index]
    }
    sample = [row for row in body if row.line <= last_line]
    return Layout(names, first_line, last_line, sample, missing_words)


def _is_mostly_numeric(cells: tuple[str, ...]) -> bool:
    values = [cell for cell in cells if not is_missing(cell)][-40:]
    return 2 * sum(map(is_number_or_date, values)) >= max(len(values), 1)


def _cells_in(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[index] for index in columns if index < len(row.cells)]


def _find_top(head: list[Row], width: int, numeric: list[int], options: Options, place: str) -> int:
    """Return the position of the header, or of the first row of a table that has none."""
    first = next((at for at, row in enumerate(head) if not _is_title(row, width)), 0)
    if options.header is False:
        return first
    if not numeric and width == 2 and len(head[0].cells) == 1 and not head[first].after_blank:
        first = 0  # more likely one column with commas in its text than a title
    hinted = [len(options.hints.keys() & row.cells) for row in head]
    if any(hinted):
        return hinted.index(max(hinted))
    top = _best_header(head, first, width, numeric)
    if options.header is None and _looks_like_data(head[top], head[top + 1 :], numeric):
        raise GlassfitError(
            f"{place.capitalize()} {head[top].line} looks like data, not column names: "
            f"{quote(', '.join(head[top].cells))}. Pass header=False if the table has no names, "
            "header=True if these are its names, or header_row=N if they are in row N.",
            option="header",
        )
    return top


def _is_title(row: Row, width: int) -> bool:
    if width == 1:
        return bool(_NOTE.match(row.filled[0]))
    if not is_word(row.filled[0]):
        return False
    if len(row.cells) != width and _NOTE.match(row.filled[0]):
        return True
    alone = len(row.filled) == 1 and (bool(row.cells[0]) or width > 2)
    return alone or len(row.cells) < width - 1


def _best_header(head: list[Row], first: int, width: int, numeric: list[int]) -> int:
    """Return the fullest row of words below the titles. Export details may come before it."""

    def fullness(row: Row) -> int:
        # The first column is often an index without a name.
        return len(set(row.cells[1:]) - {""}) if len(row.cells) <= width else 0

    best = first
    for at, (row, below) in enumerate(pairwise(head[first:]), first):
        cells = _cells_in(row, numeric)
        if any(map(is_number_or_date, row.cells)):
            if at > first and 2 * len(row.filled) > width + 1 and not below.after_blank:
                break  # the data have begun
        elif not numeric:
            best = at if fullness(row) > 2 * fullness(head[best]) + 1 else best
        elif 2 * sum(map(is_word, cells)) > len(cells):
            fuller = fullness(row) + row.after_blank > fullness(head[best])
            # If every row of data ends with a separator, the header may be one cell shorter.
            fuller |= (
                len(row.cells) == len(row.filled) == width - 1
                and (first > 0 or any(map(is_number_or_date, head[best].cells)))
                and not any(any(other.cells[width - 1 :]) for other in head[at + 1 : at + 9])
            )
            best = (
                at if fuller and any(map(is_number_or_date, below.cells + head[-1].cells)) else best
            )
    return best


def _looks_like_data(row: Row, below: list[Row], numeric: list[int]) -> bool:
    cells = _cells_in(row, numeric)
    written = [cell for cell in cells if is_number_or_date(cell)]
    words = sum(map(is_word, cells))
    if len(written) > 1 and all(cell.isdecimal() and len(cell) < 5 for cell in written):
        counts_up = all(int(a) + 1 == int(b) for a, b in pairwise(written))
        if counts_up and (words or 1900 <= int(written[0]) <= 2100):
            return False  # names such as 2019, 2020, 2021
    if written or words:
        return len(written) >= words
    recurring = sum(
        any(other.cells[index : index + 1] == [cell] for other in below if other.cells != row.cells)
        for index, cell in enumerate(row.cells)
    )
    return 2 * recurring > len(row.cells)


def _holds_units(body: list[Row], numeric: list[int]) -> bool:
    """Return whether the first row below the header gives the units of the columns."""
    row, places = body[0], set(numeric)
    cells = _cells_in(row, numeric)
    words = [cell for cell in cells if is_word(cell)]
    # A row of data can have codes, such as ND or <LOD, in place of all its numbers.
    is_clear = (
        len(words) > 1
        and (len(set(words)) > 1 or bool(numbers.parse(f"1 {words[0]}")))
        and not any(cell[0] in "<>" for cell in words)
        and set(row.filled).isdisjoint(cell for other in body[1:] for cell in other.cells)
    )

    def is_unit_of_text(cell: str) -> bool:
        return is_missing(cell) or cell[0] in "([" or (is_clear and not re.search(r"\d", cell))

    return (
        len(row.filled) > 1
        and bool(words)
        and all(_UNIT.fullmatch(cell) and not is_number_or_date(cell) for cell in cells)
        and all(is_unit_of_text(cell) for at, cell in enumerate(row.cells) if at not in places)
    )


def _holds_years(body: list[Row], numeric: list[int]) -> bool:
    """Return whether the first row has only years, in columns where no other row has one."""
    cells = [cell for cell in _cells_in(body[0], numeric) if cell] if len(body) > 2 else []
    if not cells or not all(map(_YEAR.fullmatch, cells)):
        return False
    columns = [at for at in numeric if any(_cells_in(body[0], [at]))]
    return (len(cells) > 1 or not body[0].cells[0]) and not any(
        _YEAR.fullmatch(cell) for row in body[1:] for cell in _cells_in(row, columns)
    )


def _is_dashes(row: Row) -> bool:
    return len(row.filled) > 1 and not "".join(row.filled).strip("-–—")


def _find_end(tail: list[Row], width: int, numeric: list[int]) -> int:
    """Return the position of the first of the notes that follow the table."""
    end, is_continued = len(tail), False
    for at in range(len(tail) - 1, 0, -1):
        row = tail[at]
        text = row.filled[0]
        alone = width > 1 and len(row.filled) == 1
        wordy = any(map(is_word, _cells_in(row, numeric)))
        if not is_word(text) or not (alone or wordy or len(row.cells) != width or text == "```"):
            break
        misplaced = alone and (len(row.cells) == 1 or (wordy and " " in text))
        # Otherwise it may be a row of data, with a name and nothing else.
        only_words = not any(map(is_number_or_date, _cells_in(row, numeric)))
        # A note may run on over several rows, and start further to the right in each.
        is_indented = only_words and wordy and not row.cells[0]
        is_spread = is_indented and (end == at + 1 < len(tail) or " " in "".join(row.cells))
        starts_note = only_words and (row.after_blank or (is_continued and " " in text))
        if misplaced or is_spread or starts_note or _NOTE.match(text):
            end = at
        is_continued = end == at and is_indented and not row.after_blank
    return end


def _skipped(rows: list[Row], place: str, side: str) -> str:
    return (
        f"Skipped {counted(len(rows), place)} {side} the table, "
        f"from {quote(' '.join(rows[0].filled))} on {place} {rows[0].line}."
    )


def remark_on_blanks(count: int, place: str, remarks: list[str]) -> None:
    """Remark that blank rows were left out, because that changes the numbers of later rows."""
    if count:
        remarks.append(f"Skipped {counted(count, f'empty {place}')} inside the table.")
