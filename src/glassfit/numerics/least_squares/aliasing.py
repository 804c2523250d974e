"""Find the aliased terms: linear combinations of earlier terms, to within rounding error.

Let v hold the coefficients that subtract from term j its projection on the earlier terms, with vⱼ =
1. The pivot is then |Rⱼⱼ| = ‖Av‖. If rounding can move each term k by a vector of length noiseₖ, it
can produce a pivot of Σ|vₖ| noiseₖ where the true pivot is zero. Since v / Rⱼⱼ is column j of R⁻¹,
term j is aliased when Σ|R⁻¹ₖⱼ| noiseₖ ≥ 1. This test does not depend on the columns' units.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.least_squares.qr import invert_triangle, lengths


@dataclass(frozen=True)
class Aliases:
    """The aliased terms, each with the linear relation that makes it redundant.

    Attributes
    ----------
    terms : (a,)
        The positions of the a aliased terms, ascending.
    combinations : (a, rank)
        The coefficients that express each aliased term, centred, in the kept terms.
    members : (a, rank)
        Which kept terms each combination needs. The intercept is never marked, so a constant
        column (or a column of zeros, if there is no intercept) has no members.
    tolerance : (a,)
        The largest weighted norm of a relation's residual that rounding could explain.
    """

    saved_name = "Aliases"

    terms: Ints
    combinations: Floats
    members: Bools
    tolerance: Floats


def drop_aliased(
    triangle: Floats, noise: Floats, n_rows: int, intercept: bool
) -> tuple[Floats, Aliases]:
    """Remove aliased terms from left to right, as R does.

    `triangle` (at most q + 1, q + 1) has the target in its last column, and `noise` (q,) has the
    norm of each term's rounding error. Return the triangle (rank + 1, rank + 1) of the remaining
    terms and the target, and the aliases.
    """
    count, first = len(noise), int(intercept)
    leading = _independent_inverse(triangle[:n_rows, :-1], noise)
    rank, most = len(leading), min(n_rows, len(triangle), count)
    kept, tolerance = np.arange(count) < rank, noise.copy()
    combinations, members = np.zeros((count, most)), np.zeros((count, most), dtype=bool)
    if rank < count:
        triangle, inverse = triangle.copy(), np.pad(leading, (0, most - rank))
        norms, inflation = lengths(triangle[first:, :-1]), lengths(inverse.T)
    # From the first aliased term onwards, compare each term with the terms kept before it.
    for j in range(rank, count):
        weights = inverse[:rank, :rank] @ triangle[:rank, j]
        tolerance[j] += np.abs(weights) @ noise[kept]
        if rank < most and lengths(triangle[rank : j + 1, j]) > tolerance[j]:
            pivot = _reflect(triangle[rank : j + 1, j:])
            inverse[: rank + 1, rank] = np.append(-weights, 1) / pivot
            inflation = np.hypot(inflation, inverse[:, rank])
            kept[j], rank = True, rank + 1
            continue
        # A kept term is needed if omitting it would add more than the tolerance to the residual.
        # Nearly identical terms can replace each other, so none may seem needed. In that case,
        # use the size of each term's part in the combination.
        needed = np.abs(weights) / inflation[:rank] > tolerance[j]
        if not needed[first:].any() and norms[j] > tolerance[j]:
            needed = np.abs(weights) * norms[kept] > tolerance[j]
        combinations[j, :rank], members[j, first:rank] = weights, needed[first:]

    result = np.zeros((rank + 1, rank + 1))
    result[:rank] = np.triu(triangle[:rank, np.append(kept, True)])
    result[rank, rank] = lengths(triangle[rank:, -1])
    terms = np.flatnonzero(~kept)
    return result, Aliases(
        terms, combinations[terms, :rank], members[terms, :rank], tolerance[terms]
    )


def _reflect(block: Floats) -> float:
    """Apply a Householder reflection in place, and return the first column's only entry."""
    if len(block) > 1:
        _, tail, size = lapack.dlarfg(len(block), block[0, 0], block[1:, 0].copy())
        reflector = np.append(1.0, tail)
        block -= np.outer(size * reflector, reflector @ block)
    return float(block[0, 0])


def _independent_inverse(triangle: Floats, noise: Floats) -> Floats:
    """Invert the leading block that ends just before the first aliased term."""
    pivots = np.abs(triangle.diagonal())
    size = _leading(pivots > noise[: len(pivots)])
    inverse = invert_triangle(triangle[:size, :size])
    with np.errstate(over="ignore", invalid="ignore"):  # columns after the first alias may overflow
        size = _leading(noise[:size] @ np.abs(inverse) < 1)
    return inverse[:size, :size]


def _leading(flags: Bools) -> int:
    """Count the true values before the first false one."""
    return int(np.logical_and.accumulate(flags).sum())
