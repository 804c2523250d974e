"""The error and the warning that glassfit addresses to its users."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable

_PACKAGE = os.path.dirname(__file__) + os.sep


class GlassfitError(ValueError):
    """Input that glassfit cannot use. The message names the cause and, where it can, the cure.

    Parameters
    ----------
    message : str
        Plain words, fit to be shown alone.
    option : str, optional
        The keyword argument that would settle the matter.
    """

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class GlassfitWarning(UserWarning):
    """Something was done to the data, or a result deserves less trust than usual."""


def warn(message: str, category: type[Warning] = GlassfitWarning) -> None:
    """Warn at the first line of the call stack that lies outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def did_you_mean(typed: object, choices: Iterable[object]) -> str:
    """Return the end of a message about a name that was not found: a suggestion, or the choices."""
    names = [str(choice) for choice in choices]
    folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(str(typed).casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The choices are {listing(names)}."


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, giving only a count of those past the first `most`."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: int, noun: str) -> str:
    """Return '1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
