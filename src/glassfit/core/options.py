"""Validation of the options that users set, with errors that say what is allowed."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

from glassfit.errors import GlassfitError, listing
from glassfit.tables.conversion import Name
from glassfit.tables.schema import find_columns


def check_choice(option: str, value: Any, choices: Collection[Any]) -> None:
    """Raise an error unless the value is one of `choices`."""
    if not isinstance(value, str | bool | None) or value not in choices:
        raise GlassfitError(f"{option} must be one of {listing(choices)}, not {value!r}.", option)


def check_count(option: str, value: Any, least: int = 1) -> None:
    """Raise an error unless the value is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise GlassfitError(
            f"{option} must be a whole number of at least {least}, not {value!r}.", option
        )


def check_level(level: Any) -> None:
    """Raise an error unless an interval's level lies strictly between 0 and 1."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise GlassfitError(
            f"level must lie between 0 and 1, such as 0.95, not {level!r}.", "level"
        )


def checked_smoothing(value: Any, *, zero: bool) -> float:
    """Return a valid pseudo-count for additive smoothing. `zero` says whether 0 is allowed."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (zero and number == 0)):
        least = "of at least 0" if zero else "above 0"
        raise GlassfitError(f"smoothing must be a number {least}, not {value!r}.", "smoothing")
    return number


def column_option(option: str, value: Any, names: Sequence[Name]) -> Name | None:
    """Return the column that an option selects by name or position, or None if it is None."""
    if value is None:
        return None
    if not isinstance(value, str | int):
        raise GlassfitError(f"{option} must be the name of one column of X.", option)
    return find_columns(value, names, option)[0]
