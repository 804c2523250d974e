"""Designs that arrive a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from glassfit.numerics.arrays import Floats

Chunk: TypeAlias = tuple[Floats, Floats, Floats | None]
"""Finite columns (m, p) without the intercept, the target (m,), and precision weights or None."""

Source: TypeAlias = Callable[[], Iterable[Chunk]]
"""Gives the same chunks in the same order at every call. They are never written to."""


def with_rows(source: Source) -> Iterator[tuple[slice, Chunk]]:
    """Yield each chunk that has rows, after its place among all the rows."""
    start = 0
    for chunk in source():
        rows = slice(start, start + len(chunk[1]))
        if rows.stop > start:
            yield rows, chunk
        start = rows.stop
