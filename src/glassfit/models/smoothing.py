"""The option that adds imagined rows to counts, in naive Bayes and k-NN."""

import math
from numbers import Real
from typing import Any

from glassfit.core.errors import GlassfitError


def checked_smoothing(value: Any, *, zero: bool) -> float:
    """Return a finite number of imagined rows, which may be none only with `zero`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (zero and number == 0)):
        least = "of at least 0" if zero else "above 0"
        raise GlassfitError(f"smoothing must be a number {least}, not {value!r}.", "smoothing")
    return number
