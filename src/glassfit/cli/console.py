"""Progress, remarks, warnings and errors. They all go to standard error."""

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
# The library's messages write options as Python arguments. These patterns turn them into flags.
_FLAGS = [
    (r"\bheader=False\b", "--no-header"),
    (r"\bheader=True\b", "--header"),
    (r"\btypes=\{(['\"])(.*?)\1: '(\w+)'\}", r"--type \1\2=\3\1"),
    (r"\bfamily='(\w+)'", r"--family \1"),
    (r"\bdate_order=", "--date-order "),
    (r"(?<![-\w])(sheet|separator|decimal|encoding)=", r"--\1 "),
]


def remark(*texts: str) -> None:
    """Tell the user things that are not results, each on its own line."""
    # A spinner replaces sys.stderr so that it can move out of the way. click.echo would bypass it.
    for text in texts:
        print(_with_flags(text), file=sys.stderr, flush=True)


def _with_flags(text: str) -> str:
    for pattern, flag in _FLAGS:
        text = re.sub(pattern, flag, text)
    return text


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show each warning once, as one line, and show a user's mistake without a traceback."""
    shown = set()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the terminal's encoding may lack some letters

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
            raise click.ClickException("There is not enough memory. Try fewer rows.") from error
        except BrokenPipeError:
            raise  # click exits quietly when a reader such as `head` closes the pipe
        except OSError as error:
            raise click.ClickException(str(error)) from error


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show progress as a spinner on a terminal, and otherwise as a line every few seconds."""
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
