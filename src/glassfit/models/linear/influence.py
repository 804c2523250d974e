"""Each row's residual, leverage and influence on a least-squares fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.precision import EPS
from glassfit.numerics.least_squares.qr import Chunk, Source, lengths
from glassfit.numerics.least_squares.solution import LeastSquares


@dataclass(frozen=True)
class WhitenedChunk:
    """The m rows of a chunk that have positive weight, in a basis where the design is orthonormal.

    Attributes
    ----------
    rows, counted
        The slice that locates the chunk among all rows, and a mask of its rows of positive weight.
    design : (m, rank)
        U = √W × basis × R⁻¹. The hat matrix is UU'.
    fitted, residuals : (m,)
        The fitted values minus the target's origin, and √w × (target − fitted).
    leverage : (m,)
        It is set to exactly 1 if it is within rounding error of 1. The fit passes through such a
        row whatever its target is.
    """

    rows: slice
    counted: Bools
    design: Floats
    fitted: Floats
    residuals: Floats
    leverage: Floats


@dataclass(frozen=True)
class Influence:
    """Influence measures as R defines them, with one entry for each row (NaN if its weight is 0).

    `residual` is multiplied by √w. The standardised and studentised residuals and Cook's distance
    are NaN for a row of leverage 1 and for an exact fit.
    """

    fitted: Floats
    residual: Floats
    leverage: Floats
    standardised: Floats
    studentised: Floats
    cooks_distance: Floats


def with_rows(source: Source) -> Iterator[tuple[slice, Chunk]]:
    """Yield each non-empty chunk with the slice that locates it among all the rows."""
    start = 0
    for chunk in source():
        rows = slice(start, start + len(chunk[1]))
        if rows.stop > start:
            yield rows, chunk
        start = rows.stop


def whiten(fit: LeastSquares, source: Source) -> Iterator[WhitenedChunk]:
    """Yield the training rows of `fit` in its orthonormal basis, one chunk at a time."""
    condition = np.linalg.norm(lengths(fit.triangle)[:, None] * fit.root[fit.kept])
    nearly_one = 1 - (1e-10 + 16 * EPS * condition)
    for rows, (X, y, weights) in with_rows(source):
        counted = np.ones(len(y), dtype=bool) if weights is None else weights > 0
        if not counted.all():
            X, y = X[counted], y[counted]
        with one_blas_thread():
            terms = fit.centred(X)
            design, fitted = (fit.root.T @ terms.T).T, terms @ fit.solution
            residuals = (y - fit.target_origin) - fitted
            if weights is not None:
                scale = np.sqrt(weights[counted])
                design *= scale[:, None]
                residuals *= scale
            leverage = np.einsum("ij,ij->i", design, design)
            leverage[leverage > nearly_one] = 1.0
        yield WhitenedChunk(rows, counted, design, fitted, residuals, leverage)


def influence(fit: LeastSquares, source: Source) -> Influence:
    """Return the influence measures of every row, in one pass."""
    parts = []
    for chunk in whiten(fit, source):
        part = np.full((3, len(chunk.counted)), np.nan)
        part[:, chunk.counted] = chunk.fitted, chunk.residuals, chunk.leverage
        parts.append(part)
    fitted, residuals, leverage = np.hstack(parts)
    free = np.where(leverage < 1, 1 - leverage, np.nan)
    standardised = residuals / (fit.sigma * np.sqrt(free))
    # Without row i, the residual sum of squares is σ²(df − standardisedᵢ²), with one less df.
    df = fit.df_residual if fit.df_residual > 1 else np.nan
    with np.errstate(divide="ignore"):  # infinite where the other rows are fitted exactly
        studentised = standardised * np.sqrt((df - 1) / np.maximum(df - standardised**2, 0))
    cooks_distance = standardised**2 * leverage / (free * (fit.rank or np.nan))
    return Influence(
        fitted + fit.target_origin, residuals, leverage, standardised, studentised, cooks_distance
    )
