"""Map and reduce over rows that are held in parts. A fit sees only the merged summaries.

A table in memory is a single part, so the same code fits it and a table spread over many machines.
The functions passed to these methods may be pickled, and may run more than once. So they must not
modify their arguments, or refer to any rows outside their own part.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

P = TypeVar("P")
R = TypeVar("R")


class Parts(ABC, Generic[P]):
    """One or more parts, in a fixed order."""

    @abstractmethod
    def map(self, change: Callable[[P], R]) -> "Parts[R]":
        """Apply a function to each part."""

    @abstractmethod
    def defer(self, work: Callable[[P], R], merge: Callable[[R, R], R]) -> Callable[[], R]:
        """Schedule a `fold` to share the next pass over the rows. Call the result for its value."""

    @abstractmethod
    def regroup(
        self, deal: Callable[[P, int], Sequence[R]], merge: Callable[[R, R], R]
    ) -> "Parts[R]":
        """Shuffle: `deal` splits each part into n chunks, and new part k merges every chunk k."""

    def fold(self, work: Callable[[P], R], merge: Callable[[R, R], R]) -> R:
        """Summarise each part and merge the summaries in order, in one pass (map-reduce)."""
        return self.defer(work, merge)()


@dataclass(frozen=True)
class Whole(Parts[P]):
    """A single part that is in memory."""

    part: P

    def map(self, change: Callable[[P], R]) -> Parts[R]:
        return Whole(change(self.part))

    def defer(self, work: Callable[[P], R], merge: Callable[[R, R], R]) -> Callable[[], R]:
        result = work(self.part)
        return lambda: result

    def regroup(
        self, deal: Callable[[P, int], Sequence[R]], merge: Callable[[R, R], R]
    ) -> Parts[R]:
        return Whole(deal(self.part, 1)[0])


def add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples element by element. Boolean arrays are combined with `or`."""
    return tuple(x + y for x, y in zip(a, b, strict=True))
