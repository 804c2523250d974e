"""What the user sees beside the results: progress, remarks, warnings and errors, on stderr."""

import io
import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from glassfit.errors import GlassfitError
from glassfit.numerics.progress import listening

_SECONDS_BETWEEN_LINES = 5.0
# Messages spell options as Python arguments; these are the same options as flags.
_FLAGS = [
    (r"\bheader=False\b", "--no-header"),
    (r"\bheader=True\b", "--header"),
    (r"\btypes=\{(['\"])(.*?)\1: '(\w+)'\}", r"--type \1\2=\3\1"),
    (r"\bdate_order=", "--date-order "),
    (r"(?<![-\w])(sheet|separator|decimal|encoding)=", r"--\1 "),
]


def remark(text: str) -> None:
    """Tell the user something that is not a result."""
    # Not through click, so that a spinner, which stands in for sys.stderr, makes room.
    print(_with_flags(text), file=sys.stderr, flush=True)


def _with_flags(text: str) -> str:
    for pattern, flag in _FLAGS:
        text = re.sub(pattern, flag, text)
    return text


@contextmanager
def running() -> Iterator[None]:
    """Show each warning once as a plain line, and a user's mistake without a traceback."""
    shown = set()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may not have a column name's letters

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            remark(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        try:
            yield
        except GlassfitError as error:
            raise click.ClickException(_with_flags(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory; try fewer rows.") from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough
        except OSError as error:
            raise click.ClickException(str(error)) from error


@contextmanager
def working() -> Iterator[None]:
    """Show the progress of long work: a spinner on a terminal, otherwise an occasional line."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with (
            Console(stderr=True).status("") as status,
            listening(lambda text: status.update(Text(text))),
        ):
            yield
        return
    due = time.monotonic() + _SECONDS_BETWEEN_LINES / 5

    def occasionally(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            remark(f"... {text}")

    with listening(occasionally):
        yield
