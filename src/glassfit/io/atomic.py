"""Atomic writes: if writing fails, the old file stays unchanged."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from glassfit.errors import GlassfitError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a destination that cannot be written, before any long work is started."""
    target = Path(path)
    if target.is_dir():
        raise GlassfitError(f"Cannot write {target}: it is a folder.")
    if not target.parent.is_dir():
        raise GlassfitError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise GlassfitError(f"Cannot write {target}: permission denied.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a temporary file that takes the place of `path` once it is completely written."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".glassfit-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
