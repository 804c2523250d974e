"""Standardised data, from which every solver starts, and tests for linear dependence in them.

Each column carries a bound on its rounding error. A solver treats anything smaller than that as
zero, so its result does not depend on the units or the origin of a column.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.models.linear.selection.row_blocks import Sample, compress
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.precision import DOUBLE_ROUNDING, EPS32

# The relative error that centring and QR factorisation may add.
_ARITHMETIC_ERROR = 1e-13


@dataclass(frozen=True)
class LinearFit:
    """A model that predicts `intercept + X @ coef`, in the original units."""

    intercept: float
    coef: Floats  # (p,)


@dataclass(frozen=True)
class Standardised:
    """[X, y] with each column centred and scaled to unit length, compressed to a few rows.

    The target is the last entry along every axis of length p + 1. A constant column is all zeros.
    """

    n: int  # rows before compression
    distinct: int  # how many of those rows are distinct
    factor: Floats  # (min(n, p + 1), p + 1) has the same cross-product as the standardised table
    mean: Floats  # (p + 1,)
    scale: Floats  # (p + 1,) lengths of the centred columns; 1 for a constant
    rounding: Floats  # (p + 1,) bounds the length of each standardised column's rounding error
    varies: Bools  # (p + 1,) false for a constant

    @property
    def design(self) -> Floats:
        return self.factor[:, :-1]

    @property
    def target(self) -> Floats:
        return self.factor[:, -1]

    def unscale(self, coef: Floats) -> Floats:
        """Convert standardised coefficients (..., p) to the original units."""
        return coef * (self.varies[:-1] * self.scale[-1] / self.scale[:-1])

    def intercepts(self, coef: Floats) -> Floats:
        """Return the intercepts (...) for coefficients (..., p) in the original units."""
        return self.mean[-1] - coef @ self.mean[:-1]


@dataclass(frozen=True)
class SVD:
    """The singular value decomposition of a standardised design matrix of rank r."""

    values: Floats  # (r,) descending
    directions: Floats  # (r, p) the right singular vectors
    target: Floats  # (r,) the target's coordinates along the left singular vectors
    rounding: Floats  # (r,) the rounding error of each singular value


def standardise(sample: Sample) -> Standardised:
    """Centre and scale a sample, using only its own rows."""
    stack, n = sample.stack(), sample.n
    ones, table = stack[:, 0], stack[:, 1:]
    shift = ones @ table / n
    table = table - np.outer(ones, shift)
    mean = sample.origin + shift
    length = np.sqrt(np.einsum("ij,ij->j", table, table))
    magnitude = np.hypot(length, np.sqrt(n) * mean)
    error = DOUBLE_ROUNDING * magnitude + _ARITHMETIC_ERROR * np.hypot(length, np.sqrt(n) * shift)
    varies = length > error
    scale = np.where(varies, length, 1.0)
    # Float32 rounding is only inferred from the values, so it is capped at 0.1% of a column.
    rounding = error / scale + sample.is_float32 * np.minimum(EPS32 * magnitude / scale, 1e-3)
    table *= varies / scale
    rounding = np.where(varies, rounding, _ARITHMETIC_ERROR)
    return Standardised(n, sample.distinct, compress(table), mean, scale, rounding, varies)


def truncated_svd(data: Standardised) -> SVD:
    """Decompose the design matrix, dropping the singular values that are only rounding error."""
    right, values, left = np.linalg.svd(data.design.T, full_matrices=False)
    rounding = np.sqrt(data.rounding[:-1] ** 2 @ right**2)
    kept = values > rounding
    return SVD(values[kept], right.T[kept], left[kept] @ data.target, rounding[kept])


def is_saturated(data: Standardised) -> bool:
    """Return whether there are so many columns that least squares would fit any target exactly."""
    if data.varies[:-1].sum() < min(data.n - 1, data.distinct):
        return False
    return len(truncated_svd(data).values) >= data.distinct - 1


def duplicate_columns(columns: Floats, rounding: Floats) -> Bools:
    """Mark the unit-length columns (m, k) that equal an earlier one, up to sign and rounding."""
    # Equal columns have equal projections on any direction, so few pairs need a full comparison.
    direction = np.sin(np.arange(1.0, len(columns) + 1))
    key = np.abs(direction @ columns) / np.linalg.norm(direction)
    order = np.argsort(key)
    close = np.diff(key[order]) <= 2 * rounding.max(initial=0.0)
    suspects = np.union1d(order[:-1][close], order[1:][close]) if close.any() else order[:0]
    found = np.zeros(len(key), dtype=bool)
    for position, j in enumerate(suspects):
        earlier = suspects[:position]
        earlier = earlier[np.abs(key[earlier] - key[j]) <= rounding[earlier] + rounding[j]]
        aligned = columns[:, earlier] * np.sign(columns[:, j] @ columns[:, earlier])
        distances = np.linalg.norm(aligned - columns[:, [j]], axis=0)
        found[j] = np.any(distances <= rounding[earlier] + rounding[j])
    return found


def gram_schmidt_step(vectors: Floats, rounding: Floats) -> tuple[Floats, Floats, Bools]:
    """Regress the later vectors on the first one, for a whole batch at once.

    `vectors` (..., k, m) holds k vectors of length m, and `rounding` (..., k) their rounding
    errors. Returns the k - 1 residuals, their rounding errors, and whether the first vector (...)
    was larger than its rounding error. If it was not, the others are returned unchanged.
    """
    first = vectors[..., :1, :]
    products = vectors @ first.mT
    square = products[..., :1, :]
    nonzero = square > rounding[..., :1, None] ** 2
    slopes = products[..., 1:, :] / np.where(nonzero, square, np.inf)
    rounding = np.hypot(rounding[..., 1:], slopes[..., 0] * rounding[..., :1])
    return vectors[..., 1:, :] - slopes * first, rounding, nonzero[..., 0, 0]


def independent_columns(columns: Floats, rounding: Floats) -> Bools:
    """Mark the columns (m, k) that are not linear combinations of earlier ones, up to rounding."""
    rest, kept = columns.T, np.zeros(len(rounding), dtype=bool)
    for j in range(len(kept)):
        rest, rounding, kept[j] = gram_schmidt_step(rest, rounding)
    return kept
