"""Checking a large table against the limits before a model is loaded, which takes seconds."""

import io
import os
import sys
from typing import IO, Any

import click

_KEY = "glassfit.standard_input"
# What is read from standard input must be kept in memory, so less of it is checked.
_FILE_BYTES, _PIPE_BYTES = 64 * 2**20, 12 * 2**20
_SMALL_BYTES = 2**20


class _Rejoined:
    """Standard input, whose start has been read already."""

    def __init__(self, start: bytes) -> None:
        self._start = io.BytesIO(start)

    def read(self, size: int) -> bytes:
        data = self._start.read(size)
        if len(data) < size:
            self._start = io.BytesIO()
            data += sys.stdin.buffer.read(size - len(data))
        return data


def standard_input() -> Any:
    """Return standard input from its first byte."""
    context = click.get_current_context(silent=True)
    return context.meta.get(_KEY, sys.stdin.buffer) if context else sys.stdin.buffer


def check_ahead(path: str, reading: dict[str, Any]) -> None:
    """Refuse a table that is over a limit near its start. `path` may be - for standard input."""
    if path == "-":
        start = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(_PIPE_BYTES + 2 * _SMALL_BYTES)
        click.get_current_context().meta[_KEY] = _Rejoined(start)
        if len(start) > _SMALL_BYTES:
            _check(io.BytesIO(start), reading, _PIPE_BYTES)
    elif os.path.isfile(path) and os.path.getsize(path) > _SMALL_BYTES:
        with open(path, "rb") as file:
            _check(file, reading, _FILE_BYTES)


def _check(file: IO[bytes], reading: dict[str, Any], size: int) -> None:
    from glassfit.io.reading import check_start
    from glassfit.io.tables.read_options import Options

    check_start(file, Options(**reading), size)
