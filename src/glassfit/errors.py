"""The error and the warning that glassfit raises, and helpers for writing their messages."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable

_PACKAGE = os.path.dirname(__file__) + os.sep


class GlassfitError(ValueError):
    """The error raised for input that glassfit cannot use. It is a `ValueError`.

    The message names the cause and, where possible, the remedy.

    Parameters
    ----------
    message : str
        A message that can be shown to a user without the traceback.
    option : str, default=None
        The name of the keyword argument that would resolve the problem, if there is one.

    Attributes
    ----------
    option : str or None
        The name of that keyword argument.

    See Also
    --------
    GlassfitWarning : The warning for problems that do not stop the work.

    Examples
    --------
    >>> import glassfit as gf
    >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.2, 7.8])
    >>> try:
    ...     model.predict_interval([[2]], level=95)
    ... except gf.GlassfitError as error:
    ...     print(error.option, "|", error)
    level | level must lie between 0 and 1, such as 0.95, not 95.
    """

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class GlassfitWarning(UserWarning):
    """The warning that glassfit changed the data, or that a result is less reliable than usual.

    It is a `UserWarning`. Warnings from `fit` are also listed in the summary and the report.

    See Also
    --------
    GlassfitError : The error for input that cannot be used.

    Examples
    --------
    >>> import warnings
    >>> import glassfit as gf
    >>> model = gf.LinearRegression().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.2, 7.8])
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", gf.GlassfitWarning)
    ...     prediction = model.predict([[float("nan")]])
    >>> print(caught[0].message)
    There are missing values in 'x0', which had none in the training data. ...
    """


def warn(message: str, category: type[Warning] = GlassfitWarning) -> None:
    """Issue a warning that points to the user's line of code, and not to one in this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def did_you_mean(typed: object, choices: Iterable[object]) -> str:
    """Return a sentence that suggests the closest choice, or lists them if none is close."""
    names = [str(choice) for choice in choices]
    folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(str(typed).casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The choices are {listing(names)}."


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first `most` names for a message, and count the rest."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: int, noun: str) -> str:
    """Return '1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
