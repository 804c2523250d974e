"""How much rounding a column carries, judged from its type and from its values."""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints

EPS = float(np.finfo(np.float64).eps)
EPS32 = float(np.finfo(np.float32).eps)
# A float64 column has usually been through some arithmetic, or a file with 15 digits.
DOUBLE_ROUNDING = 8 * EPS

_BEYOND_FLOAT32 = (1 << 29) - 1
_END_OF_FLOAT32 = 0b111 << 29


@dataclass(frozen=True)
class Digits:
    """For each column: the OR of its bit patterns, whether all are whole, and the largest size."""

    bits: Ints
    whole: Bools
    magnitude: Floats


def read_digits(X: Floats, magnitude: Floats) -> Digits:
    """Survey columns (m, p) whose largest absolute values (p,) are known."""
    whole = np.all(X[:8] == np.rint(X[:8]), axis=0)
    candidates = X[:, whole]
    whole[whole.copy()] = np.all(candidates == np.rint(candidates), axis=0)
    return Digits(np.bitwise_or.reduce(X.view(np.int64), axis=0), whole, magnitude)


def merge_digits(*parts: Digits) -> Digits:
    """Combine surveys of different rows of the same columns."""
    return Digits(
        np.bitwise_or.reduce([part.bits for part in parts]),
        np.logical_and.reduce([part.whole for part in parts]),
        np.maximum.reduce([part.magnitude for part in parts]),
    )


def relative_rounding(digits: Digits, declared: Floats) -> Floats:
    """Return each column's relative rounding error (p,), given the epsilon of its type (p,).

    Values that reach the end of a float32 significand and never pass it have been through float32,
    whatever their type is now. Halves and quarters stop well short of that end. Whole numbers are
    exact, unless they are so large that their type could hold no fraction.
    """
    was_float32 = (digits.bits & _BEYOND_FLOAT32 == 0) & (digits.bits & _END_OF_FLOAT32 != 0)
    was_float32 &= ~digits.whole | (digits.magnitude > 2.0**24)
    rounding = np.maximum(declared, np.where(was_float32, EPS32, EPS))
    exact = digits.whole & (digits.magnitude * rounding < 1)
    return np.where(exact, 0.0, np.maximum(rounding, DOUBLE_ROUNDING))
