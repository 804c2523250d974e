"""Cutting delimited text between records, into parts that fit in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from glassfit.io.tables.dialect import Dialect, find_dialect, regularise
from glassfit.io.tables.layout import HEAD_ROWS
from glassfit.io.tables.records import Records

# Pieces are large, because some models have a high fixed cost for each call.
PIECE_CELLS = 2_500_000
_CELLS_A_ROW, _BYTES_A_CELL = 10, 25
# So many rows wait for the next part, which lets the last one judge footnotes and totals.
_HELD_ROWS = 100


class Part(NamedTuple):
    """Some of a file's records. Those from `end` on come again in the next part."""

    records: Records
    end: int
    is_last: bool
    written_separator: str


def share_of_piece(rows: int, cells: int, size: int) -> float:
    """Return how much of a piece some rows fill. Narrow rows and long cells count for more."""
    return max(cells, rows * _CELLS_A_ROW, size / _BYTES_A_CELL) / PIECE_CELLS


def cut(blocks: Iterable[bytes], separator: str | None) -> Iterator[Part]:
    """Gather blocks of text into parts. A single block, however long, is a single part."""
    waiting: list[bytes] = []
    dialect: Dialect | None = None
    line, share = 1, 0.0
    for block in blocks:
        share += _share(waiting[-1]) if waiting else 0
        if share >= 1:
            data, share = b"".join(waiting), 0.0
            waiting.clear()
            # The first part must hold all the rows from which the layout is judged.
            least = _HELD_ROWS + (HEAD_ROWS if line == 1 else 0)
            if data.count(b"\n") > least:
                if dialect is None:
                    data, dialect = find_dialect(data, separator)
                records = regularise(data[: data.rfind(b"\n") + 1], dialect, line, is_last=False)
                filled = np.flatnonzero(~records.blank) if records else np.zeros(0, np.intp)
                if records and len(filled) > least:
                    end = int(filled[-_HELD_ROWS])
                    passed = int(records.lines[end]) - line
                    data, line = _after_lines(data, passed), line + passed
                    yield Part(records, end, False, dialect.separator)
                del records
            waiting.append(data)
        waiting.append(block)

    data = b"".join(waiting).removesuffix(b"\x1a")
    waiting.clear()
    if not data.endswith(b"\n"):
        data += b"\n"
    if dialect is None:
        data, dialect = find_dialect(data, separator)
    records = regularise(data, dialect, line, is_last=True)
    assert records is not None
    yield Part(records, len(records.lines), True, dialect.separator)


def _share(block: bytes) -> float:
    rows = block.count(b"\n")
    separators = max(map(block.count, b",;\t|")) or block.count(b" ")
    return share_of_piece(rows, rows + separators, len(block))


def _after_lines(data: bytes, count: int) -> bytes:
    at = len(data)
    for _ in range(data.count(b"\n") - count + 1):
        at = data.rindex(b"\n", 0, at)
    return data[at + 1 :]
