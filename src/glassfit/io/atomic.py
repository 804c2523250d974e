"""Atomic writes: if writing fails, the old file stays unchanged."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import IO

from glassfit.errors import GlassfitError

# By default these end the process at once, without running any `finally` block.
_ENDING = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if name in dir(signal)
]
_unfinished: set[Path] = set()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a destination that cannot be written, before any long work is started."""
    target = Path(os.path.expanduser(path))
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
    path = os.path.expanduser(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".glassfit-{secrets.token_hex(8)}.tmp")
    with _removing(temporary):
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


@contextmanager
def _removing(temporary: Path) -> Iterator[None]:
    """Remove a file at the end, even if the process is told to stop.

    A signal that the program handles or ignores, as under `nohup`, is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in _ENDING if is_main and signal.getsignal(each) == signal.SIG_DFL]
    _unfinished.add(temporary)
    try:
        for each in taken:
            signal.signal(each, _remove_and_stop)
        yield
    finally:
        temporary.unlink(missing_ok=True)
        _unfinished.discard(temporary)
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


def _remove_and_stop(number: int, _: FrameType | None) -> None:
    for temporary in list(_unfinished):
        temporary.unlink(missing_ok=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # the first process of a container outlives its own signal
