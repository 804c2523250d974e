"""Recognising that an output is one of a command's inputs, whatever each is called.

Files are compared by identity, so that links, redirections and other spellings are all seen.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import click

from glassfit.cli.inputs import STANDARD_STREAM
from glassfit.cli.read_ahead import start_of_standard_input
from glassfit.errors import GlassfitError


def refuse_overwriting(output: str, other: str) -> None:
    """Refuse an output that would replace `other`, which may be a folder or standard input."""
    target, status = Path(os.path.realpath(os.path.expanduser(output))), _status(output)
    if other == STANDARD_STREAM:
        if _is_read_from(status, other) or _is_piped_in(target):
            raise GlassfitError(
                f"{output} would overwrite the table on standard input. Choose another name."
            )
        return
    source = Path(os.path.realpath(os.path.expanduser(other)))
    if source.is_dir() and source in target.parents:
        raise GlassfitError(f"{output} is inside {other}, the input. Write it elsewhere.")
    if target == source or _is_read_from(status, other):
        raise GlassfitError(f"{output} would overwrite {other}. Choose another name.")


def check_streams(inputs: Iterable[str]) -> None:
    """Refuse standard output or standard error that is redirected to an input."""
    out, err = _stream_status(sys.stdout), _stream_status(sys.stderr)
    for source in inputs:
        name = "the table on standard input" if source == STANDARD_STREAM else source
        if _is_read_from(err, source):
            # The usual error message would itself be added to the input.
            if not _is_read_from(out, source):
                click.echo(f"Error: standard error is redirected to {name}, which is an input.")
            raise click.exceptions.Exit(1)
        if out and _is_read_from(out, source):
            emptied = "" if out.st_size else " The shell has already emptied it."
            raise GlassfitError(
                f"Standard output would overwrite {name}, which is an input.{emptied} Redirect "
                "the output to another file."
            )


def _is_read_from(file: os.stat_result | None, source: str) -> bool:
    """Return whether a file is the source or a part of it. A terminal can be both, and is not."""
    if file is None or not stat.S_ISREG(file.st_mode):
        return False
    return any(each and os.path.samestat(file, each) for each in _files_of(source))


def _files_of(source: str) -> Iterator[os.stat_result | None]:
    if source == STANDARD_STREAM:
        yield _stream_status(sys.stdin)
        return
    yield _status(source)
    for folder, _, names in os.walk(os.path.expanduser(source)):
        # The reader ignores these names.
        yield from (_status(os.path.join(folder, name)) for name in names if name[0] not in "._")


def _is_piped_in(file: Path) -> bool:
    """Return whether standard input starts as a file does. A pipe does not tell its source."""
    status = _stream_status(sys.stdin)
    if (status and stat.S_ISREG(status.st_mode)) or not file.is_file():
        return False
    start = start_of_standard_input()
    with file.open("rb") as existing:
        return bool(start) and existing.read(len(start)) == start


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(os.path.expanduser(path))
    except (OSError, ValueError):
        return None


def _stream_status(stream: IO[Any] | None) -> os.stat_result | None:
    try:
        return os.fstat(stream.fileno()) if stream else None
    except (OSError, ValueError):  # the stream is closed, or is not a file
        return None
