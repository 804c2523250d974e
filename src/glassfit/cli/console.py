"""Progress, remarks, warnings and errors. They all go to standard error."""

import codecs
import io
import re
import sys
import time
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from glassfit.errors import GlassfitError
from glassfit.numerics.device_memory import reporting_device_memory
from glassfit.numerics.progress import listening

_SECONDS_BETWEEN_LINES = 5.0
# The library's messages write options as Python arguments. These patterns turn them into flags.
_FLAGS = [
    (r"\bheader=False\b", "--no-header"),
    (r"\bheader=True\b", "--header"),
    (r"\btypes=\{(['\"])(.*?)\1: '(\w+)'\}", r"--type \1\2=\3\1"),
    (r"\bfamily='(\w+)'", r"--family \1"),
    (r"\bskip_rows=\[([\d,]+)\]", r"--skip-rows \1"),
    (r"^skip_rows\b", "--skip-rows"),
    (r"\bheader_row=|^header_row ", "--header-row "),
    (r"\bload\(path, device='cpu'\)", "--device cpu"),
    (r"\bfit with device='cpu'", "fit with --set device=cpu"),
    (r"\bdate_order=", "--date-order "),
    (r"(?<![-\w])(sheet|separator|decimal|encoding)=", r"--\1 "),
]
# For an output whose encoding lacks these signs. Windows-1252 has no ≤, for example.
_IN_ASCII = (
    {"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-", "×": "x", "·": "*", "²": "^2"}
    | {"√": "sqrt", "∞": "inf", "→": "->", "−": "-", "–": "-", "—": "-", "“": '"', "”": '"'}
    | {"█": "#", "│": "|", "─": "-"}
)


def remark(*texts: str) -> None:
    """Tell the user things that are not results, each on its own line."""
    # A spinner replaces sys.stderr so that it can move out of the way. click.echo would bypass it.
    for text in texts:
        print(_with_flags(text), file=sys.stderr, flush=True)


def _with_flags(text: str) -> str:
    for pattern, flag in _FLAGS:
        text = re.sub(pattern, flag, text)
    return text


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    """Replace one character that the output's encoding lacks, without losing its meaning."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "").lower().replace("lamda", "lambda")
    greek = name.split()[-1] if name.startswith("greek") and " with " not in name else ""
    unaccented = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    spelt = _IN_ASCII.get(character) or greek or unaccented or ascii(character)[1:-1]
    return spelt, error.start + 1


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show each warning once, as one line, and show a user's mistake without a traceback."""
    shown = set()
    codecs.register_error("glassfit.ascii", _spell_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="glassfit.ascii")

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            remark(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        try:
            with reporting_device_memory():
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
