"""Working through a table a piece at a time, so that it need not fit in memory."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from glassfit.cli.console import remark, working
from glassfit.cli.inputs import STANDARD_STREAM
from glassfit.cli.outputs import writing_to
from glassfit.errors import GlassfitError, counted
from glassfit.numerics.progress import stage

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.io.reading import Piece

Result = TypeVar("Result")

# Text takes many times the memory of the numbers that it spells.
_SLICE_CELLS = 500_000
_MOST_LATE_REMARKS = 30
_COUNT = re.compile(r"(.*?\b(?:in|read|Skipped) )([\d,]+) (row|cell|empty line)s?\b([^,.]*)")
_EXAMPLE = re.compile(r"""('[^']*'|"[^"]*") on (line|row) \d+""")


class Stream:
    """The pieces of a table, with progress, and with each remark made once."""

    def __init__(self, pieces: "Iterable[Piece]") -> None:
        self._pieces = pieces
        self._remarks = _Remarks()
        self._done = 0

    def write(
        self,
        work: "Callable[[pd.DataFrame], Result]",
        slices: Callable[[Result], Iterable[Any]],
        output: str | None,
        as_json: bool,
    ) -> None:
        """Do `work` on each piece, and write the `slices` of its result."""

        def all_slices() -> Iterator[Any]:
            for piece in self._read():
                yield from slices(self._work(work, piece))

        try:
            write_slices(all_slices(), output, as_json)
        except GlassfitError as error:
            if not self._done:
                raise
            state = (
                f"The output stops after the first {counted(self._done, 'row')}."
                if output in (None, STANDARD_STREAM)
                else f"{output} was not written."
            )
            raise GlassfitError(f"{error} {state}", error.option) from error

    def row(self, number: int) -> "pd.DataFrame":
        """Return one row. All are read, since a later one may show how this one is meant."""
        found = None
        for piece in self._read():
            if number in piece.table.index:
                found = piece.table.loc[[number]]
        if found is None:
            raise GlassfitError(
                f"There is no row {number}: DATA has {counted(self._done, 'row')}, counted from 0."
            )
        return found

    def _read(self) -> "Iterator[Piece]":
        for piece in self._pieces:
            self._remarks.say(piece.remarks, piece)
            yield piece
            self._done += len(piece.table)
            if not _is_whole(piece):
                remark(f"... {self._done:,} rows done")
        self._remarks.sum_up()

    def _work(self, work: "Callable[[pd.DataFrame], Result]", piece: "Piece") -> Result:
        try:
            with warnings.catch_warnings(record=True) as caught, working():
                if _is_whole(piece):
                    return work(piece.table)
                with stage(f"{self._done:,} rows done; in the next piece"):
                    return work(piece.table)
        finally:
            self._remarks.say([f"Warning: {each.message}" for each in caught], piece)


def _is_whole(piece: "Piece") -> bool:
    return piece.is_last and (piece.table.empty or 0 in piece.table.index)


class _Remarks:
    """Says a remark when it first comes, and at the end adds up those that count something."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._counts: dict[tuple[str, str, str], list[int]] = {}
        self._late = 0

    def say(self, texts: list[str], piece: "Piece") -> None:
        rows = piece.table.index
        for text in dict.fromkeys(texts):
            key = _EXAMPLE.sub("", text)
            if not _is_whole(piece) and (count := _COUNT.match(text)):
                key = count[1] + count[3] + count[4]
                counts = self._counts.setdefault((count[1], count[3], count[4]), [])
                counts.append(int(count[2].replace(",", "")))
                text += f" This counts only rows {rows[0]:,} to {rows[-1]:,}."
            if key in self._said:
                continue
            self._said.add(key)
            self._late += len(rows) > 0 and rows[0] > 0
            if self._late <= _MOST_LATE_REMARKS:
                remark(text)

    def sum_up(self) -> None:
        for (start, noun, end), counts in self._counts.items():
            if len(counts) > 1 or self._late > _MOST_LATE_REMARKS:
                remark(f"{start}{counted(sum(counts), noun)}{end}, over the whole file.")
        if self._late > _MOST_LATE_REMARKS:
            remark(f"Left out {counted(self._late - _MOST_LATE_REMARKS, 'more remark')}.")


def slices_of(rows: int, cells_a_row: int) -> Iterator[slice]:
    """Cut a piece's rows into runs that are turned into text together; at least one."""
    from glassfit.tables.schema import batches

    return batches(max(rows, 1), max(_SLICE_CELLS // cells_a_row, 1))


def write_slices(slices: Iterable[Any], output: str | None, as_json: bool) -> None:
    """Write tables as one CSV, or lists of records as one JSON array."""
    from glassfit.io.writing import write_csv, write_json_array

    with writing_to(output) as file:
        if as_json:
            write_json_array(slices, file)
            return
        for at, table in enumerate(slices):
            write_csv(table, file, header=not at)
