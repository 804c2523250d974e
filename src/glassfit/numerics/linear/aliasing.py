"""Terms that are combinations of earlier terms, to within the rounding of the data.

Let v be the coefficients that take from term j its projection on the terms before it, with
vⱼ = 1, so that the pivot is |Rⱼⱼ| = ‖Av‖. If rounding can move each term k by a length noiseₖ,
it can leave a pivot of Σ|vₖ| noiseₖ where the true one is zero. Since v / Rⱼⱼ is column j of R⁻¹,
term j is aliased when Σ|R⁻¹ₖⱼ| noiseₖ ≥ 1. No choice of units changes that test.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.linear.factor import invert_triangle, lengths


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
    kept = np.arange(len(noise))
    width = min(n_rows, len(noise))  # the rank can be no more
    combinations = np.zeros((len(noise), width))
    members = np.zeros(combinations.shape, dtype=bool)
    tolerance = noise.copy()
    while True:
        inverse = _independent_inverse(triangle[:n_rows, :-1], noise[kept])
        rank = len(inverse)
        if rank == len(kept):
            break
        # Once the terms span every row, all the rest go at once.
        gone = slice(rank, len(kept) if rank >= min(n_rows, len(triangle)) else rank + 1)
        terms, weights = kept[gone], (inverse @ triangle[:rank, gone]).T
        combinations[terms, :rank] = weights
        tolerance[terms] += np.abs(weights) @ noise[kept[:rank]]
        spread = lengths(triangle[int(intercept) :])
        limit = tolerance[terms, None]
        # A kept term is needed if leaving it out would add more than the limit to the misfit. Near
        # twins can stand in for each other; if that leaves none, go by the size of each one's part.
        needed = np.abs(weights) / lengths(inverse.T) > limit
        twins = ~needed[:, int(intercept) :].any(axis=1) & (spread[gone] > tolerance[terms])
        needed[twins] = np.abs(weights[twins]) * spread[:rank] > limit[twins]
        members[terms, :rank] = needed
        kept = np.delete(kept, gone)
        _, triangle = linalg.qr_delete(np.eye(len(triangle)), triangle, rank, len(terms), "col")
        triangle = triangle[: len(kept) + 1]

    members[:, : int(intercept)] = False
    terms = np.setdiff1d(np.arange(len(noise)), kept)
    aliases = Aliases(terms, combinations[terms, :rank], members[terms, :rank], tolerance[terms])
    return np.pad(triangle, ((0, rank + 1 - len(triangle)), (0, 0))), aliases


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
