"""Processing a table one chunk at a time, so that it does not have to fit in memory."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from glassfit.cli.console import remark, showing_progress
from glassfit.cli.inputs import read_chunks
from glassfit.cli.outputs import file_name, open_output
from glassfit.errors import GlassfitError, counted
from glassfit.numerics.progress import stage

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.fitted_model import FittedModel
    from glassfit.io.reading import Chunk

Result = TypeVar("Result")

# Output is formatted in slices of this size, because text takes far more memory than numbers.
_SLICE_CELLS = 500_000
_MAX_LATE_REMARKS = 30
# A remark that counts something: the words before the count, the count, its noun, the words after.
_COUNT = re.compile(r"(.*?\b(?:in|read|Skipped) )([\d,]+) (row|cell|empty line)s?\b([^,.]*)")
# An example cell. Remarks that differ only in their example are the same remark.
_EXAMPLE = re.compile(r"""('[^']*'|"[^"]*") on (line|row) \d+""")


class Stream:
    """The chunks of a table. It shows progress as they are read, and prints each remark once."""

    def __init__(self, path: str, reading: dict[str, Any], model: "FittedModel") -> None:
        self._chunks = read_chunks(path, reading, model)
        self._remarks = _Remarks()
        self._done = 0

    def write(
        self,
        work: "Callable[[pd.DataFrame], Result]",
        slices: Callable[[Result], Iterable[Any]],
        output: str | None,
        as_json: bool,
    ) -> None:
        """Apply `work` to each chunk, and write the `slices` of each result."""
        results = (self._work(work, chunk) for chunk in self._read())
        try:
            write_slices(chain.from_iterable(map(slices, results)), output, as_json)
        except GlassfitError as error:
            if not self._done:
                raise
            state = (
                f"The output stops after the first {counted(self._done, 'row')}."
                if file_name(output) is None
                else f"{output} was not written."
            )
            raise GlassfitError(f"{error} {state}", error.option) from error

    def row(self, number: int) -> "pd.DataFrame":
        """Return one row. All rows are read, because a later one may show that it was misread."""
        found = None
        for chunk in self._read():
            if number in chunk.table.index:
                found = chunk.table.loc[[number]]
        if found is None:
            raise GlassfitError(
                f"There is no row {number}: DATA has {counted(self._done, 'row')}, counted from 0."
            )
        return found

    def _read(self) -> "Iterator[Chunk]":
        for chunk in self._chunks:
            self._remarks.add(chunk.remarks, chunk)
            yield chunk
            self._done += len(chunk.table)
            if not _is_whole(chunk):
                remark(f"... {self._done:,} rows done")
        self._remarks.print_totals()

    def _work(self, work: "Callable[[pd.DataFrame], Result]", chunk: "Chunk") -> Result:
        try:
            with warnings.catch_warnings(record=True) as caught, showing_progress():
                if _is_whole(chunk):
                    return work(chunk.table)
                with stage(f"{self._done:,} rows done; in the next chunk"):
                    return work(chunk.table)
        finally:
            self._remarks.add([f"Warning: {each.message}" for each in caught], chunk)


def _is_whole(chunk: "Chunk") -> bool:
    return chunk.is_last and (chunk.table.empty or 0 in chunk.table.index)


class _Remarks:
    """Prints a remark the first time that it occurs, and totals any counts in it at the end.

    A late remark is one that first occurs after the first chunk. Only so many of those are printed.
    """

    def __init__(self) -> None:
        self._printed: set[str] = set()
        self._counts: dict[tuple[str, str, str], list[int]] = {}
        self._late = 0

    def add(self, texts: list[str], chunk: "Chunk") -> None:
        rows = chunk.table.index
        for text in dict.fromkeys(texts):
            key = _EXAMPLE.sub("", text)
            if not _is_whole(chunk) and (count := _COUNT.match(text)):
                key = count[1] + count[3] + count[4]
                counts = self._counts.setdefault((count[1], count[3], count[4]), [])
                counts.append(int(count[2].replace(",", "")))
                text += f" This counts only rows {rows[0]:,} to {rows[-1]:,}."
            if key in self._printed:
                continue
            self._printed.add(key)
            self._late += len(rows) > 0 and rows[0] > 0
            if self._late <= _MAX_LATE_REMARKS:
                remark(text)

    def print_totals(self) -> None:
        for (start, noun, end), counts in self._counts.items():
            if len(counts) > 1 or self._late > _MAX_LATE_REMARKS:
                remark(f"{start}{counted(sum(counts), noun)}{end}, over the whole file.")
        if self._late > _MAX_LATE_REMARKS:
            remark(f"Left out {counted(self._late - _MAX_LATE_REMARKS, 'more remark')}.")


def row_slices(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Divide a chunk's rows into slices that are formatted together. There is always one."""
    from glassfit.tables.schema import batches

    return batches(max(rows, 1), max(_SLICE_CELLS // max(cells_per_row, 1), 1))


def write_slices(slices: Iterable[Any], output: str | None, as_json: bool) -> None:
    """Write tables as one CSV, or lists of records as one JSON array."""
    from glassfit.io.writing import write_csv, write_json_array

    with open_output(output) as file:
        if as_json:
            write_json_array(slices, file)
            return
        for at, table in enumerate(slices):
            write_csv(table, file, header=not at)
