"""Work on a large file's parts side by side. NumPy, Arrow and pandas' parser release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

WORKERS = min(4, os.cpu_count() or 1)
ROWS_FOR_THREADS = 50_000


def in_threads(
    work: Callable[[Part], Result], parts: Sequence[Part], large: bool = True
) -> list[Result]:
    """Return the result of `work` on each part, in order."""
    if len(parts) < 2 or not large:
        return list(map(work, parts))
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(work, parts))
