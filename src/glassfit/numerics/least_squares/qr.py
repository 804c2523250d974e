"""The R of a QR decomposition, computed from chunks of rows and merged in any order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.precision import Digits, merge_digits, read_digits

Chunk: TypeAlias = tuple[Floats, Floats, Floats | None]
"""Finite columns (m, p) without the intercept, the target (m,), and precision weights or None."""

Source: TypeAlias = Callable[[], Iterable[Chunk]]
"""A function that returns the same chunks in the same order at every call. They are read-only."""

# The largest condition number for the Cholesky method. It then loses four of sixteen digits.
_GRAM_CONDITION = 1e4


@dataclass(frozen=True)
class QRFactor:
    """The sufficient statistics of some rows for least squares, with or without an intercept.

    Attributes
    ----------
    triangle : (at most p + 2, p + 2)
        Upper triangular R with R'R = A'WA, for A = [1, X − origin, y − origin].
    origin : (p + 1,)
        Approximately the weighted means of the columns and the target.
    digits
        What the values of those p + 1 columns show about their precision.
    n_rows, log_weight_sum
        The number of rows of positive weight, and the sum of the logarithms of their weights.
    by_gram
        Whether every chunk was well enough conditioned for the faster Cholesky method.
    """

    triangle: Floats
    origin: Floats
    digits: Digits
    n_rows: int
    log_weight_sum: float
    by_gram: bool

    def about(self, origin: Floats) -> Floats:
        """Return the triangle for another origin (p + 1,).

        A change of origin adds multiples of the column of ones, which has only one non-zero entry
        in the triangle.
        """
        triangle = self.triangle.copy()
        triangle[:1, 1:] += triangle[:1, :1] * (self.origin - origin)
        return triangle


def factor_source(source: Source) -> QRFactor:
    """Factorise all the chunks, in one pass."""
    total: QRFactor | None = None
    for X, y, weights in source():
        with one_blas_thread():
            part = factor_chunk(X, y, weights, try_gram=total is None or total.by_gram)
            total = part if total is None else merge_factors(total, part)
    if total is None:
        raise ValueError("Least squares needs at least one row of positive weight.")
    return total


def factor_chunk(
    X: Floats, y: Floats, weights: Floats | None = None, *, try_gram: bool = True
) -> QRFactor:
    """Factorise columns (m, p), a target (m,) and weights (m,). There may be no rows."""
    if weights is not None and not weights.all():
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    n_rows, width = len(y), X.shape[1] + 2
    block = np.empty((n_rows, width), order="F")
    block[:, 0], block[:, 1:-1], block[:, -1] = 1.0, X, y
    values = block[:, 1:]
    if n_rows == 0:
        zeros = np.zeros(width - 1)
        return QRFactor(block, zeros, read_digits(values, zeros), 0, 0.0, True)

    low, high = values.min(axis=0), values.max(axis=0)
    digits = read_digits(values, np.maximum(-low, high))
    mean = values.mean(axis=0) if weights is None else (weights / weights.sum()) @ values
    origin = np.clip(mean, low, high)  # so that a constant column becomes exactly zero
    values -= origin
    log_weight_sum = 0.0
    if weights is not None:
        block *= np.sqrt(weights)[:, None]
        log_weight_sum = float(np.log(weights).sum())

    # A short chunk is quick either way, and says little about the conditioning of the next.
    tall = n_rows >= 4 * width
    quick = _gram_triangle(block, np.r_[True, low < high]) if tall and try_gram else None
    triangle = triangularise(block) if quick is None else quick
    return QRFactor(triangle, origin, digits, n_rows, log_weight_sum, quick is not None or not tall)


def merge_factors(a: QRFactor, b: QRFactor) -> QRFactor:
    """Return the factor for the rows of `a` and `b` together."""
    if a.n_rows == 0 or b.n_rows == 0:
        return a if a.n_rows else b
    root_a, root_b = a.triangle[0, 0], b.triangle[0, 0]  # ± the square root of the total weight
    origin = a.origin + (b.origin - a.origin) * (root_b / np.hypot(root_a, root_b)) ** 2
    return QRFactor(
        triangularise(np.vstack([a.about(origin), b.about(origin)])),
        origin,
        merge_digits(a.digits, b.digits),
        a.n_rows + b.n_rows,
        a.log_weight_sum + b.log_weight_sum,
        a.by_gram and b.by_gram,
    )


def triangularise(block: Floats) -> Floats:
    """Return R (min(m, k), k) of the Householder QR of a block (m, k)."""
    size = min(block.shape)
    if size == 0:
        return block[:0]
    panel = min(size, max(8, size // 16))
    return np.triu(lapack.dgeqrt(panel, block)[0][:size])


def invert_triangle(triangle: Floats) -> Floats:
    """Invert an upper triangle (k, k) that has no zero on its diagonal."""
    return lapack.dtrtri(triangle)[0] if triangle.size else triangle


def lengths(matrix: Floats) -> Floats:
    """Return the Euclidean length of each column, without forming squares that could overflow."""
    return np.hypot.reduce(matrix, axis=0, initial=0.0)


def _gram_triangle(block: Floats, varies: Bools) -> Floats | None:
    """Return R by Cholesky, in under half the time of QR, or None if that would be inaccurate.

    With columns of unit length, the computed R'R is G + E for ‖E‖ of order ε. So −δG ≤ E ≤ δG with
    δ = ε‖G⁻¹‖. That inequality survives shifting columns and summing over chunks, so δ bounds the
    relative error of every variance and residual sum of squares of the whole problem.
    """
    live = np.ix_(varies, varies)
    gram = blas.dsyrk(1.0, block, trans=1)[live]
    scale = np.sqrt(gram.diagonal())
    if not np.all((scale > 1e-140) & (scale < 1e140)):
        return None
    unit, failed = lapack.dpotrf(gram / np.outer(scale, scale))
    if failed:
        return None
    inverse = np.abs(invert_triangle(unit))
    # ‖G⁻¹‖ = ‖R⁻¹‖², which is at most the largest row sum of |R⁻¹||R⁻¹|'.
    if not (inverse @ inverse.sum(axis=0)).max() <= _GRAM_CONDITION:
        return None
    triangle = np.zeros((len(varies), len(varies)))
    triangle[live] = unit * scale
    return triangle
