"""The standardised, reduced problem that selection and shrinkage all start from."""

from dataclasses import dataclass

import numpy as np

from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.precision import DOUBLE_ROUNDING, EPS32

_ARITHMETIC = 1e-13


@dataclass(frozen=True)
class LinearFit:
    """The prediction ``intercept + X @ coef``, in the original units."""

    intercept: float
    coef: Floats  # (p,)


@dataclass(frozen=True)
class Problem:
    """[X, y] with columns centred and scaled to unit length, and reduced to few rows.

    The target is the last entry along every axis of length p + 1. A constant column is all zeros.
    """

    n: int
    distinct: int
    factor: Floats  # (min(n, p + 1), p + 1) with the standardised table's cross-product
    mean: Floats  # (p + 1,)
    scale: Floats  # (p + 1,) lengths of the centred columns; 1 for a constant
    noise: Floats  # (p + 1,) the length of a standardised column's rounding error, at most
    varies: Bools  # (p + 1,)

    @property
    def design(self) -> Floats:
        return self.factor[:, :-1]

    @property
    def target(self) -> Floats:
        return self.factor[:, -1]

    def unscale(self, weights: Floats) -> Floats:
        """Standardised weights (..., p) as coefficients in the original units."""
        return weights * (self.varies[:-1] * self.scale[-1] / self.scale[:-1])

    def intercepts(self, coef: Floats) -> Floats:
        """The intercepts (...) that go with coefficients (..., p) in the original units."""
        return self.mean[-1] - coef @ self.mean[:-1]


@dataclass(frozen=True)
class Spectrum:
    """The singular directions of a standardised design that stand above its rounding error."""

    values: Floats  # (r,) descending
    directions: Floats  # (r, p)
    target: Floats  # (r,) the target's coordinates along the left singular vectors
    noise: Floats  # (r,) the rounding error of each value


def standardise(sample: Sample) -> Problem:
    """Standardise a sample by its own means and spreads."""
    stack, n = sample.stack(), sample.n
    ones, table = stack[:, 0], stack[:, 1:]
    shift = ones @ table / n
    table = table - np.outer(ones, shift)
    mean = sample.origin + shift
    length = np.sqrt(np.einsum("ij,ij->j", table, table))
    magnitude = np.hypot(length, np.sqrt(n) * mean)
    error = DOUBLE_ROUNDING * magnitude + _ARITHMETIC * np.hypot(length, np.sqrt(n) * shift)
    varies = length > error
    scale = np.where(varies, length, 1.0)
    # Float32 rounding is inferred from the values, so it may explain only a sliver of a column.
    noise = error / scale + sample.single * np.minimum(EPS32 * magnitude / scale, 1e-3)
    table *= varies / scale
    factor = np.asarray(np.linalg.qr(table, mode="r")) if len(table) > table.shape[1] else table
    noise = np.where(varies, noise, _ARITHMETIC)
    return Problem(n, sample.distinct, factor, mean, scale, noise, varies)


def spectrum(problem: Problem) -> Spectrum:
    """The singular value decomposition of the design, cut to its numerical rank."""
    right, values, left = np.linalg.svd(problem.design.T, full_matrices=False)
    noise = np.sqrt(problem.noise[:-1] ** 2 @ right**2)
    real = values > noise
    return Spectrum(values[real], right.T[real], left[real] @ problem.target, noise[real])


def is_saturated(problem: Problem) -> bool:
    """Whether the columns are so many that together they would fit any target exactly."""
    columns = int(problem.varies[:-1].sum())
    if columns < min(problem.n - 1, problem.distinct):
        return False
    return len(spectrum(problem).values) >= problem.distinct - 1


def repeats(columns: Floats, noise: Floats) -> Bools:
    """Which unit-length columns (m, k) equal an earlier one, but for sign and noise (k,)."""
    # Equal columns have equal projections on any direction, so few need a closer look.
    probe = np.sin(np.arange(1.0, len(columns) + 1))
    key = np.abs(probe @ columns) / np.linalg.norm(probe)
    order = np.argsort(key)
    close = np.diff(key[order]) <= 2 * noise.max(initial=0.0)
    suspects = np.union1d(order[:-1][close], order[1:][close]) if close.any() else order[:0]
    found = np.zeros(len(key), dtype=bool)
    for position, j in enumerate(suspects):
        earlier = suspects[:position]
        earlier = earlier[np.abs(key[earlier] - key[j]) <= noise[earlier] + noise[j]]
        aligned = columns[:, earlier] * np.sign(columns[:, j] @ columns[:, earlier])
        gaps = np.linalg.norm(aligned - columns[:, [j]], axis=0)
        found[j] = np.any(gaps <= noise[earlier] + noise[j])
    return found


def absorb(columns: Floats, noise: Floats) -> tuple[Floats, Floats, Bools]:
    """Regress the later columns on the first: one step of modified Gram-Schmidt, in a batch.

    ``columns`` (..., k, m) holds k vectors of length m, and ``noise`` (..., k) their rounding
    errors. Returns both for the k - 1 residuals, and whether the first vector (...) was more than
    rounding error. If it was not, the others are unchanged.
    """
    first = columns[..., :1, :]
    products = columns @ first.mT
    square = products[..., :1, :]
    real = square > noise[..., :1, None] ** 2
    slopes = products[..., 1:, :] / np.where(real, square, np.inf)
    noise = np.hypot(noise[..., 1:], slopes[..., 0] * noise[..., :1])
    return columns[..., 1:, :] - slopes * first, noise, real[..., 0, 0]


def independent(columns: Floats, noise: Floats) -> Bools:
    """Which columns (m, k) are not combinations of earlier ones, within their noise (k,)."""
    rest, kept = columns.T, np.zeros(len(noise), dtype=bool)
    for j in range(len(kept)):
        rest, noise, kept[j] = absorb(rest, noise)
    return kept
