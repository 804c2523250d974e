"""Keep results that are costly to rebuild, within a fixed number of bytes."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=Sized)


class _Entry(NamedTuple):
    item: Any
    request: object


class MemoryCache:
    """A cache that drops the least recently used items, and those whose owner is gone.

    One request never drops what it has used itself. So a request that needs more than fits finds
    its first items again when it is repeated. Items must not be changed, since threads share them.
    """

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self.nbytes = most_bytes, 0
        self._entries: OrderedDict[tuple[int, Hashable], _Entry] = OrderedDict()
        self._owners: set[int] = set()
        # The garbage collector can call `_forget` in a thread that holds the lock.
        self._lock = threading.RLock()

    def get(
        self, owner: object, name: Hashable, request: object, build: Callable[[], Item]
    ) -> Item:
        """Return the owner's item of this name, which is built if it is not there."""
        key = id(owner), name
        with self._lock:
            item = self._remove(key)
            if item is not None:
                self._add(key, _Entry(item, request))
                return item
        item = build()
        with self._lock:
            self._remove(key)
            if self._make_room(item.nbytes, request):
                self._add(key, _Entry(item, request))
                if id(owner) not in self._owners:
                    self._owners.add(id(owner))
                    weakref.finalize(owner, self._forget, id(owner))
        return item

    def _make_room(self, size: int, request: object) -> bool:
        while self.nbytes + size > self.most_bytes:
            oldest = next(iter(self._entries.items()), None)
            if oldest is None or oldest[1].request is request:
                return False
            self._remove(oldest[0])
        return True

    def _add(self, key: tuple[int, Hashable], entry: _Entry) -> None:
        self._entries[key] = entry
        self.nbytes += entry.item.nbytes

    def _remove(self, key: tuple[int, Hashable]) -> Any:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self.nbytes -= entry.item.nbytes
        return entry.item

    def _forget(self, owner: int) -> None:
        with self._lock:
            self._owners.discard(owner)
            for key in list(self._entries):
                if key[0] == owner:
                    self._remove(key)
