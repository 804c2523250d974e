"""A design matrix that is read one chunk of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from glassfit.numerics.arrays import Floats

Chunk: TypeAlias = tuple[Floats, Floats, Floats | None]
"""Finite columns (m, p) without the intercept, the target (m,), and precision weights or None."""

Source: TypeAlias = Callable[[], Iterable[Chunk]]
"""A function that returns the same chunks in the same order at every call. They are read-only."""


def with_rows(source: Source) -> Iterator[tuple[slice, Chunk]]:
    """Yield each non-empty chunk with the slice that locates it among all the rows."""
    start = 0
    for chunk in source():
        rows = slice(start, start + len(chunk[1]))
        if rows.stop > start:
            yield rows, chunk
        start = rows.stop
