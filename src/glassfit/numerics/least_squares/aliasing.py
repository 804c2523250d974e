"""Terms that are combinations of earlier terms, to within the rounding of the data.

Let v be the coefficients that take from term j its projection on the terms before it, with
vⱼ = 1, so that the pivot is |Rⱼⱼ| = ‖Av‖. If rounding can move each term k by a length noiseₖ,
it can leave a pivot of Σ|vₖ| noiseₖ where the true one is zero. Since v / Rⱼⱼ is column j of R⁻¹,
term j is aliased when Σ|R⁻¹ₖⱼ| noiseₖ ≥ 1. No choice of units changes that test.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.least_squares.qr import invert_triangle, lengths


@dataclass(frozen=True)
class Aliases:
    """The a aliased terms, each with the relation that makes it redundant.

    Attributes
    ----------
    terms : (a,)
        Their positions, ascending.
    combinations : (a, rank)
        Each one's column of the centred basis, as a combination of the kept terms' columns.
    members : (a, rank)
        The kept terms that each combination needs. The intercept is never marked, so a constant
        column (or, with no intercept, a column of zeros) has none.
    tolerance : (a,)
        The weighted length of the misfit that rounding could account for.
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

    `triangle` (at most q + 1, q + 1) has the target last, and `noise` is (q,). Returns the
    triangle (rank + 1, rank + 1) of the remaining terms and the target, and the aliases.
    """
    count, first = len(noise), int(intercept)
    leading = _independent_inverse(triangle[:n_rows, :-1], noise)
    rank, most = len(leading), min(n_rows, len(triangle), count)
    kept, tolerance = np.arange(count) < rank, noise.copy()
    combinations, members = np.zeros((count, most)), np.zeros((count, most), dtype=bool)
    if rank < count:
        triangle, inverse = triangle.copy(), np.pad(leading, (0, most - rank))
        spread, inflation = lengths(triangle[first:, :-1]), lengths(inverse.T)
    # From the first alias on, each term is judged against those kept before it, in one sweep.
    for j in range(rank, count):
        weights = inverse[:rank, :rank] @ triangle[:rank, j]
        tolerance[j] += np.abs(weights) @ noise[kept]
        if rank < most and lengths(triangle[rank : j + 1, j]) > tolerance[j]:
            pivot = _reflect(triangle[rank : j + 1, j:])
            inverse[: rank + 1, rank] = np.append(-weights, 1) / pivot
            inflation = np.hypot(inflation, inverse[:, rank])
            kept[j], rank = True, rank + 1
            continue
        # A kept term is needed if leaving it out would add more than the tolerance to the misfit.
        # Near twins can stand in for each other; if that leaves none, go by each one's part.
        needed = np.abs(weights) / inflation[:rank] > tolerance[j]
        if not needed[first:].any() and spread[j] > tolerance[j]:
            needed = np.abs(weights) * spread[kept] > tolerance[j]
        combinations[j, :rank], members[j, first:rank] = weights, needed[first:]

    result = np.zeros((rank + 1, rank + 1))
    result[:rank] = np.triu(triangle[:rank, np.append(kept, True)])
    result[rank, rank] = lengths(triangle[rank:, -1])
    terms = np.flatnonzero(~kept)
    return result, Aliases(
        terms, combinations[terms, :rank], members[terms, :rank], tolerance[terms]
    )


def _reflect(block: Floats) -> float:
    """Reflect the rows in place so that the first column has one entry, which is returned."""
    if len(block) > 1:
        _, tail, size = lapack.dlarfg(len(block), block[0, 0], block[1:, 0].copy())
        mirror = np.append(1.0, tail)
        block -= np.outer(size * mirror, mirror @ block)
    return float(block[0, 0])


def _independent_inverse(triangle: Floats, noise: Floats) -> Floats:
    """Invert the leading block that ends just before the first aliased term."""
    pivots = np.abs(triangle.diagonal())
    size = _leading(pivots > noise[: len(pivots)])
    inverse = invert_triangle(triangle[:size, :size])
    with np.errstate(over="ignore", invalid="ignore"):  # columns past the first alias may blow up
        size = _leading(noise[:size] @ np.abs(inverse) < 1)
    return inverse[:size, :size]


def _leading(flags: Bools) -> int:
    return int(np.logical_and.accumulate(flags).sum())
