"""Rows held in parts, of which a fit sees only merged summaries.

A table in memory is one part, so the same fitting code serves it and a table spread over machines.
The functions given to these methods may be pickled and run more than once. So they change nothing
that they are given, and refer to no rows but those of their own part.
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
        """Return the changed parts."""

    @abstractmethod
    def defer(self, work: Callable[[P], R], merge: Callable[[R, R], R]) -> Callable[[], R]:
        """Promise a `fold`, which may share the next pass over the rows, whatever that is for."""

    @abstractmethod
    def regroup(
        self, deal: Callable[[P, int], Sequence[R]], merge: Callable[[R, R], R]
    ) -> "Parts[R]":
        """Deal each part into a given number of pieces. New part k merges every k-th piece."""

    def fold(self, work: Callable[[P], R], merge: Callable[[R, R], R]) -> R:
        """Summarise each part and merge the summaries, earlier with later, in one pass."""
        return self.defer(work, merge)()


@dataclass(frozen=True)
class Whole(Parts[P]):
    """A single part that is at hand."""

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
    """Merge tuples of sums. Boolean arrays merge by `or`."""
    return tuple(x + y for x, y in zip(a, b, strict=True))
