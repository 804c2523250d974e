"""The size of the chunks in which a large file is read."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

Block = TypeVar("Block", bound=Sized)

# Chunks are large, because some models have a high fixed cost for each call.
CHUNK_CELLS = 2_500_000
# A narrow row counts as this many cells, and long text as one cell for so many bytes.
_MIN_CELLS_PER_ROW, _BYTES_PER_CELL = 10, 25


def fraction_of_chunk(rows: int, cells: int, size: int) -> float:
    """Return the fraction of a chunk that is filled by some rows, whose `size` is in bytes."""
    return max(cells, rows * _MIN_CELLS_PER_ROW, size / _BYTES_PER_CELL) / CHUNK_CELLS


def join_into_chunks(
    blocks: Iterable[Block],
    fraction: Callable[[Block], float],
    join: Callable[[list[Block]], Block],
) -> Iterator[tuple[Block, bool]]:
    """Join small blocks into chunks, and yield each chunk with whether it is the last.

    A block is never split, so a single block of any size gives a single chunk.
    """
    waiting: list[Block] = []
    filled = 0.0

    def take_chunk() -> Block:
        chunk = join(waiting)
        waiting.clear()  # frees the blocks before the chunk is worked on
        return chunk

    for block in blocks:
        filled += fraction(waiting[-1]) if waiting else 0
        if filled >= 1 and len(block):
            yield take_chunk(), False
            filled = 0.0
        waiting.append(block)
    yield take_chunk(), True
