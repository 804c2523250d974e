"""Cells as a file holds them, before they have types."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from glassfit.io.tables import dates, numbers

# A workbook's numbers stay floats, because no decimal mark applies to them.
Cell = str | float
# A column of parsed numbers, or of cells that are still to be parsed. Text may be in one of
# pandas' string arrays, which avoids making a Python string for every cell.
Cells: TypeAlias = NDArray[Any] | ExtensionArray

# These are missing values in a column of any type.
MISSING = frozenset({"", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "\\N"})
# These are too, except that in a column of text they may be a level: NA is Namibia.
MISSING_OR_LEVEL = frozenset({"NA", "?"})
_CLEARLY_MISSING = frozenset(word.lower() for word in MISSING | MISSING_OR_LEVEL)
# Among numbers these are read as missing, with a remark, since some people mean zero by them.
_PROBABLY_MISSING = frozenset(
    {"-", "--", "–", "—", ".", "..", "none", "missing", "n.a.", "n.a"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_SAMPLE_CELLS = 4_000
_MAX_ROWS_TO_SKIP = 3
# Printable ASCII with no space at either end, which `tidy` leaves as it is.
_TIDY = "(?:[!-~]+(?: +[!-~]+)*)?"


class Row(NamedTuple):
    """A row that is not blank: the line on which it starts, and its tidied cells."""

    line: int
    cells: list[str]
    after_blank: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass
class Grid:
    """The names and the cells of a table, or of one chunk of it."""

    names: list[str]
    columns: list[Cells]
    lines: NDArray[np.intp]
    place: str  # what messages call an entry of `lines`: "line" in text, "row" in other formats
    marks: set[str] = field(default_factory=set)  # decimal marks that the file is known to use
    missing_words: set[str] = field(default_factory=set)  # how the file writes a missing number
    is_last: bool = True  # whether the table ends with these rows
    parsed_mark: str | None = None  # the decimal mark with which pandas parsed the numbers
    has_durations: bool = False  # whether cells such as 1:30:00 are durations, as in a workbook
    can_skip: bool = True  # whether `skip_rows` applies to the format


class Column:
    """A column as its distinct cells and each row's code, so that a cell is parsed only once."""

    def __init__(self, name: str, cells: Any, grid: Grid) -> None:
        self.name, self._grid = name, grid
        sample = cells[:: len(cells) // _SAMPLE_CELLS + 1]
        if len(cells) > 25 * _SAMPLE_CELLS and len(set(sample.tolist())) == len(sample):
            # Hardly any cell repeats, so looking for duplicates would only cost time.
            self.codes, distinct = np.arange(len(cells)), cells
        else:
            self.codes, distinct = pd.factorize(cells)
        self.all_text = pd.api.types.infer_dtype(distinct, skipna=False) == "string"
        if not (self.all_text and pd.Series(distinct).str.fullmatch(_TIDY).all()):
            tidied = [tidy(cell) if isinstance(cell, str) else cell for cell in distinct.tolist()]
            distinct = np.array(tidied, dtype=object)
        self.distinct: Cells = distinct
        self.counts = np.bincount(self.codes, minlength=len(distinct))

    @cached_property
    def cells(self) -> list[Cell]:
        """The distinct cells as Python objects, which a column of identifiers never needs."""
        return self.distinct.tolist()

    def where(self, test: Callable[[Cell], bool]) -> NDArray[np.bool_]:
        """Return whether each distinct cell passes a test."""
        return np.array([test(cell) for cell in self.cells], dtype=bool)

    def describe_first(self, chosen: NDArray[np.bool_]) -> str:
        """Describe the first of some distinct cells for a message, as in "'abc' on line 7"."""
        row = int(np.argmax(chosen[self.codes]))
        cell = to_text(self.cells[self.codes[row]])
        return f"{quote(cell)} on {self._grid.place} {self._grid.lines[row]}"

    def skipping(self, chosen: NDArray[np.bool_]) -> str:
        """Return a sentence that offers to skip the rows of some distinct cells, if few."""
        lines = self._grid.lines[chosen[self.codes]]
        if len(lines) > _MAX_ROWS_TO_SKIP or not self._grid.can_skip:
            return ""
        return f" To leave out what is not data, pass skip_rows=[{','.join(map(str, lines))}]."


def are_unparsed(cells: Cells) -> bool:
    """Return whether a column's cells have no type yet."""
    return cells.dtype.kind == "O"


def tidy(text: str) -> str:
    """Strip a cell, and remove differences that cannot be seen."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip("\ufeff\u200b")
    return text.strip()


def to_text(cell: Cell) -> str:
    """Return a cell as text. A whole number has no decimal point."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def quote(text: str, max_length: int = 50) -> str:
    """Quote text from the file for a message."""
    return repr(text if len(text) <= max_length else text[: max_length - 3] + "...")


def is_clearly_missing(cell: Cell) -> bool:
    """Return whether a cell among numbers or dates can only be a missing value."""
    return isinstance(cell, str) and cell.lower() in _CLEARLY_MISSING


def is_missing(cell: Cell) -> bool:
    """Return whether a cell among numbers or dates is read as a missing value."""
    return is_clearly_missing(cell) or (isinstance(cell, str) and cell.lower() in _PROBABLY_MISSING)


def is_number_or_date(cell: str) -> bool:
    """Return whether a cell is a number or a date, and so is unlikely to be a column's name."""
    return numbers.parse(cell) is not None or dates.is_date(cell)


def is_word(cell: str) -> bool:
    """Return whether a cell is neither a number, a date nor a missing value."""
    return not is_missing(cell) and not is_number_or_date(cell)
