"""Estimate a column's rounding error from its data type and its values."""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints

EPS = float(np.finfo(np.float64).eps)
EPS32 = float(np.finfo(np.float32).eps)
# A float64 column has usually been through some arithmetic, or been written with 15 digits.
DOUBLE_ROUNDING = 8 * EPS

_BEYOND_FLOAT32 = (1 << 29) - 1
_END_OF_FLOAT32 = 0b111 << 29


@dataclass(frozen=True)
class Digits:
    """What the values of each column show about their precision.

    `bits` is the bitwise OR of the values, `whole` says whether all are whole numbers, and
    `magnitude` is the largest absolute value.
    """

    bits: Ints
    whole: Bools
    magnitude: Floats


def read_digits(X: Floats, magnitude: Floats) -> Digits:
    """Return the `Digits` of columns (m, p), given their largest absolute values (p,)."""
    whole = np.all(X[:8] == np.rint(X[:8]), axis=0)
    candidates = X[:, whole]
    whole[whole.copy()] = np.all(candidates == np.rint(candidates), axis=0)
    return Digits(np.bitwise_or.reduce(X.view(np.int64), axis=0), whole, magnitude)


def merge_digits(*parts: Digits) -> Digits:
    """Combine the `Digits` of different rows of the same columns."""
    return Digits(
        np.bitwise_or.reduce([part.bits for part in parts]),
        np.logical_and.reduce([part.whole for part in parts]),
        np.maximum.reduce([part.magnitude for part in parts]),
    )


def relative_rounding(digits: Digits, declared: Floats) -> Floats:
    """Return each column's relative rounding error (p,), given the epsilon of its type (p,).

    If the values use the last bits of a float32 significand and none beyond them, they were once
    stored as float32, whatever their type is now. Values such as halves and quarters do not use
    those last bits. Whole numbers are exact, unless they are so large that their type could not
    hold a fraction.
    """
    was_float32 = (digits.bits & _BEYOND_FLOAT32 == 0) & (digits.bits & _END_OF_FLOAT32 != 0)
    was_float32 &= ~digits.whole | (digits.magnitude > 2.0**24)
    rounding = np.maximum(declared, np.where(was_float32, EPS32, EPS))
    exact = digits.whole & (digits.magnitude * rounding < 1)
    return np.where(exact, 0.0, np.maximum(rounding, DOUBLE_ROUNDING))
