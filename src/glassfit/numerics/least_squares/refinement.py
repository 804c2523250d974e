"""Iterative refinement of a least-squares solution, with residuals in double-double precision.

Each pass computes the gradient g = A'W(y − Ab) to about 32 digits and adds the step R⁻¹R⁻ᵀg. R is
the exact factor of a design within rounding error of A, so each step multiplies the error by about
ε × cond(A), however large the residuals are. The steps converge to the exact solution for the
float64 input.
"""

from functools import partial

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.compensated import Pair, add, dot, two_product, two_sum
from glassfit.numerics.least_squares.qr import Chunk, Source
from glassfit.numerics.parts import Parts

_MAX_PASSES = 6
# The number of cells handled at once. It keeps the many temporary arrays in the CPU's cache.
_BLOCK_CELLS = 32_768


def refine(
    sources: Parts[Source], origin: Floats, solution: Floats, root: Floats, allowed: Floats
) -> tuple[Floats, Floats, float]:
    """Improve a solution until no coefficient moves by more than `allowed` (p + 1,).

    `origin` (p + 1,) has the target's origin last. `solution` (p + 1,) and `root` (p + 1, rank)
    start with the column of ones, and are zero for terms outside the model. Return the solution,
    the coefficients of the uncentred columns, and the residual sum of squares.
    """
    current = (solution, np.zeros_like(solution))
    last_size = np.inf
    for _ in range(_MAX_PASSES):
        (gradient, _), rss = sources.fold(partial(_gradient, origin, current), _merge)
        whitened = gradient @ root
        size = float(whitened @ whitened)
        if size >= last_size:
            break
        step = root @ whitened
        current = add(current, (step, np.zeros_like(step)))
        rss, last_size = max(rss - size, 0.0), size
        step[0] -= origin[:-1] @ step[1:]
        if np.all(np.abs(step) <= allowed):
            break
    at_zero = np.r_[1.0, -origin[:-1]][None]
    intercept, _ = add(dot((at_zero, 0 * at_zero), current), (origin[-1:], np.zeros(1)))
    return current[0], np.r_[intercept, current[0][1:]], rss


def _merge(a: tuple[Pair, float], b: tuple[Pair, float]) -> tuple[Pair, float]:
    return add(a[0], b[0]), a[1] + b[1]


def _gradient(origin: Floats, solution: Pair, source: Source) -> tuple[Pair, float]:
    """Return A'Wr and r'Wr over these rows."""
    total = (np.zeros(len(origin)), np.zeros(len(origin))), 0.0
    height = max(_BLOCK_CELLS // len(origin), 32)
    for X, y, weights in source():
        with one_blas_thread():
            for start in range(0, len(y), height):
                rows = slice(start, start + height)
                block = (X[rows], y[rows], None if weights is None else weights[rows])
                total = _merge(total, _block_gradient(block, origin, solution))
    return total


def _block_gradient(block: Chunk, origin: Floats, solution: Pair) -> tuple[Pair, float]:
    X, y, weights = block
    columns = np.ones((len(y), len(origin)), order="F")
    columns[:, 1:] = X
    high, low = two_sum(columns, np.r_[0.0, -origin[:-1]])
    residual = add(two_sum(y, -origin[-1:]), dot((high, low), (-solution[0], -solution[1])))
    weighted = residual
    if weights is not None:
        product, lost = two_product(residual[0], weights)
        weighted = (product, lost + residual[1] * weights)
    return dot((high.T, low.T), weighted), float(residual[0] @ weighted[0])
