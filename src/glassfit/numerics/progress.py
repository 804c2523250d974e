"""Progress messages from long computations, which need not know how they are displayed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(text: str) -> None:
    """Tell the listener, if there is one, what is being done now."""
    if listener := _listener.get():
        listener(text)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass the progress of the enclosed work to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(title: str) -> Iterator[None]:
    """Prefix the progress messages of the enclosed work with `title`."""
    outer = _listener.get() or (lambda text: None)
    outer(title)
    with listening(lambda text: outer(f"{title}: {text}")):
        yield
