"""Cells as a file holds them, before they have types."""

import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.arrays import ArrowStringArray

from glassfit.io.tables import dates, numbers

# A workbook's numbers stay floats, because no decimal mark applies to them.
Cell = str | float
# A column of finished numbers, or of objects of type Cell that are still to be read.
# Text may be held by Arrow instead, which spares making a Python string of every cell.
Cells: TypeAlias = NDArray[Any] | ArrowStringArray

# These mean "no value" in a column of any type.
GAPS = frozenset({"", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "\\N"})
# These do too, except that in a column of text they may be a level: NA is Namibia.
GAPS_OR_LEVELS = frozenset({"NA", "?"})
# Among numbers these are read as gaps, with a remark, since some people mean zero by them.
_DOUBTFUL_GAPS = frozenset(
    {"-", "--", "–", "—", ".", "..", "none", "missing", "n.a.", "n.a"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_PROBE = 4_000
_FOLDED_GAPS = frozenset(word.lower() for word in GAPS | GAPS_OR_LEVELS)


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
    """The body of a table, or a piece of it."""

    names: list[str]
    columns: list[Cells]
    lines: NDArray[np.intp]
    place: str  # what the file's owner calls an entry of `lines`
    marks: set[str] = field(default_factory=set)  # decimal marks that the file is known to use
    gap_words: set[str] = field(default_factory=set)  # how it writes a missing number
    is_last: bool = True  # whether the table ends with these rows
    parsed_mark: str | None = None  # the decimal mark under which the finished numbers were read


class Column:
    """A column as its distinct cells, so that careful work is done once for each."""

    def __init__(self, name: str, cells: Cells, grid: Grid) -> None:
        self.name = name
        probe = cells[:: len(cells) // _PROBE + 1]
        if len(cells) > 25 * _PROBE and len(set(probe.tolist())) == len(probe):
            # Hardly any cell repeats, so looking for repeats would only cost time.
            self.codes, distinct = np.arange(len(cells)), cells
        else:
            self.codes, distinct = pd.factorize(cast(Any, cells))
        self.all_text = pd.api.types.infer_dtype(distinct, skipna=False) == "string"
        if not (self.all_text and _are_tidy(distinct)):
            tidied = [tidy(cell) if isinstance(cell, str) else cell for cell in distinct.tolist()]
            distinct = np.array(tidied, dtype=object)
        self.distinct: Cells = distinct
        self.counts = np.bincount(self.codes, minlength=len(distinct))
        self._grid = grid

    @cached_property
    def cells(self) -> list[Cell]:
        """Return `distinct` as Python objects, which a column of identifiers never needs."""
        return self.distinct.tolist()

    def first(self, chosen: NDArray[np.bool_]) -> str:
        """Name the first of some distinct cells, as in "'abc' on line 7"."""
        row = int(np.argmax(chosen[self.codes]))
        cell = spell(self.cells[self.codes[row]])
        return f"{quote(cell)} on {self._grid.place} {self._grid.lines[row]}"


def are_unread(cells: Cells) -> bool:
    """Tell whether a column's cells have yet to be given a type."""
    return cells.dtype.kind == "O"


def _are_tidy(texts: Cells) -> bool:
    """Tell at once that `tidy` would change none of some cells."""
    if isinstance(texts, ArrowStringArray):
        return bool(pd.Series(texts, copy=False).str.fullmatch("(?:[!-~]+(?: +[!-~]+)*)?").all())
    joined = "".join(texts.tolist())
    return joined.isascii() and joined.isprintable() and " " not in joined


def tidy(text: str) -> str:
    """Strip a cell, and remove differences that cannot be seen."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip("\ufeff\u200b")
    return text.strip()


def spell(cell: Cell) -> str:
    """Write a cell as text, a whole number without a fraction."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def quote(text: str, most: int = 50) -> str:
    """Quote text from the file for a message."""
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def is_plain_gap(cell: Cell) -> bool:
    """Tell whether a cell among numbers or dates can only mean that there is no value."""
    return isinstance(cell, str) and cell.lower() in _FOLDED_GAPS


def is_gap(cell: Cell) -> bool:
    """Tell whether a cell among numbers or dates is read as having no value."""
    return is_plain_gap(cell) or (isinstance(cell, str) and cell.lower() in _DOUBTFUL_GAPS)


def is_figure(cell: str) -> bool:
    """Tell whether a cell is a number or a date, and so unlikely to be a column's name."""
    return numbers.parse(cell) is not None or dates.is_date(cell)


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a figure nor a gap."""
    return not is_gap(cell) and not is_figure(cell)
