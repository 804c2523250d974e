"""Double-double arithmetic: a number is an unevaluated sum (high, low) of two float64 values.

That gives about 32 digits on every platform, which `np.longdouble` does not.
"""

from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats

Pair: TypeAlias = tuple[Floats, Floats]


def two_sum(a: Floats, b: Floats) -> Pair:
    """Return the rounded a + b and exactly what the rounding lost (Knuth)."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def two_product(a: Floats, b: Floats) -> Pair:
    """Return the rounded a × b and exactly what the rounding lost (Dekker)."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def add(a: Pair, b: Pair) -> Pair:
    """Add elementwise."""
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + (a[1] + b[1]))


def dot(matrix: Pair, vector: Pair) -> Pair:
    """Multiply a matrix (m, k) by a vector (k,), for k ≥ 1."""
    terms, lost = two_product(matrix[0], vector[0])
    low = lost.sum(axis=1) + matrix[0] @ vector[1] + matrix[1] @ vector[0]
    # Pairwise summation: add the second half of the terms to the first until one is left.
    width = terms.shape[1]
    while width > 1:
        half = width // 2
        terms[:, :half], lost = two_sum(terms[:, :half], terms[:, width - half : width])
        low += lost.sum(axis=1)
        width -= half
    return two_sum(terms[:, 0], low)


def _halves(a: Floats) -> Pair:
    """Split into two parts of 26 bits, whose products are exact."""
    scaled = np.multiply(a, 2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high
