"""Checks of the options that users set, with errors that say what is allowed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from glassfit.errors import GlassfitError, listing


def check_choice(option: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not isinstance(value, str | bool | None) or value not in choices:
        raise GlassfitError(f"{option} must be one of {listing(choices)}, not {value!r}.", option)


def check_count(option: str, value: Any, least: int = 1) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise GlassfitError(
            f"{option} must be a whole number of at least {least}, not {value!r}.", option
        )


def check_level(level: Any) -> None:
    """Refuse an interval's level that is not a probability."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise GlassfitError(
            f"level must lie between 0 and 1, such as 0.95, not {level!r}.", "level"
        )


def checked_smoothing(value: Any, *, zero: bool) -> float:
    """Return a finite number of rows imagined in each count, which may be none only with `zero`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (zero and number == 0)):
        least = "of at least 0" if zero else "above 0"
        raise GlassfitError(f"smoothing must be a number {least}, not {value!r}.", "smoothing")
    return number
