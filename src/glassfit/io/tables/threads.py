"""Work on the parts of a large file side by side. NumPy and pandas' parser release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

WORKERS = min(4, os.cpu_count() or 1)


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Return the result of `work` on each part, in order."""
    if len(parts) == 1:
        return [work(parts[0])]
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(work, parts))
