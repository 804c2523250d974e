"""Checking a large table against the limits before a model is loaded, which takes seconds."""

import io
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import IO, Any

import click

_KEY = "glassfit.standard_input"
# What is read from standard input must be kept in memory, so less of it is checked.
_FILE_BYTES, _PIPE_BYTES = 64 * 2**20, 12 * 2**20
_SMALL_BYTES = 2**20
_OPTIONS = ("separator", "encoding", "header_row", "skip_rows")


class _Rejoined:
    """Standard input, whose start has been read already."""

    def __init__(self, start: bytes) -> None:
        self.start = start
        self._unread = io.BytesIO(start)

    def read(self, size: int) -> bytes:
        data = self._unread.read(size)
        if len(data) < size:
            self.start, self._unread = b"", io.BytesIO()
            data += sys.stdin.buffer.read(size - len(data))
        return data


def standard_input() -> Any:
    """Return standard input from its first byte."""
    context = click.get_current_context(silent=True)
    return context.meta.get(_KEY, sys.stdin.buffer) if context else sys.stdin.buffer


def start_of_standard_input() -> bytes:
    """Return the first megabytes of standard input. `standard_input` will return them again."""
    shared = click.get_current_context().meta
    if _KEY not in shared:
        size = 0 if sys.stdin.isatty() else _PIPE_BYTES + 2 * _SMALL_BYTES
        shared[_KEY] = _Rejoined(sys.stdin.buffer.read(size))
    return shared[_KEY].start


def checking_data_first(command: Callable[..., Any]) -> Callable[..., Any]:
    """Make a command refuse DATA that is over a limit near its start, before it imports a model."""

    @wraps(command)
    def checked(**given: Any) -> Any:
        path, reading = given["data"], {name: given.get(name) for name in _OPTIONS}
        if path == "-":
            if len(start := start_of_standard_input()) > _SMALL_BYTES:
                _check(io.BytesIO(start), reading, _PIPE_BYTES)
            del start
        elif os.path.isfile(path) and os.path.getsize(path) > _SMALL_BYTES:
            with open(path, "rb") as file:
                _check(file, reading, _FILE_BYTES)
        return command(**given)

    return checked


def _check(file: IO[bytes], reading: dict[str, Any], size: int) -> None:
    from glassfit.io.reading import check_start
    from glassfit.io.tables.read_options import Options

    check_start(file, Options(**reading), size)
