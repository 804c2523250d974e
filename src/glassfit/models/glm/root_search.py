"""Solve one equation in one unknown by Newton's method, when each evaluation reads all the rows."""

from collections.abc import Callable

import numpy as np

_MAX_STEPS = 100


def increasing_root(
    function: Callable[[float], tuple[float, float]],
    start: float,
    limits: tuple[float, float],
    tolerance: float = 1e-9,
) -> float:
    """Return the point where a function rises through zero. It gives its value and its slope.

    The result is infinite if that point is beyond the `limits`, and NaN if the search fails. A step
    that would leave the bracket found so far is replaced by bisection. Until there is a bracket,
    the steps are limited to 1, 2, 4 and so on.
    """
    low, high, at, longest = -np.inf, np.inf, float(np.clip(start, *limits)), 1.0
    for _ in range(_MAX_STEPS):
        value, slope = function(at)
        if np.isnan(value):
            break
        if (value < 0 and at >= limits[1]) or (value > 0 and at <= limits[0]):
            return float(np.copysign(np.inf, -value))
        low, high = (at, high) if value < 0 else (low, at)
        step = -value / slope if 0 < slope < np.inf else np.copysign(longest, -value)
        if abs(step) < tolerance:
            return float(at + step)
        if high - low < tolerance:
            return (low + high) / 2
        proposal = at + np.clip(step, -longest, longest)
        at = float(np.clip(proposal if low < proposal < high else (low + high) / 2, *limits))
        longest *= 2
    return np.nan
