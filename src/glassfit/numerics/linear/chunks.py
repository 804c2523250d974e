"""Designs that arrive a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeAlias

from threadpoolctl import ThreadpoolController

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


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread.

    Threads meet at every column of a QR. On a narrow chunk that costs more than they save, and on
    a busy machine it slows even a wide one some thirtyfold.
    """
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> Any:
    return ThreadpoolController()
